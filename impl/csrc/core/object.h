// The one owning reference to a Python object, and the few helpers that go with it.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/error.h"

namespace tt {

// Thrown when a Python exception is already set.
struct PythonError {};

// T is PyObject or a struct that starts with one.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) { Py_XINCREF(object_); }
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  ~Ref() { Py_XDECREF(object_); }
  // The old object goes only after the new one is in place, since its finalizer may look here.
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  static Ref borrow(void* object) {
    Ref ref;
    ref.object_ = Py_XNewRef(static_cast<PyObject*>(object));
    return ref;
  }
  // Takes over a new reference from the C API, where null means that it raised.
  static Ref take(void* object) {
    if (!object) throw PythonError();
    Ref ref;
    ref.object_ = static_cast<PyObject*>(object);
    return ref;
  }

  explicit operator bool() const { return object_; }
  T* get() const { return reinterpret_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  PyObject* ptr() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  void reset() { *this = Ref(); }
  bool is(const Ref& other) const { return object_ == other.object_; }
  bool is_none() const { return !object_ || object_ == Py_None; }
  bool is_unique() const { return Py_REFCNT(object_) == 1; }
  // A reference for Python, where a missing object is None.
  Ref<PyObject> or_none() const { return Ref<PyObject>::borrow(object_ ? object_ : Py_None); }

 private:
  PyObject* object_ = nullptr;
};

using Object = Ref<PyObject>;

inline Object none() { return Object::borrow(Py_None); }
inline void check_status(int status) {
  if (status < 0) throw PythonError();
}

// An attribute of one of our Python modules, given as "autograd._hooks". Keep it in a static if it is hot.
Object python_attribute(const char* module, const char* name);
// Null arguments are passed as None.
Object call_object(const Object& function, std::initializer_list<PyObject*> arguments);
Object call_method(PyObject* self, const char* name, std::initializer_list<PyObject*> arguments = {});
const char* type_name(PyObject* object);
void warn(std::initializer_list<Text> parts);

// Sets the Python exception for the C++ one being handled.
void raise_in_python();

// The edge between CPython and C++: runs `body`, which gives a reference or nothing.
template <class Body>
PyObject* guarded(Body&& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      return body(), Py_NewRef(Py_None);
    } else {
      PyObject* result = body().release();
      return result ? result : Py_NewRef(Py_None);
    }
  } catch (...) {
    raise_in_python();
    return nullptr;
  }
}

// The same for slots that return a status.
template <class Body>
int guarded_status(Body&& body) {
  try {
    return body(), 0;
  } catch (...) {
    raise_in_python();
    return -1;
  }
}

}  // namespace tt
