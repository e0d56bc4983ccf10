// A sparse tensor is a shape with indices and values. Its ops are in torchtwin/_ops/sparse.
#include "ops/sparse/layout.h"

#include "autograd/views.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

const Tensor& sparse(const Tensor& input) {
  require<NotImplementedError>(input->traits & kSparse, "expected a sparse tensor, got a dense one");
  return input;
}

const Tensor& coo(const Tensor& input) {
  require<NotImplementedError>(layout_of(sparse(input)) == Layout::Coo,
                               "expected the sparse_coo layout, got a compressed one; call to_sparse_coo() first");
  return input;
}

Tensor holder(const Tensor& indices, const Tensor& values, const Dims& sizes, bool is_coalesced) {
  count_elements(sizes);
  const Tensor result = new_tensor(new_storage(0, true), {sizes, Dims(sizes.size())}, values.dtype());
  result->traits = kSparse;
  result->is_coalesced = is_coalesced;
  result->sparse_indices = detach(indices);
  result->sparse_values = detach(values);
  return result;
}

Tensor assemble_compressed(const Tensor& compressed, const Tensor& plain, const Tensor& values, const Dims& sizes,
                           bool by_rows) {
  return holder(holder(compressed, plain, {}, by_rows), values, sizes, false);
}

TensorList compressed_indices(const Tensor& input) {
  require(layout_of(input) > Layout::Coo, "expected a tensor in the sparse_csr or the sparse_csc layout");
  return {detach(input->sparse_indices->sparse_indices), detach(input->sparse_indices->sparse_values)};
}

// Gives `input` the entries of `other`, and its history if it has one.
Tensor become(const Tensor& input, const Tensor& other) {
  const bool recorded = grad_enabled() && (input.requires_grad() || other.requires_grad());
  require_writable(sparse(input), recorded);
  require<NotImplementedError>(!recorded || other->grad_fn, "this write to a sparse tensor cannot be differentiated");
  assign_data(input, sparse(other));
  bump_version(input);
  if (recorded) set_history(input, {other->grad_fn, other->output_index});
  return input;
}

const Family family([] {
  def("_sparse_assemble(indices, values, size, is_coalesced)", holder, kFunction);
  def("_compressed_assemble(compressed, plain, values, size, by_rows)", assemble_compressed, kFunction);
  def("_compressed_indices(input)", compressed_indices, kFunction | kAnyLayout);
  def("_sparse_become(input, other)", become, kFunction | kAnyLayout);
  def("_indices(input)", [](const Tensor& input) { return detach(coo(input)->sparse_indices); }, kMethod | kAnyLayout);
  def("_values(input)", [](const Tensor& input) { return detach(sparse(input)->sparse_values); }, kMethod | kAnyLayout);
  def("is_coalesced(input)", [](const Tensor& input) { return coo(input)->is_coalesced; }, kMethod | kAnyLayout);
  def(
      "_coalesced_(input, coalesced)",
      [](const Tensor& input, bool flag) { return coo(input)->is_coalesced = flag, input; }, kMethod | kAnyLayout);
});

}  // namespace
}  // namespace tt
