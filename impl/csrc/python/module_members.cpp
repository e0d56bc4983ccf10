// A shortcut for nn.Module.__getattr__. Python reaches that method only by raising and catching an AttributeError,
// which costs more than a small op, and a layer reads its parameters on every call.
#include "ops/framework/registry.h"

namespace tt {
namespace {

// Null with no exception set means that there is no such attribute.
PyObject* ordinary_attribute(PyObject* self, PyObject* name) {
  return _PyObject_GenericGetAttrWithDict(self, name, nullptr, 1);
}

PyObject* find_attribute(PyObject* self, PyObject* name) {
  static PyObject* const tables[] = {PyUnicode_InternFromString("_parameters"), PyUnicode_InternFromString("_modules"),
                                     PyUnicode_InternFromString("_buffers")};
  PyObject* found = ordinary_attribute(self, name);
  for (PyObject* table_name : tables) {
    if (found || PyErr_Occurred()) return found;
    PyObject* table = ordinary_attribute(self, table_name);
    if (table && PyDict_CheckExact(table)) found = Py_XNewRef(PyDict_GetItemWithError(table, name));
    Py_XDECREF(table);
  }
  if (found || PyErr_Occurred()) return found;
  return PyObject_CallMethod(reinterpret_cast<PyObject*>(Py_TYPE(self)), "__getattr__", "OO", self, name);
}

// Python puts its own slot back if the class is later given another __getattr__.
void find_members_natively(const Object& type) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  require<TypeError>(PyType_Check(type.ptr()) && PyType_HasFeature(subclass, Py_TPFLAGS_HEAPTYPE) &&
                         PyObject_HasAttrString(type.ptr(), "named_modules"),
                     "expected a subclass of Module");
  subclass->tp_getattro = find_attribute;
  PyType_Modified(subclass);
}

const Family family([] { def("_find_members_natively(cls)", find_members_natively, kFunction).kind("question"); });

}  // namespace
}  // namespace tt
