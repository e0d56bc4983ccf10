// Questions about a tensor that do not read its elements.
#include "core/deferral.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

int64_t entry(const char* op, const Dims& values, int64_t dim) {
  require<IndexError>(!values.empty(), op, ": a 0-dim tensor has no dimension ", dim);
  return values[wrap_dim(op, dim, values.size())];
}

bool is_contiguous(const Tensor& input, std::optional<MemoryFormat> format) {
  return format ? has_format(input.sizes(), input.strides(), *format) : input.is_contiguous();
}

int64_t data_ptr(const Tensor& input) {
  if (input->traits & (kMeta | kHollow) || input.numel() == 0) return 0;
  expose_address(*input->storage);
  return reinterpret_cast<intptr_t>(input->storage->data) + input.offset() * input.itemsize();
}

const Family family([] {
  constexpr uint32_t kQuestion = kMethod | kAnyLayout, kDenseQuestion = kMethod | kAnyTensor;
  def(
      "size(input, dim)", [](const Tensor& input, int64_t dim) { return entry("size", input.sizes(), dim); }, kQuestion)
      .kind("question");
  def(
      "size(input, dim=None)",
      [](const Tensor& input, const Object& dim) {
        require<TypeError>(dim.is_none(), "size: 'dim' must be an int or None, got ", type_name(dim.ptr()));
        return to_size(input.sizes());
      },
      kQuestion)
      .kind("question");
  def(
      "stride(input, dim)", [](const Tensor& input, int64_t dim) { return entry("stride", input.strides(), dim); },
      kQuestion)
      .kind("question");
  def(
      "stride(input, dim=None)",
      [](const Tensor& input, const Object& dim) {
        require<TypeError>(dim.is_none(), "stride: 'dim' must be an int or None, got ", type_name(dim.ptr()));
        return input.strides();
      },
      kQuestion)
      .kind("question");
  def("dim(input)", [](const Tensor& input) { return input.dim(); }, kQuestion).kind("question").alias("ndimension");
  def(
      "numel(input)", [](const Tensor& input) { return input.numel(); }, kQuestion | kFunction)
      .kind("question")
      .as_operator("nelement");
  def(
      "__len__(input)",
      [](const Tensor& input) {
        require<TypeError>(input.dim() > 0, "len: a 0-dim tensor has no length");
        return input.sizes()[0];
      },
      kQuestion)
      .kind("question");
  def("element_size(input)", [](const Tensor& input) { return input.itemsize(); }, kQuestion).kind("question");
  def("storage_offset(input)", [](const Tensor& input) { return input.offset(); }, kQuestion).kind("question");
  def("is_contiguous(input, *, memory_format=None)", is_contiguous, kDenseQuestion).kind("question");
  def("data_ptr(input)", data_ptr, kDenseQuestion).kind("memory");
  def(
      "untyped_storage(input)", [](const Tensor& input) { return input->storage.or_none(); }, kDenseQuestion)
      .kind("memory");
  def(
      "is_floating_point(input)", [](const Tensor& input) { return is_floating(input.dtype()); }, kQuestion | kFunction)
      .kind("question");
  def(
      "is_complex(input)", [](const Tensor& input) { return is_complex(input.dtype()); }, kQuestion | kFunction)
      .kind("question");
  def(
      "is_conj(input)", [](const Tensor& input) { return bool(input->traits & kConj); }, kQuestion | kFunction)
      .kind("question");
  def(
      "is_neg(input)", [](const Tensor& input) { return bool(input->traits & kNeg); }, kQuestion | kFunction)
      .kind("question");
  def(
      "is_inference(input)", [](const Tensor& input) { return input->is_inference; }, kQuestion | kFunction)
      .kind("question");
  def("_is_view(input)", [](const Tensor& input) { return bool(input->base); }, kQuestion).kind("question");
  def(
      "_suggested_format(input)", [](const Tensor& input) { return suggested_format(input.sizes(), input.strides()); },
      kDenseQuestion)
      .kind("question");

  def("promote_types(type1, type2)", promote_types, kFunction).kind("question");
  def("can_cast(from_, to)", can_cast, kFunction).kind("question");
  def(
      "result_type(tensor, other)", [](const Operand& a, const Operand& b) { return result_type({a, b}); },
      kFunction | kAnyLayout)
      .kind("question");
  def(
      "_result_type(operands)",
      [](const Object& operands) {
        TensorList tensors;
        const Object tuple = Object::take(PySequence_Tuple(operands.ptr()));
        for (PyObject* operand : items_of(tuple.ptr())) tensors.push_back(from_python<Operand>(operand));
        return result_type(tensors);
      },
      kFunction | kAnyLayout)
      .kind("question");
});

}  // namespace
}  // namespace tt
