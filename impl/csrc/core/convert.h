// Between Python objects and the C++ types that ops take and give.
#pragma once

#include <optional>
#include <tuple>

#include "core/tensor.h"

namespace tt {

// In step with torchtwin._ops.signatures.
enum class Kind : uint8_t {
  Any,
  Tensor,
  Operand,
  Scalar,
  Int,
  Float,
  Bool,
  String,
  DType,
  MemoryFormat,
  Ints,
  Floats,
  Tensors,
  Nothing,
};

struct ArgType {
  Kind kind = Kind::Any;
  bool optional = false;
};

bool accepts(ArgType type, PyObject* object);
// What a message calls the type: "a tensor", "an int or None".
std::string describe(ArgType type);

// A tensor argument for which None, as an undefined tensor, will do.
struct OptionalTensor : Tensor {
  OptionalTensor(Tensor tensor = {}) : Tensor(std::move(tensor)) {}
};

// `from` may assume that the object is accepted.
template <class T>
struct Convert;

#define TT_CONVERT(T, ...)                      \
  template <>                                   \
  struct Convert<T> {                           \
    static constexpr ArgType type{__VA_ARGS__}; \
    static T from(PyObject* object);            \
  }
TT_CONVERT(Object, Kind::Any);
TT_CONVERT(Tensor, Kind::Tensor);
TT_CONVERT(OptionalTensor, Kind::Tensor, true);
TT_CONVERT(Operand, Kind::Operand);
TT_CONVERT(Scalar, Kind::Scalar);
TT_CONVERT(int64_t, Kind::Int);
TT_CONVERT(double, Kind::Float);
TT_CONVERT(bool, Kind::Bool);
TT_CONVERT(std::string_view, Kind::String);
TT_CONVERT(DType, Kind::DType);
TT_CONVERT(MemoryFormat, Kind::MemoryFormat);
TT_CONVERT(Dims, Kind::Ints);
TT_CONVERT(std::vector<double>, Kind::Floats);
TT_CONVERT(TensorList, Kind::Tensors);
TT_CONVERT(void, Kind::Nothing);
#undef TT_CONVERT

inline Object Convert<Object>::from(PyObject* object) { return Object::borrow(object); }
inline Tensor Convert<Tensor>::from(PyObject* object) { return as_tensor(object); }
inline OptionalTensor Convert<OptionalTensor>::from(PyObject* object) {
  return object == Py_None ? Tensor() : as_tensor(object);
}
inline bool Convert<bool>::from(PyObject* object) { return object == Py_True; }

template <class T>
struct Convert<std::optional<T>> {
  static constexpr ArgType type{Convert<T>::type.kind, true};
  static std::optional<T> from(PyObject* object) {
    if (object == Py_None) return std::nullopt;
    return Convert<T>::from(object);
  }
};

// Checks, then converts.
template <class T>
T from_python(PyObject* object) {
  if (!accepts(Convert<T>::type, object))
    fail<TypeError>("expected ", describe(Convert<T>::type), ", got ", type_name(object));
  return Convert<T>::from(object);
}

// A Python or NumPy number.
bool is_number(PyObject* object);

inline Object to_python(Object object) { return object ? object : none(); }
inline Object to_python(const Tensor& tensor) { return tensor.or_none(); }
inline Object to_python(bool value) { return Object::borrow(value ? Py_True : Py_False); }
inline Object to_python(std::integral auto value) { return Object::take(PyLong_FromLongLong(value)); }
inline Object to_python(double value) { return Object::take(PyFloat_FromDouble(value)); }
inline Object to_python(std::nullopt_t) { return none(); }
Object to_python(const Scalar& value);
Object to_python(std::string_view text);
inline Object to_python(const char* text) { return to_python(std::string_view(text)); }
Object to_python(DType dtype);
Object to_python(MemoryFormat format);
Object to_python(const Dims& dims);
Object to_python(const TensorList& tensors);
template <class T>
Object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : none();
}
// A torch.Size.
Object to_size(const Dims& sizes);

template <class Items, class F>
Object tuple_of(const Items& items, F&& convert) {
  Object tuple = Object::take(PyTuple_New(items.size()));
  Py_ssize_t i = 0;
  for (const auto& item : items) PyTuple_SET_ITEM(tuple.ptr(), i++, convert(item).release());
  return tuple;
}
inline Object make_tuple(Span<Object> items) {
  return tuple_of(items, [](const Object& item) { return item.or_none(); });
}

// The items of a tuple or list.
inline Span<PyObject*> items_of(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), PySequence_Fast_GET_SIZE(sequence)};
}
inline bool is_sequence(PyObject* object) { return PyTuple_Check(object) || PyList_Check(object); }

// Fetches the dtype objects and their kin from Python, as the module loads.
void load_python_constants();

}  // namespace tt
