// Handing an op to the interpreters.
#include "ops/framework/overload.h"

namespace tt {
namespace {

PyObject* interpreter = nullptr;

Object private_callable(Overload& overload, bool inplace) {
  Callable* callable = new_callable(overload.name);
  callable->entries.push_back({&overload, inplace});
  callable->is_private = true;
  return Object::borrow(callable);
}

}  // namespace

void set_interpreter(const Object& interpret) { Py_XSETREF(interpreter, Py_NewRef(interpret.ptr())); }

const Object& described(Overload& overload) {
  if (overload.description) return overload.description;
  if (!overload.is_read) overload.read();
  const Object made = call_object(python_attribute("_transforms.described", "Op"),
                                  {private_callable(overload, false).ptr(), private_callable(overload, true).ptr(),
                                   to_python(overload.kind).ptr(), overload.function.ptr(), overload.derivative.ptr()});
  if (!overload.description) overload.description = made;  // unless another thread got there
  return overload.description;
}

Object interpret(Overload& overload, Span<PyObject*> arguments, bool inplace) {
  const Sketching in_earnest(false);
  return call_object(Object::borrow(interpreter), {described(overload).ptr(), tuple_of(arguments, Object::borrow).ptr(),
                                                   inplace ? Py_True : Py_False});
}

}  // namespace tt
