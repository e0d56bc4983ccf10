// The life cycle of the Python type `Tensor`. Its methods come from the registry and from torchtwin/_tensor.
#include "autograd/node.h"
#include "python/types.h"

namespace tt {
namespace {

TensorObject& fields(PyObject* object) { return *reinterpret_cast<TensorObject*>(object); }

PyObject* construct(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    const Object made =
        Object::take(PyObject_Call(python_attribute("_tensor.legacy", "construct").ptr(), arguments, keywords));
    if (type == tensor_type) return made;
    // Only an instance that is made from another tensor is a view.
    const Tensor tensor = as_tensor(made.ptr());
    if (tensor->base) return call_method(made.ptr(), "as_subclass", {reinterpret_cast<PyObject*>(type)});
    const Tensor result = detach(tensor, type);
    mark_if_handled(result);
    return result.or_none();
  });
}

int traverse(PyObject* object, visitproc visit, void* arg) {
  const TensorObject& self = fields(object);
  for (PyObject* member : {reinterpret_cast<PyObject*>(Py_TYPE(object)), self.dict, self.grad.ptr(), self.grad_fn.ptr(),
                           self.stands_for.ptr(), self.base.ptr(), self.hooks.ptr(), self.post_accumulate_hooks.ptr(),
                           self.sparse_indices.ptr(), self.sparse_values.ptr()})
    Py_VISIT(member);
  return 0;
}

int clear(PyObject* object) {
  TensorObject& self = fields(object);
  Py_CLEAR(self.dict);
  self.grad.reset();
  self.grad_fn.reset();
  self.stands_for.reset();
  self.base.reset();
  self.hooks.reset();
  self.post_accumulate_hooks.reset();
  return 0;
}

void destroy(PyObject* object) {
  TensorObject& self = fields(object);
  PyTypeObject* const type = Py_TYPE(object);
  if (self.weakrefs) PyObject_ClearWeakRefs(object);
  Py_CLEAR(self.dict);
  if (self.traits & kHandled) count_interpreted(-1);
  destroy_tensor(self);
  type->tp_free(object);
  Py_DECREF(type);
}

void dealloc(PyObject* object) {
  PyObject_GC_UnTrack(object);
  // A chain of nodes is broken up by the nodes' own trashcan; only a chain of gradients needs this one.
  if (!fields(object).grad) return destroy(object);
  Py_TRASHCAN_BEGIN(object, dealloc);
  destroy(object);
  Py_TRASHCAN_END;
}

}  // namespace

void mark_if_handled(const Tensor& tensor) {
  static PyObject* const name = PyUnicode_InternFromString("__torch_dispatch__");
  if (_PyType_Lookup(Py_TYPE(tensor.ptr()), name) == _PyType_Lookup(tensor_type, name)) return;
  python_attribute("_transforms.dispatch", "through_handlers");  // loads the interpreters
  if (!(tensor->traits & kHandled)) count_interpreted(1);
  tensor->traits |= kHandled;
}

void create_tensor_type() {
  static PyMemberDef members[] = {
      {"__dictoffset__", T_PYSSIZET, offsetof(TensorHeader, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorHeader, weakrefs), READONLY, nullptr},
      {}};
  tensor_type = create_type("torchtwin.Tensor", sizeof(TensorObject), Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                            {slot(Py_tp_new, construct), slot(Py_tp_dealloc, dealloc), slot(Py_tp_traverse, traverse),
                             slot(Py_tp_clear, clear), slot(Py_tp_members, members),
                             slot(Py_tp_getset, tensor_properties()), slot(Py_tp_hash, PyBaseObject_Type.tp_hash)});
}

}  // namespace tt
