#include "core/convert.h"

namespace tt {
namespace {

PyObject* dtype_objects[kDTypes];
PyObject* format_objects[4];
PyTypeObject* size_type;

template <size_t N>
int64_t position_in(PyObject* const (&objects)[N], PyObject* object) {
  const int64_t position = std::find(objects, objects + N, object) - objects;
  return position < int64_t{N} ? position : -1;
}

std::optional<DType> find_dtype(PyObject* object) {
  if (const int64_t position = position_in(dtype_objects, object); position >= 0) return static_cast<DType>(position);
  const auto* type = reinterpret_cast<PyTypeObject*>(object);
  if (type == &PyFloat_Type) return DType::Float64;
  if (type == &PyLong_Type) return DType::Int64;
  if (type == &PyBool_Type) return DType::Bool;
  if (type == &PyComplex_Type) return DType::Complex128;
  return std::nullopt;
}

// Told by the names of its classes, so that NumPy need not be imported.
bool is_numpy(PyObject* object, std::string_view base) {
  for (PyObject* type : items_of(Py_TYPE(object)->tp_mro))
    if (reinterpret_cast<PyTypeObject*>(type)->tp_name == base) return true;
  return false;
}

bool stands_for_number(PyObject* object) {
  if (!is_tensor(object)) return false;
  const Tensor tensor = as_tensor(object);
  return tensor.dim() == 0 && !tensor.requires_grad();
}

bool is_int(PyObject* object) {
  if (PyLong_Check(object)) return !PyBool_Check(object);
  if (is_tensor(object)) return is_integer(as_tensor(object).dtype()) && as_tensor(object).numel() == 1;
  return PyIndex_Check(object) && !is_numpy(object, "numpy.ndarray");
}

// In a sequence, a 0-dim array of integers will do too.
bool is_listed_int(PyObject* object) {
  if (is_int(object)) return true;
  if (!is_numpy(object, "numpy.ndarray")) return false;
  PyObject* const index = PyNumber_Index(object);
  return index ? (Py_DECREF(index), true) : (PyErr_Clear(), false);
}

bool is_real(PyObject* object) {
  return (is_number(object) && !PyComplex_Check(object) && !is_numpy(object, "numpy.complexfloating")) ||
         stands_for_number(object);
}

bool all_items(PyObject* object, bool (*holds)(PyObject*)) {
  return is_sequence(object) && std::all_of(items_of(object).begin(), items_of(object).end(), holds);
}

// Converting an item can run Python code, which may change a list, so its length is read anew each time.
template <class Result, class F>
Result convert_items(PyObject* object, F convert) {
  Result result;
  if (!is_sequence(object))
    result.push_back(convert(object));
  else
    for (int64_t i = 0; i < items_of(object).size(); ++i)
      result.push_back(convert(Object::borrow(items_of(object)[i]).ptr()));
  return result;
}

}  // namespace

void load_python_constants() {
  const auto load = [](const Object& tuple, auto& objects) {
    require(PyTuple_Size(tuple.ptr()) == std::ssize(objects), "torchtwin's Python and native parts do not match");
    std::transform(items_of(tuple.ptr()).begin(), items_of(tuple.ptr()).end(), objects,
                   [](PyObject* item) { return Py_NewRef(item); });
  };
  load(python_attribute("_core.dtypes", "ALL"), dtype_objects);
  load(python_attribute("_core.layouts", "MEMORY_FORMATS"), format_objects);
  size_type = reinterpret_cast<PyTypeObject*>(python_attribute("_core.size", "Size").release());
}

bool is_number(PyObject* object) {
  return PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object) || is_numpy(object, "numpy.number") ||
         is_numpy(object, "numpy.bool") || is_numpy(object, "numpy.bool_");
}

bool accepts(ArgType type, PyObject* object) {
  if (object == Py_None) return type.optional || type.kind == Kind::Any;
  switch (type.kind) {
    case Kind::Tensor:
      return is_tensor(object);
    case Kind::Operand:
      return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || is_tensor(object) || is_number(object);
    case Kind::Scalar:
      return is_number(object) || stands_for_number(object);
    case Kind::Int:
      return is_int(object);
    case Kind::Float:
      return PyFloat_Check(object) || is_real(object);
    case Kind::Bool:
      return PyBool_Check(object);
    case Kind::String:
      return PyUnicode_Check(object);
    case Kind::DType:
      return find_dtype(object).has_value();
    case Kind::MemoryFormat:
      return position_in(format_objects, object) >= 0;
    case Kind::Ints:
      return is_sequence(object) ? all_items(object, is_listed_int) : is_int(object);
    case Kind::Floats:
      return is_sequence(object) ? all_items(object, is_real) : is_real(object);
    case Kind::Tensors:
      return all_items(object, is_tensor);
    default:
      return true;
  }
}

std::string describe(ArgType type) {
  static constexpr const char* names[] = {"anything",
                                          "a tensor",
                                          "a tensor or a number",
                                          "a number",
                                          "an int",
                                          "a real number",
                                          "a bool",
                                          "a string",
                                          "a dtype",
                                          "a memory format",
                                          "an int or a sequence of ints",
                                          "a real number or a sequence of them",
                                          "a sequence of tensors",
                                          "None"};
  return join({names[static_cast<int>(type.kind)], type.optional ? " or None" : ""});
}

Scalar Convert<Scalar>::from(PyObject* object) {
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) {
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return value;
    const uint64_t large = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred()) throw PythonError();
    return large;
  }
  if (PyComplex_Check(object)) return Complex128(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  if (is_tensor(object)) return item(as_tensor(object));
  const Object plain = call_method(object, "item");
  // A long double stays one under item().
  return Py_TYPE(plain.ptr()) == Py_TYPE(object) ? from(Object::take(PyNumber_Float(object)).ptr())
                                                 : from_python<Scalar>(plain.ptr());
}

Operand Convert<Operand>::from(PyObject* object) {
  if (is_tensor(object)) return as_tensor(object);
  return Convert<Scalar>::from(object);
}

int64_t Convert<int64_t>::from(PyObject* object) {
  int overflow;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (value == -1 && PyErr_Occurred()) throw PythonError();
  require<ValueError>(!overflow, "an integer argument does not fit in 64 bits");
  return value;
}

double Convert<double>::from(PyObject* object) { return Convert<Scalar>::from(object).to<double>(); }

std::string_view Convert<std::string_view>::from(PyObject* object) {
  Py_ssize_t length;
  const char* text = PyUnicode_AsUTF8AndSize(object, &length);
  if (!text) throw PythonError();
  return {text, static_cast<size_t>(length)};
}

DType Convert<DType>::from(PyObject* object) { return *find_dtype(object); }

MemoryFormat Convert<MemoryFormat>::from(PyObject* object) {
  return static_cast<MemoryFormat>(position_in(format_objects, object));
}

Dims Convert<Dims>::from(PyObject* object) { return convert_items<Dims>(object, Convert<int64_t>::from); }

std::vector<double> Convert<std::vector<double>>::from(PyObject* object) {
  return convert_items<std::vector<double>>(object, from_python<double>);
}

TensorList Convert<TensorList>::from(PyObject* object) {
  TensorList tensors;
  tensors.reserve(items_of(object).size());
  for (PyObject* item : items_of(object)) tensors.push_back(from_python<OptionalTensor>(item));
  return tensors;
}

Object to_python(const Scalar& value) {
  switch (value.dtype()) {
    case DType::Bool:
      return to_python(value.to<bool>());
    case DType::Int64:
      return to_python(value.to<int64_t>());
    case DType::UInt64:
      return Object::take(PyLong_FromUnsignedLongLong(value.to<int64_t>()));
    case DType::Float64:
      return to_python(value.to<double>());
    default:
      return Object::take(PyComplex_FromDoubles(value.to<Complex128>().real(), value.to<Complex128>().imag()));
  }
}

Object to_python(std::string_view text) { return Object::take(PyUnicode_FromStringAndSize(text.data(), text.size())); }
Object to_python(DType dtype) { return Object::borrow(dtype_objects[static_cast<int>(dtype)]); }
Object to_python(MemoryFormat format) { return Object::borrow(format_objects[static_cast<int>(format)]); }

Object to_python(const Dims& dims) {
  return tuple_of(dims, [](int64_t value) { return to_python(value); });
}

Object to_python(const TensorList& tensors) {
  return tuple_of(tensors, [](const Tensor& tensor) { return tensor.or_none(); });
}

Object to_size(const Dims& sizes) {
  const Dims values = sizes;  // allocating may run a finalizer that reshapes their tensor
  Object size = Object::take(size_type->tp_alloc(size_type, values.size()));
  for (int64_t d = 0; d < values.size(); ++d) PyTuple_SET_ITEM(size.ptr(), d, to_python(values[d]).release());
  return size;
}

}  // namespace tt
