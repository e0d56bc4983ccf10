// From a Python call to a running op.
#pragma once

#include "ops/framework/overload.h"

namespace tt {

// callable_type.cpp
void create_callable_types();

// binder.cpp
PyObject* call_callable(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords);

// While a thread has a recorder, each call of an op from Python goes to `recorder(op, args, kwargs)` instead. This sets
// it, or with None removes it, and gives the one before.
Object set_recorder(const Object& recorder);
bool is_recording();
// Makes the call itself, so that the recorder gets only those of a Python op's body.
Object call_past_recorder(const Object& op, const Object& args, const Object& kwargs);
// The overload that a call would run, as (name, kind, is in place, its Python function, has a Python derivative, its
// arguments by name). None if the call fits none.
Object describe_call(const Object& op, const Object& args, const Object& kwargs);

// A call's arguments in the order of an overload's parameters. All are borrowed from the caller or from `held`.
struct Bound {
  PyObject* arguments[kMaxParameters];
  PyObject *out = nullptr, *device = nullptr, *layout = nullptr, *requires_grad = nullptr, *pin_memory = nullptr;
  PyObject* keywords = nullptr;  // a dict, for a function that binds itself; its arguments[0] is a tuple
  uint8_t traits = 0;            // of all its tensors together
  bool is_private = false;       // comes from an interpreter, which is handed only the op inside its forms
  SmallVector<Object, 2> held;

  void replace(int64_t index, Object value) {
    arguments[index] = value.ptr();
    held.push_back(std::move(value));
  }
};

// forms.cpp
bool goes_to_interpreters(const Overload& overload, uint8_t traits);
Object run_overload(Overload& overload, Bound& bound, bool inplace);

}  // namespace tt
