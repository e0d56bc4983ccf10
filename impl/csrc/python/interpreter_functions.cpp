// What the interpreters of torchtwin/_transforms need from the core.
#include <unordered_set>

#include "autograd/engine.h"
#include "autograd/views.h"
#include "ops/framework/basic.h"
#include "ops/framework/pointwise.h"
#include "python/binder.h"
#include "python/types.h"

namespace tt {
namespace {

Callable& as_callable(const Object& object) {
  require<TypeError>(
      Py_TYPE(object.ptr())->tp_call == PyVectorcall_Call && PyVectorcall_Function(object.ptr()) == call_callable,
      "expected an op, got ", type_name(object.ptr()));
  return *reinterpret_cast<Callable*>(object.ptr());
}

Span<PyObject*> as_items(const Object& object) {
  require<TypeError>(is_sequence(object.ptr()), "expected a tuple or a list, got ", type_name(object.ptr()));
  return items_of(object.ptr());
}

// A hollow tensor that looks like `model`, or like one of its slices. `target` is its class, or itself.
Tensor hollow(const Object& target, const Tensor& model, bool is_slice) {
  require(model.dim() >= is_slice && !(model->traits & kSparse), "only a dense tensor can be wrapped");
  Geometry geometry = model.geometry();
  if (is_slice) geometry.sizes.erase(0), geometry.strides.erase(0);
  Tensor result;
  if (is_tensor(target.ptr())) {
    result = as_tensor(target.ptr());
    require(result->traits & kHollow, "only a hollow tensor can be given another look");
    result->traits &= kHandled;
    set_geometry(result, std::move(geometry));
  } else {
    auto* const type = reinterpret_cast<PyTypeObject*>(target.ptr());
    require<TypeError>(PyType_Check(target.ptr()) && PyType_IsSubtype(type, tensor_type) && type != tensor_type,
                       "expected a subclass of Tensor");
    result = new_tensor(new_storage(model->storage->nbytes, true), std::move(geometry), model.dtype(), type);
  }
  if (!(result->traits & kHandled)) count_interpreted(1);
  result->traits = (model->traits & (kConj | kNeg | kMeta)) | kHollow | kHandled;
  return result;
}

// Sets which calls of this thread go to the interpreters, and gives the earlier setting.
uint8_t watch(int64_t watches) {
  // The core suspends a watch without counting that, so one may start inside another.
  static thread_local int started = 0;
  const uint8_t earlier = std::exchange(thread_state().watched, watches);
  if (const int change = bool(watches) - bool(earlier); started + change >= 0)
    started += change, count_interpreted(change);
  return earlier;
}

void take_view(const Tensor& result, const Tensor& view) {
  if (!view->base) return;
  result->base = view->base, result->origin = view->origin, result->grad_fn_version = view->grad_fn_version;
  share_version(result, view);
}

// With `results`, the op's node becomes their history, as if the op had computed them.
Object sketch(const Object& op, const Object& arguments, const std::optional<TensorList>& results) {
  ThreadState& state = thread_state();
  const Sketching sketching(true);
  const Scoped<uint8_t> unwatched(state.watched, 0);
  const Scoped<bool> unhandled(state.skips_handlers, true), recorded(state.grad_enabled, results.has_value());
  const Scoped<const TensorList*> given(given_results, results ? &*results : nullptr);
  const Object kept = Object::take(PySequence_Tuple(arguments.ptr()));
  const Object sketched = call_internal(as_callable(op), items_of(kept.ptr()));
  // Views are tied to their root even where no node is made, since a later write may make one.
  if (given_results && !results->empty()) {
    const TensorList views =
        is_tensor(sketched.ptr()) ? TensorList{as_tensor(sketched.ptr())} : from_python<TensorList>(sketched.ptr());
    for (size_t i = 0; i < std::min(views.size(), results->size()); ++i) take_view((*results)[i], views[i]);
  }
  return sketched;
}

Tensor slope(const Object& op, int64_t operand, const Tensor& grad, const Tensor& result, const Object& operands) {
  const Pointwise* const functor = as_callable(op).original->entries[0].overload->functor;
  require(functor, "only a pointwise functor has slopes");
  SmallVector<Tensor, kMaxArity> point;
  for (PyObject* item : as_items(operands)) point.push_back(from_python<Operand>(item));
  return functor->slope_at(operand, grad, result, point);
}

// Whether the graph behind the tensors has a leaf, or a node that is older than number `first`.
bool reaches_outside(const TensorList& tensors, int64_t first) {
  std::vector<Ref<Node>> waiting;
  std::unordered_set<const Node*> seen;
  for (const Tensor& tensor : tensors) waiting.push_back(gradient_edge(tensor).node);
  while (!waiting.empty()) {
    const Ref<Node> node = std::move(waiting.back());
    waiting.pop_back();
    if (!node || !seen.insert(node.get()).second) continue;
    if (node->leaf || node->sequence < static_cast<uint64_t>(first)) return true;
    for (const Edge& edge : node->edges) waiting.push_back(edge.node);
  }
  return false;
}

TensorList run_rule(const Object& object, const Object& given, const Object& flags) {
  require<TypeError>(PyObject_TypeCheck(object.ptr(), node_type), "expected a graph node");
  Node& node = *reinterpret_cast<Node*>(object.ptr());
  Gradients grads;
  SmallVector<bool, 8> needed;
  for (PyObject* grad : as_items(given)) grads.push_back(from_python<OptionalTensor>(grad));
  for (PyObject* flag : as_items(flags)) needed.push_back(flag == Py_True);
  require(grads.size() == node.outputs.size() && needed.size() == node.edges.size(),
          "the gradients do not fit the node");
  const Gradients results = apply_rule(node, grads, needed);
  return {results.begin(), results.end()};
}

}  // namespace

void count_interpreted(int change) {
  static int64_t count = 0;
  count += change;
  has_interpreters = count > 0;
}

void add_interpreter_functions() {
  static PyMethodDef functions[] = {
      function("_set_interpreter", [](const Object& interpret) { set_interpreter(interpret); }),
      function("_watch", [](int64_t watches) { return watch(watches); }),
      function("_is_transforming", [] { return bool(thread_state().watched & (kEveryOp | kRandomOps)); }),
      function("_skip_handlers", [](bool skips) { return std::exchange(thread_state().skips_handlers, skips); }),
      function("_skips_handlers", [] { return thread_state().skips_handlers; }),
      function("_set_meta",
               [](const Tensor& tensor, bool is_meta) {
                 require(tensor->traits & kHollow, "only a hollow tensor can be given another device");
                 tensor->traits = is_meta ? tensor->traits | kMeta : tensor->traits & ~kMeta;
               }),
      function("_is_hollow", [](const Tensor& tensor) { return bool(tensor->traits & kHollow); }),
      function("_is_handled", [](const Tensor& tensor) { return is_handled(tensor); }),
      function("_hollow", [](const Object& target, const Tensor& model,
                             bool is_slice) { return hollow(target, model, is_slice); }),
      function("_described",
               [](const Object& op) {
                 return tuple_of(as_callable(op).original->entries,
                                 [](const CallableFields::Entry& entry) { return described(*entry.overload); });
               }),
      function("_sketch", [](const Object& op, const Object& arguments,
                             const std::optional<TensorList>& results) { return sketch(op, arguments, results); }),
      function("_slope", [](const Object& op, int64_t operand, const Tensor& grad, const Tensor& result,
                            const Object& operands) { return slope(op, operand, grad, result, operands); }),
      function("_reaches_outside",
               [](const TensorList& tensors, int64_t first) { return reaches_outside(tensors, first); }),
      function("_run_rule", [](const Object& node, const Object& grads,
                               const Object& needed) { return run_rule(node, grads, needed); }),
      function("_require_writable", [](const Tensor& tensor, bool recorded) { require_writable(tensor, recorded); }),
      {}};
  add_functions(functions);
}

}  // namespace tt
