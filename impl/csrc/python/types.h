// Helpers for writing Python types in C++, and the types that the module creates.
#pragma once

#include "ops/framework/plain_functions.h"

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

void create_storage_type();
void create_tensor_type();
void create_node_type();
void add_autograd_functions();
void add_interpreter_functions();

PyGetSetDef* tensor_properties();
// Gives an instance of a subclass with a __torch_dispatch__ of its own the trait kHandled.
void mark_if_handled(const Tensor& tensor);
// Counts the tensors with that trait and the threads that watch calls. `has_interpreters` is true while there are any.
void count_interpreted(int change);

}  // namespace tt
