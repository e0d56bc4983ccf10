// What torchtwin.autograd needs from the engine and the thread's modes.
#include "autograd/engine.h"
#include "autograd/views.h"
#include "core/deferral.h"
#include "ops/framework/basic.h"
#include "python/types.h"

namespace tt {
namespace {

Ref<Node> as_node(PyObject* object) {
  require<TypeError>(PyObject_TypeCheck(object, node_type), "expected a graph node, got ", type_name(object));
  return Ref<Node>::borrow(object);
}

// From tensors, or from pairs of a node and an output's index.
SmallVector<Edge, 2> edges_of(const Object& items, const char* what) {
  SmallVector<Edge, 2> edges;
  const Object tuple = Object::take(PySequence_Tuple(items.ptr()));
  for (PyObject* item : items_of(tuple.ptr())) {
    if (is_tensor(item)) {
      require(as_tensor(item).requires_grad(), what, " ", edges.size(), " does not require grad and has no grad_fn");
      edges.push_back(gradient_edge(as_tensor(item)));
      continue;
    }
    require(PyTuple_Check(item) && items_of(item).size() >= 2, what, " ", edges.size(), " must be a tensor, got ",
            type_name(item));
    const Edge edge{as_node(items_of(item)[0]), static_cast<int32_t>(from_python<int64_t>(items_of(item)[1]))};
    require(edge.index >= 0 && edge.index < edge.node->outputs.size(), node_name(*edge.node), " has no output ",
            edge.index);
    edges.push_back(edge);
  }
  return edges;
}

TensorList backward(const Object& outputs, const Object& seeds, const Object& inputs, BackwardOptions options) {
  const auto roots = edges_of(outputs, "backward: output");
  require(is_sequence(seeds.ptr()) && items_of(seeds.ptr()).size() == roots.size(),
          "backward: expected a gradient for each output");
  for (const Edge& root : roots)
    require(bool(root.node), "backward: a view made in no_grad mode has no history to go through");
  TensorList gradients = Convert<TensorList>::from(seeds.ptr());
  for (int64_t i = 0; i < roots.size(); ++i) {
    const OutputInfo& info = roots[i].node->outputs[roots[i].index];
    if (gradients[i]) {
      require(gradients[i].sizes() == info.sizes, "backward: gradient ", i, " has shape ", gradients[i].sizes(),
              ", but its output has ", info.sizes);
      require(is_complex(gradients[i].dtype()) == is_complex(info.dtype), "backward: gradient ", i, " is of ",
              gradients[i].dtype(), ", but its output of ", info.dtype);
      require(info.is_meta || !gradients[i].is_meta(), "backward: gradient ", i,
              " is on the meta device, but its output on the CPU");
      continue;
    }
    require(count_elements(info.sizes) == 1, "backward: an output of shape ", info.sizes,
            " needs a gradient; only a scalar can do without");
    require(is_floating(info.dtype), "backward: an output of ", info.dtype,
            " needs a gradient; only a real scalar can do without");
    gradients[i] = full(info.sizes, 1, info.dtype, info.is_meta);
  }
  // Only a call that is otherwise sound leaves its inputs retaining their gradients.
  const Object listed = Object::take(PySequence_Tuple(inputs.ptr()));
  for (PyObject* input : items_of(listed.ptr()))
    if (options.accumulate && is_tensor(input)) call_method(input, "retain_grad");
  const auto targets = edges_of(listed, "backward: input");
  // The engine calls Python, which may call it again.
  if (Py_EnterRecursiveCall(" in a nested backward pass")) throw PythonError();
  struct Leave {
    ~Leave() { Py_LeaveRecursiveCall(); }
  } leave;
  return run_backward(roots, gradients, targets, options);
}

}  // namespace

void add_autograd_functions() {
  static PyMethodDef functions[] = {
      function("is_grad_enabled", [] { return grad_enabled(); }),
      function("_set_grad_enabled", [](bool enabled) { return std::exchange(thread_state().grad_enabled, enabled); }),
      function("is_inference_mode_enabled", [] { return thread_state().inference; }),
      function("_set_inference_mode", [](bool enabled) { return std::exchange(thread_state().inference, enabled); }),
      function("is_anomaly_enabled", [] { return anomaly_mode; }),
      function("is_anomaly_check_nan_enabled", [] { return anomaly_checks_nan; }),
      function("_set_anomaly_mode",
               [](bool enabled, bool check_nan) { anomaly_mode = enabled, anomaly_checks_nan = check_nan; }),
      function("_set_saved_hooks_depth", [](int64_t depth) { thread_state().saved_hooks = depth; }),
      function("_run_backward",
               [](const Object& outputs, const Object& seeds, const Object& inputs, bool retain_graph,
                  bool create_graph, bool accumulate) {
                 const auto run = [&] {
                   return to_python(backward(outputs, seeds, inputs, {retain_graph, create_graph, accumulate}));
                 };
                 if (!is_intercepted(0, kEveryOp | kRandomOps)) return with_deferral_after_compiled(run);
                 return call_object(python_attribute("_transforms.reverse", "run_backward"),
                                    {outputs.ptr(), seeds.ptr(), inputs.ptr(), to_python(retain_graph).ptr(),
                                     to_python(create_graph).ptr(), to_python(accumulate).ptr()});
               }),
      // The same, past any transform.
      function(
          "_run_engine",
          [](const Object& outputs, const Object& seeds, const Object& inputs, bool retain_graph, bool create_graph,
             bool accumulate) { return backward(outputs, seeds, inputs, {retain_graph, create_graph, accumulate}); }),
      function("_gradient_edge",
               [](const Tensor& tensor) {
                 const Edge edge = gradient_edge(tensor);
                 return make_tuple({expose(edge.node), to_python(edge.index)});
               }),
      function("_backward_id", [] { return current_backward_id(); }),
      function("_backward_will_run", [](const Object& node) { return backward_will_run(*as_node(node.ptr())); }),
      function("_backward_accumulates_everywhere", [] { return backward_accumulates_everywhere(); }),
      function("_call_after_backward", [](const Object& callback) { call_after_backward(callback); }),
      function("_bump_version", [](const Tensor& tensor) { require_writable(tensor, false), bump_version(tensor); }),
      function("_observe_writes",
               [](const Object& observer) {
                 Py_XSETREF(write_observer, observer.is_none() ? nullptr : Py_NewRef(observer.ptr()));
               }),
      function("_swap_tensors",
               [](const Tensor& a, const Tensor& b) {
                 // Graphs that exist keep their accumulators, which name the objects and not their contents.
                 a->accumulator = b->accumulator = nullptr;
                 std::swap<TensorFields>(*a.get(), *b.get());
               }),
      function("_mark_retains_grad", [](const Tensor& tensor, bool retains) { tensor->retains_grad = retains; }),
      function("_has_history", [](const Tensor& tensor) { return bool(tensor->grad_fn); }),
      function("_detach", [](const Tensor& tensor) { return detach(tensor); }),
      {}};
  add_functions(functions);
}

}  // namespace tt
