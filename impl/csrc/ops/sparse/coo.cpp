// The sparse COO layout: a shape with an index tensor and a value tensor. Its ops are in torchtwin/_sparse.
#include "autograd/views.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

const Tensor& sparse(const Tensor& input) {
  require<NotImplementedError>(input->traits & kSparse, "expected a sparse tensor, got a dense one");
  return input;
}

Tensor assemble(const Tensor& indices, const Tensor& values, const Dims& sizes, bool is_coalesced) {
  count_elements(sizes);
  const Tensor result = new_tensor(new_storage(0, true), {sizes, Dims(sizes.size())}, values.dtype());
  result->traits = kSparse;
  result->is_coalesced = is_coalesced;
  result->sparse_indices = detach(indices);
  result->sparse_values = detach(values);
  return result;
}

Tensor become(const Tensor& input, const Tensor& other) {
  require_writable(sparse(input), grad_enabled() && input.requires_grad());
  require<NotImplementedError>(!grad_enabled() || !(input.requires_grad() || other.requires_grad()),
                               "a write to a sparse tensor cannot be differentiated");
  assign_data(input, sparse(other));
  bump_version(input);
  return input;
}

const Family family([] {
  def("_sparse_assemble(indices, values, size, is_coalesced)", assemble, kFunction);
  def("_sparse_become(input, other)", become, kFunction | kAnyLayout);
  def(
      "_indices(input)", [](const Tensor& input) { return detach(sparse(input)->sparse_indices); },
      kMethod | kAnyLayout);
  def("_values(input)", [](const Tensor& input) { return detach(sparse(input)->sparse_values); }, kMethod | kAnyLayout);
  def("is_coalesced(input)", [](const Tensor& input) { return sparse(input)->is_coalesced; }, kMethod | kAnyLayout);
  def(
      "_coalesced_(input, coalesced)",
      [](const Tensor& input, bool flag) { return sparse(input)->is_coalesced = flag, input; }, kMethod | kAnyLayout);
});

}  // namespace
}  // namespace tt
