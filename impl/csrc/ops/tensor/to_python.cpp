// A tensor's elements as Python numbers, or as a NumPy array.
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

Object scaled_tuple(const Dims& numbers, int64_t factor) {
  return tuple_of(numbers, [factor](int64_t number) { return to_python(number * factor); });
}

Object numpy(const Tensor& given, bool force) {
  require<TypeError>(!(given->traits & (kSparse | kMeta)), "numpy: only a dense tensor on the CPU can become an array");
  const Tensor input = force ? resolved(detach(given)) : given;
  require(!(input.requires_grad() && grad_enabled()), "numpy: the tensor requires grad; call detach() first");
  require(!(input->traits & (kConj | kNeg)),
          "numpy: the tensor is lazily conjugated or negated; call resolve_conj().resolve_neg() first");
  const DType dtype = input.dtype();
  require<TypeError>(!is_in(dtype, set_of(DType::BFloat16) | kComplex32 | kFloat8), "numpy: NumPy has no ", dtype,
                     "; cast the tensor first");
  // Looked up at first use, and kept for good. An import may let another thread in, so these are no guarded statics.
  static PyObject *array_type, *from_buffer, *array_dtypes[kDTypes];
  const auto found = [](const char* name) {
    return Object::take(PyObject_GetAttrString(Object::take(PyImport_ImportModule("numpy")).ptr(), name));
  };
  if (!array_type) from_buffer = found("frombuffer").release(), array_type = found("ndarray").release();
  const auto array_dtype = [&](DType kind) {
    PyObject*& kept = array_dtypes[static_cast<int>(kind)];
    if (!kept) kept = call_object(found("dtype"), {to_python(dtype_name(kind)).ptr()}).release();
    return kept;
  };
  const Object shape = scaled_tuple(input.sizes(), 1), make = Object::borrow(array_type);
  if (!input.numel()) return call_object(make, {shape.ptr(), array_dtype(dtype)});
  // The array of bytes holds the storage's buffer, which keeps the storage from being resized.
  const Object memory = call_object(Object::borrow(from_buffer), {input->storage.ptr(), array_dtype(DType::UInt8)});
  require_bytes(input, 0);
  return call_object(make,
                     {shape.ptr(), array_dtype(dtype), memory.ptr(), to_python(input.offset() * input.itemsize()).ptr(),
                      scaled_tuple(input.strides(), input.itemsize()).ptr()});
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
  def("numpy(input, *, force=False)", numpy, kMethod | kAnyLayout).kind("values");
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
