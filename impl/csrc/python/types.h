// Helpers for writing Python types and functions in C++, and the types that the module creates.
#pragma once

#include "python/convert.h"

// Not part of Python.h before 3.12.
#include <structmember.h>

namespace tt {

// Creates the type and adds it to the module. `name` is dotted and static.
PyTypeObject* create_type(const char* name, size_t size, unsigned long flags, std::initializer_list<PyType_Slot> slots);

template <class F>
PyType_Slot slot(int id, F* pointer) {
  return {id, reinterpret_cast<void*>(pointer)};
}

// A getter or setter from a lambda that takes the owning reference `Self`.
template <class Self, class F>
getter get(F) {
  return [](PyObject* self, void*) { return guarded([&] { return to_python(F()(Self::borrow(self))); }); };
}

// The value is null when the attribute is deleted.
template <class Self, class F>
setter set(F) {
  return [](PyObject* self, PyObject* value, void*) { return guarded_status([&] { F()(Self::borrow(self), value); }); };
}

// A plain function, outside the registry and unseen by __torch_function__. It takes positional arguments only; a method
// gets `self` as the first.
template <bool is_method, class F, class Result, class... Args>
PyMethodDef plain_function(const char* name, Result (*)(Args...)) {
  const auto run = [](PyObject* self, PyObject* const* given, Py_ssize_t count) {
    return guarded([&] {
      require<TypeError>(count + is_method == sizeof...(Args), "expected ", sizeof...(Args) - is_method,
                         " arguments, got ", count);
      return [&]<size_t... i>(std::index_sequence<i...>) {
        if constexpr (std::is_void_v<Result>)
          return F()(from_python<std::decay_t<Args>>(is_method && !i ? self : given[i - is_method])...), none();
        else
          return to_python(F()(from_python<std::decay_t<Args>>(is_method && !i ? self : given[i - is_method])...));
      }(std::index_sequence_for<Args...>());
    });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+run)), METH_FASTCALL, nullptr};
}

template <class F>
PyMethodDef function(const char* name, F body) {
  return plain_function<false, F>(name, +body);
}

template <class F>
PyMethodDef method(const char* name, F body) {
  return plain_function<true, F>(name, +body);
}

void add_functions(PyMethodDef* functions);

void create_storage_type();
void create_tensor_type();
void create_node_type();
void add_autograd_functions();

PyGetSetDef* tensor_properties();

}  // namespace tt
