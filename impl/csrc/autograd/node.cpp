#include "autograd/node.h"

#include <unordered_map>

#include "autograd/accumulate.h"
#include "autograd/required_ops.h"
#include "autograd/views.h"

namespace tt {

PyTypeObject* node_type = nullptr;
bool anomaly_mode = false, anomaly_checks_nan = true;

namespace {

PyTypeObject* class_named(const char* name) {
  static auto& classes = *new std::unordered_map<std::string_view, PyObject*>;
  if (!classes.contains(name)) {
    PyObject* made = PyObject_CallFunction(reinterpret_cast<PyObject*>(&PyType_Type), "s(O){s:(),s:s}", name, node_type,
                                           "__slots__", "__module__", "builtins");
    classes[name] = Object::take(made).release();
  }
  return reinterpret_cast<PyTypeObject*>(classes[name]);
}

}  // namespace

Ref<Node> new_node(const char* name, PyTypeObject* type) {
  static uint64_t next_sequence = 0;
  const bool plain = type == node_type;
  auto* object = plain ? PyObject_GC_New(Node, type) : reinterpret_cast<Node*>(type->tp_alloc(type, 0));
  if (!object) throw PythonError();
  object->dict = object->weakrefs = nullptr;
  new (static_cast<NodeFields*>(object)) NodeFields;
  object->name = name;
  object->sequence = next_sequence++;
  if (plain) PyObject_GC_Track(object);
  Ref<Node> node = Ref<Node>::take(object);
  if (anomaly_mode) [[unlikely]]
    call_object(python_attribute("autograd.anomaly_mode", "_note_origin"), {node.ptr()});
  return node;
}

const char* node_name(const Node& node) { return *node.name ? node.name : node.head.ob_type->tp_name; }

Object expose(const Ref<Node>& node) {
  // Looking up a class for every node would slow all graphs down for the sake of the few that are looked at.
  if (node && Py_TYPE(node.ptr()) == node_type) {
    PyTypeObject* named = class_named(node->name);
    Py_INCREF(named);
    Py_SET_TYPE(node.ptr(), named);
    Py_DECREF(node_type);
  }
  return node.or_none();
}

Edge gradient_edge(const Tensor& tensor) {
  if (!tensor.requires_grad()) return {};
  if (const Ref<Node>& node = grad_fn(tensor)) return {node, tensor->output_index};
  return tensor->wants_grad ? Edge{accumulator_of(tensor)} : Edge{};
}

int32_t add_output(Node& node, const Tensor& output) {
  node.outputs.push_back(output ? OutputInfo{output.sizes(), output.dtype(), false, output.is_meta()} : OutputInfo{});
  return node.outputs.size() - 1;
}

void set_history(const Tensor& tensor, Edge edge) {
  const Ref<Node> before = std::exchange(tensor->grad_fn, std::move(edge.node));
  const int32_t index_before = std::exchange(tensor->output_index, edge.index);
  tensor->grad_fn_version = tensor.version();
  if (tensor->retains_grad)
    call_object(python_attribute("autograd._hooks", "move_retained"),
                {tensor.ptr(), before.ptr(), to_python(index_before).ptr()});
}

Tensor Backward::grad_or_zeros(int64_t output) const {
  const OutputInfo& info = node.outputs[output];
  return grads[output] ? grads[output] : zeros(info.sizes, info.dtype, info.is_meta);
}

}  // namespace tt
