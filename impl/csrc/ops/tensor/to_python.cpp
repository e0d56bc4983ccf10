// A tensor's elements as Python numbers.
#include "ops/framework/basic.h"

namespace tt {
namespace {

Object nested_list(const char*& element, DType dtype, const Dims& sizes, int64_t depth) {
  if (depth == sizes.size()) return to_python(Scalar::load(std::exchange(element, element + itemsize(dtype)), dtype));
  Object list = Object::take(PyList_New(sizes[depth]));
  for (int64_t i = 0; i < sizes[depth]; ++i)
    PyList_SET_ITEM(list.ptr(), i, nested_list(element, dtype, sizes, depth + 1).release());
  return list;
}

Object tolist(const Tensor& input) {
  require(input.dim() <= 1000, "tolist: ", input.dim(), " dimensions are too many to nest");
  // A copy of its own, which no finalizer can reach while the lists are made.
  const Tensor values = clone(detach(input), MemoryFormat::Contiguous);
  const char* element = values.data();
  return nested_list(element, values.dtype(), values.sizes(), 0);
}

Scalar only_value(const char* op, const Tensor& input) {
  require<ValueError>(input.numel() == 1, op, ": a tensor of ", input.numel(), " elements is not one number");
  return item(input);
}

Scalar only_real(const char* op, const Tensor& input) {
  const Scalar value = only_value(op, input);
  if (!value.is_complex()) return value;
  value.require_fits(op, DType::Float64);
  return value.to<double>();
}

bool is_nonzero(const Tensor& input) {
  require(input.numel() == 1, "bool: the truth of a tensor of ", input.numel(),
          " elements is ambiguous; use any() or all()");
  return item(input).to<bool>();
}

Object index_value(const Tensor& input) {
  require<TypeError>(input.numel() == 1 && !is_inexact(input.dtype()),
                     "only an integer tensor of one element can be an index");
  return to_python(item(input).to<int64_t>());
}

const Family family([] {
  constexpr uint32_t kForms = kMethod | kAnyTensor;
  def("tolist(input)", tolist, kForms).kind("values");
  def("item(input)", item, kForms).kind("values");
  def("is_nonzero(input)", is_nonzero, kForms | kFunction).kind("values");
  def("__bool__(input)", is_nonzero, kForms).kind("values");
  def(
      "__float__(input)", [](const Tensor& input) { return only_real("float", input).to<double>(); }, kForms)
      .kind("values");
  def(
      "__int__(input)",
      [](const Tensor& input) { return Object::take(PyNumber_Long(to_python(only_real("int", input)).ptr())); }, kForms)
      .kind("values");
  def(
      "__complex__(input)", [](const Tensor& input) { return Scalar(only_value("complex", input).to<Complex128>()); },
      kForms)
      .kind("values");
  def("__index__(input)", index_value, kForms).kind("values");
});

}  // namespace
}  // namespace tt
