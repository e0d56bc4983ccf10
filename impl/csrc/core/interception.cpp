#include "core/interception.h"

namespace tt {

bool has_interpreters = false;

namespace {

Object hollow_error() { return python_attribute("_transforms.stack", "HollowError"); }

}  // namespace

void refuse_hollow() {
  PyErr_SetString(hollow_error().ptr(),
                  "this needs a tensor's own memory, which a tensor under vmap or a wrapper subclass does not have");
  throw PythonError();
}

bool is_hollow_refusal() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  const bool matches = PyErr_GivenExceptionMatches(type, hollow_error().ptr());
  PyErr_Restore(type, value, traceback);
  return matches;
}

Observation::Observation(std::string_view name, Span<PyObject*> arguments) {
  const Scoped<uint8_t> unwatched(thread_state().watched, 0);
  end_ = call_object(python_attribute("_transforms.stack", "observe"),
                     {to_python(name).ptr(), tuple_of(arguments, Object::borrow).ptr()});
}

Observation::~Observation() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  if (guarded_status([&] { call_object(end_, {}); })) PyErr_WriteUnraisable(end_.ptr());
  PyErr_Restore(type, value, traceback);
}

}  // namespace tt
