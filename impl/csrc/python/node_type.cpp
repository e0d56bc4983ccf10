// The Python type `Node`, with the few steps from which Python builds nodes of its own.
#include "autograd/accumulate.h"
#include "autograd/engine.h"
#include "autograd/required_ops.h"
#include "autograd/views.h"
#include "python/types.h"

namespace tt {
namespace {

using Self = Ref<Node>;

Node& fields(PyObject* object) { return *reinterpret_cast<Node*>(object); }

// The steps below would break a native node, whose rule counts on its edges and saved tensors.
Self python_node(const Object& object) {
  require(!*fields(object.ptr()).name, "only a node made in Python can be changed from Python");
  return Self::borrow(object.ptr());
}

PyObject* construct(PyTypeObject* type, PyObject*, PyObject*) {
  return guarded([&] { return new_node("", type); });
}

int traverse(PyObject* object, visitproc visit, void* arg) {
  const Node& self = fields(object);
  for (PyObject* member :
       {reinterpret_cast<PyObject*>(Py_TYPE(object)), self.dict, self.leaf.ptr(), self.inner.ptr(), self.hooks.ptr()})
    Py_VISIT(member);
  for (const Edge& edge : self.edges) Py_VISIT(edge.node.ptr());
  for (const Saved& saved : self.saved)
    for (PyObject* member : {saved.value.ptr(), saved.unpack.ptr(), saved.history.node.ptr()}) Py_VISIT(member);
  return 0;
}

int clear(PyObject* object) {
  Node& self = fields(object);
  if (self.leaf && self.leaf->accumulator == &self) self.leaf->accumulator = nullptr;
  Py_CLEAR(self.dict);
  self.is_released = true;
  self.leaf.reset();
  self.inner.reset();
  self.hooks.reset();
  const auto saved = std::move(self.saved);
  const auto edges = std::move(self.edges);
  return 0;
}

void dealloc(PyObject* object) {
  PyObject_GC_UnTrack(object);
  Py_TRASHCAN_BEGIN(object, dealloc);
  PyTypeObject* const type = Py_TYPE(object);
  if (fields(object).weakrefs) PyObject_ClearWeakRefs(object);
  clear(object);
  static_cast<NodeFields&>(fields(object)).~NodeFields();
  type->tp_free(object);
  Py_DECREF(type);
  Py_TRASHCAN_END;
}

// One edge for each input, tensor or not.
Object link(const Self& self, const Object& inputs) {
  require(self->edges.empty() && PyTuple_Check(inputs.ptr()), "a node is linked once, to a tuple of inputs");
  for (PyObject* input : items_of(inputs.ptr()))
    self->edges.push_back(is_tensor(input) ? gradient_edge(as_tensor(input)) : Edge{});
  return tuple_of(self->edges, [](const Edge& edge) { return to_python(bool(edge.node)); });
}

// `role` is "fresh", "written" for an input that was changed in place, or "constant" for no history.
void add_result(const Self& self, const Tensor& result, std::string_view role) {
  const Edge edge{self, add_output(*self, result)};
  if (role == "constant" || !result) return;
  if (role == "written") {
    require(!self->edges.empty(), "a node without inputs cannot have written one");
    require_writable(result, true);
    return rebase_history(result, edge);
  }
  set_history(result, edge);
  if (result->base) result->origin = ViewOrigin::CustomFunction;
}

int64_t save(const Self& self, const Tensor& tensor, int64_t output) {
  require(!tensor || !tensor->is_inference,
          "a tensor made in inference mode cannot be saved for backward; clone it first");
  require(output < self->outputs.size(), "the node has no output ", output);
  Saved saved;
  if (tensor) saved.value = tensor.or_none(), saved.version = tensor.version();
  seal_saved(saved, output);
  self->saved.push_back(std::move(saved));
  return self->saved.size() - 1;
}

TensorList saved_tensors(const Self& self) {
  if (self->is_released) unpack_saved(*self, 0);
  TensorList tensors;
  for (int64_t i = 0; i < self->saved.size(); ++i) tensors.push_back(unpack_saved(*self, i));
  return tensors;
}

// The rule alone: no hook runs, and nothing is released.
PyObject* call_node(PyObject* object, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    Node& node = fields(object);
    const char* const name = node_name(node);
    require<TypeError>(!keywords && items_of(arguments).size() == node.outputs.size(), name, ": expected ",
                       node.outputs.size(), " gradients by position, got ", items_of(arguments).size());
    Gradients grads;
    for (PyObject* item : items_of(arguments)) {
      const OutputInfo& info = node.outputs[grads.size()];
      // As in a pass, an output such as an index has no gradient.
      const Tensor grad = is_inexact(info.dtype) ? from_python<OptionalTensor>(item) : Tensor();
      require(!grad || (grad.sizes() == info.sizes && grad.is_meta() == info.is_meta), name, ": gradient ",
              grads.size(), " must have its output's device, and the shape ", info.sizes);
      grads.push_back(grad && !info.any_dtype ? to(grad, info.dtype) : grad);
    }
    if (const Tensor leaf = node.leaf) {
      if (grads[0]) accumulate_into_leaf(leaf, grads[0]);
      return make_tuple({});
    }
    SmallVector<bool, 8> needed;
    for (const Edge& edge : node.edges) needed.push_back(bool(edge.node));
    const Gradients results = apply_rule(node, grads, needed);
    return results.size() == 1 ? results[0].or_none() : tuple_of(results, [](const Tensor& t) { return t.or_none(); });
  });
}

Object next_functions(const Self& self) {
  return tuple_of(self->edges, [](const Edge& edge) { return make_tuple({expose(edge.node), to_python(edge.index)}); });
}

Object output_infos(const Self& self) {
  return tuple_of(self->outputs, [](const OutputInfo& info) {
    return make_tuple({to_size(info.sizes), to_python(info.dtype), to_python(info.is_meta)});
  });
}

}  // namespace

void create_node_type() {
  static PyMethodDef methods[] = {
      method("name", [](const Object& self) { return node_name(fields(self.ptr())); }),
      method("_sequence_nr", [](const Object& self) { return fields(self.ptr()).sequence; }),
      method("_link", [](const Object& self, const Object& inputs) { return link(python_node(self), inputs); }),
      method("_add_result", [](const Object& self, const OptionalTensor& result,
                               std::string_view role) { add_result(python_node(self), result, role); }),
      method("_save", [](const Object& self, const OptionalTensor& tensor,
                         int64_t output) { return save(python_node(self), tensor, output); }),
      method("_saved_tensors", [](const Object& self) { return saved_tensors(Self::borrow(self.ptr())); }),
      {}};
  static PyGetSetDef properties[] = {
      {"next_functions", get<Self>([](const Self& self) { return next_functions(self); }), nullptr, nullptr, nullptr},
      {"_outputs", get<Self>([](const Self& self) { return output_infos(self); }), nullptr, nullptr, nullptr},
      {"_leaf", get<Self>([](const Self& self) { return self->leaf; }), nullptr, nullptr, nullptr},
      {"_hooks", get<Self>([](const Self& self) { return self->hooks; }),
       set<Self>([](const Self& self, PyObject* value) { self->hooks = Object::borrow(value); }), nullptr, nullptr},
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
      {}};
  static PyMemberDef members[] = {{"__dictoffset__", T_PYSSIZET, offsetof(NodeHeader, dict), READONLY, nullptr},
                                  {"__weaklistoffset__", T_PYSSIZET, offsetof(NodeHeader, weakrefs), READONLY, nullptr},
                                  {}};
  node_type = create_type("torchtwin.autograd.graph.Node", sizeof(Node), Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                          {slot(Py_tp_new, construct), slot(Py_tp_dealloc, dealloc), slot(Py_tp_traverse, traverse),
                           slot(Py_tp_clear, clear), slot(Py_tp_methods, methods), slot(Py_tp_getset, properties),
                           slot(Py_tp_members, members), slot(Py_tp_call, call_node)});
}

}  // namespace tt
