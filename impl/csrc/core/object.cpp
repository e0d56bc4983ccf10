#include "core/object.h"

#include <stdexcept>

namespace tt {

Object python_attribute(const char* module, const char* name) {
  const Object found = Object::take(PyImport_ImportModule(join({"torchtwin.", module}).c_str()));
  return Object::take(PyObject_GetAttrString(found.ptr(), name));
}

Object call_object(const Object& function, std::initializer_list<PyObject*> arguments) {
  SmallVector<Object, 6> held;
  SmallVector<PyObject*, 6> stack;
  for (PyObject* argument : arguments) {
    held.push_back(Object::borrow(argument).or_none());
    stack.push_back(held.back().ptr());
  }
  return Object::take(PyObject_Vectorcall(function.ptr(), stack.data(), stack.size(), nullptr));
}

Object call_method(PyObject* self, const char* name, std::initializer_list<PyObject*> arguments) {
  return call_object(Object::take(PyObject_GetAttrString(self, name)), arguments);
}

const char* type_name(PyObject* object) { return Py_TYPE(object)->tp_name; }

void warn(std::initializer_list<Text> parts) { check_status(PyErr_WarnEx(PyExc_UserWarning, join(parts).c_str(), 1)); }

void raise_in_python() {
  try {
    throw;
  } catch (const PythonError&) {
  } catch (const Error& error) {
    PyObject* const types[] = {PyExc_RuntimeError, PyExc_ValueError,          PyExc_TypeError,
                               PyExc_IndexError,   PyExc_NotImplementedError, PyExc_OverflowError};
    PyErr_SetString(types[error.type], error.message.c_str());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_RuntimeError, "not enough memory for this operation");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace tt
