// Tensors from Python data: nested sequences, and NumPy arrays without a copy.
#include "ops/framework/basic.h"

namespace tt {
namespace {

constexpr int kMaxNesting = 128;

bool is_array(PyObject* object) {
  return !PyBytes_Check(object) && PyObject_CheckBuffer(object) &&
         PyObject_HasAttrString(object, "__array_interface__") && !is_number(object);
}

bool is_level(PyObject* object) {
  if (is_sequence(object)) return true;
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) || is_tensor(object)) return false;
  require<ValueError>(!PyUnicode_Check(object), "tensor: expected numbers, got a string");
  if (!PySequence_Check(object)) return false;
  if (PySequence_Size(object) >= 0) return true;
  return PyErr_Clear(), false;  // a 0-dim array
}

DType dtype_of_format(std::string_view format, int64_t size) {
  if (format.starts_with('=') || format.starts_with('<') || format.starts_with('@')) format.remove_prefix(1);
  require<ValueError>(!format.starts_with('>') && !format.starts_with('!'),
                      "from_numpy: the array is not in native byte order");
  const auto among = [&](std::string_view codes) { return format.size() == 1 && codes.find(format[0]) != codes.npos; };
  const DTypeSet family = among("?")                         ? kBool
                          : among("bhilq")                   ? kIntegers & ~set_of(DType::UInt8)
                          : among("BHILQ")                   ? kWideUnsigned | set_of(DType::UInt8)
                          : among("efd")                     ? kFloats & ~set_of(DType::BFloat16)
                          : format == "Zf" || format == "Zd" ? kComplex
                                                             : 0;
  for (int code = 0; code < kDTypes; ++code)
    if (const auto dtype = static_cast<DType>(code); is_in(dtype, family) && itemsize(dtype) == size) return dtype;
  fail<TypeError>("from_numpy: no dtype matches the array's, whose format is '", format, "'");
}

Tensor borrow_array(PyObject* array, bool warns) {
  const Object view = Object::take(PyMemoryView_FromObject(array));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  const DType dtype = dtype_of_format(buffer.format, buffer.itemsize);
  const Object strides = Object::take(PyObject_GetAttrString(array, "strides"));  // the buffer's are tidied up
  Geometry geometry{{}, from_python<Dims>(strides.ptr())};
  for (int d = 0; d < buffer.ndim; ++d) geometry.sizes.push_back(buffer.shape[d]);
  for (int64_t& stride : geometry.strides) {
    require<ValueError>(stride >= 0, "from_numpy: a tensor cannot have a negative stride; copy the array first");
    require<ValueError>(stride % buffer.itemsize == 0, "from_numpy: a stride of ", stride,
                        " bytes is no whole number of elements; copy the array first");
    stride /= buffer.itemsize;
  }
  if (buffer.readonly && warns) warn({"from_numpy: the array is read-only, so the tensor must not be written"});
  const int64_t bytes = extent(geometry) * buffer.itemsize;
  return new_tensor(borrow_storage(buffer.buf, bytes, view), std::move(geometry), dtype);
}

// One that fits neither int64 nor uint64.
bool is_huge_int(PyObject* object) {
  int overflow = 0;
  if (PyLong_Check(object)) PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow <= 0) return overflow;
  PyLong_AsUnsignedLongLong(object);
  return PyErr_Occurred() && (PyErr_Clear(), true);
}

// A copy of the storage's bytes, read as its own dtype or, if it has none, as the one that is asked for.
Tensor from_storage(const Object& storage, std::optional<DType> dtype) {
  if (Py_TYPE(storage.ptr()) != storage_type && !dtype)
    dtype = from_python<DType>(Object::take(PyObject_GetAttrString(storage.ptr(), "dtype")).ptr());
  return clone(call("Tensor.set_", empty({0}, dtype.value_or(DType::Int64)), storage));
}

// The numbers of a nested sequence, in order.
struct Flattened {
  Dims sizes;
  SmallVector<Scalar, 16> values;
  std::optional<DType> dtype;
  bool has_depth = false, has_huge_int = false;

  void note(DType found) { dtype = dtype ? promote_types(*dtype, found) : found; }

  void add_number(PyObject* object) {
    const bool is_plain = PyFloat_CheckExact(object) || PyLong_Check(object) || PyComplex_CheckExact(object);
    if (is_tensor(object)) {
      const Tensor tensor = as_tensor(object);
      require<ValueError>(tensor.numel() == 1, "tensor: a tensor inside a sequence must have one element; use stack()");
      values.push_back(item(tensor)), note(tensor.dtype());
    } else if (is_huge_int(object)) {
      values.push_back(PyFloat_AS_DOUBLE(Object::take(PyNumber_Float(object)).ptr())), note(DType::Int64);
      has_huge_int = true;
    } else if (is_plain || !PyObject_HasAttrString(object, "__array__")) {
      require(is_number(object), "tensor: cannot take a number from ", type_name(object));
      values.push_back(Convert<Scalar>::from(object)), note(values.back().natural_dtype());
    } else {
      add_number(borrow_array(call_method(object, "__array__").ptr(), false).ptr());
    }
  }

  void add(PyObject* object, int64_t depth) {
    require<TypeError>(depth > 0 || !PyUnicode_Check(object), "tensor: expected numbers, got a string");
    if (!is_level(object)) {
      require<TypeError>(!has_depth || depth == sizes.size(), "tensor: expected a sequence at depth ", depth, ", got ",
                         type_name(object));
      has_depth = true;
      return add_number(object);
    }
    require<ValueError>(depth < kMaxNesting, "tensor: the data is nested more than ", kMaxNesting, " deep");
    const Object items = Object::take(PySequence_Tuple(object));
    const int64_t length = items_of(items.ptr()).size();
    if (!has_depth) sizes.push_back(length);
    has_depth |= length == 0;
    require<TypeError>(depth < sizes.size(), "tensor: expected a number at depth ", depth, ", got ", type_name(object));
    require<ValueError>(length == sizes[depth], "tensor: expected a sequence of ", sizes[depth], " at depth ", depth,
                        ", got one of ", length);
    for (PyObject* item : items_of(items.ptr())) add(item, depth + 1);
  }
};

Tensor tensor(const Object& data, std::optional<DType> dtype) {
  if (is_tensor(data.ptr()) || is_array(data.ptr())) {
    const bool is_ours = is_tensor(data.ptr());
    if (is_ours) warn({"tensor: to copy a tensor, prefer its detach().clone()"});
    const Tensor source = is_ours ? detach(as_tensor(data.ptr())) : borrow_array(data.ptr(), false);
    return call("Tensor._cast", source, dtype.value_or(source.dtype()), true);
  }
  const bool is_other = !is_sequence(data.ptr()) && !is_number(data.ptr());
  if (is_other && PyObject_HasAttrString(data.ptr(), "untyped")) return from_storage(data, dtype);
  if (is_other && PyObject_HasAttrString(data.ptr(), "__dlpack__")) {
    const Tensor source =
        from_python<Tensor>(call_object(python_attribute("utils.dlpack", "from_dlpack"), {data.ptr()}).ptr());
    return call("Tensor._cast", source, dtype.value_or(source.dtype()), true);
  }
  Flattened flat;
  flat.add(data.ptr(), 0);
  require<ValueError>(dtype || flat.dtype != DType::UInt64 || !PyLong_Check(data.ptr()),
                      "tensor: the integer does not fit int64");
  const Tensor result = empty(flat.sizes, dtype.value_or(flat.dtype.value_or(default_dtype())));
  require<ValueError>(!flat.has_huge_int || !is_integer(result.dtype()), "tensor: an integer does not fit ",
                      result.dtype());
  char* element = result.data();
  for (const Scalar& value : flat.values) {
    require<TypeError>(!value.is_complex() || is_complex(result.dtype()) || result.dtype() == DType::Bool,
                       "tensor: a complex number does not fit ", result.dtype());
    if (is_integer(result.dtype())) value.require_fits("tensor", result.dtype());
    value.store(std::exchange(element, element + result.itemsize()), result.dtype());
  }
  return result;
}

const Family family([] {
  def("tensor(data, *, dtype=None)", tensor, kFunction | kFactory | kAnyTensor);
  def(
      "new_tensor(input, data, *, dtype=None)",
      [](const Tensor& model, const Object& data, std::optional<DType> dtype) {
        return tensor(data, dtype.value_or(model.dtype()));
      },
      kMethod | kFactory | kAnyLayout);
  def(
      "from_numpy(ndarray)",
      [](const Object& array) {
        require<TypeError>(is_array(array.ptr()), "from_numpy: expected a NumPy array, got ", type_name(array.ptr()));
        return borrow_array(array.ptr(), true);
      },
      kFunction);
});

}  // namespace
}  // namespace tt
