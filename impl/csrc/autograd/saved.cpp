// Keeping tensors for backward, and handing them back.
#include "autograd/saved.h"

#include "autograd/in_use.h"
#include "autograd/required_ops.h"
#include "core/convert.h"

namespace tt {
namespace {

// Saved::output of an input that had a history of its own when it was saved.
constexpr int32_t kComputedInput = -2;

uint64_t shape_hash(const Tensor& tensor) {
  uint64_t hash = tensor.dim();
  for (int64_t size : tensor.sizes()) hash = (hash + size + 1) * 0x9E3779B97F4A7C15;
  return hash;
}

// The tensor in the form that a native rule expects.
Tensor as_it_was_saved(const Node& node, const Saved& saved, Tensor tensor) {
  if (!*node.name) return tensor;
  require(shape_hash(tensor) == saved.shape_hash, node.name,
          ": an unpack hook or an assignment to .data gave a tensor that the ", "gradient needs the new shape ",
          tensor.sizes());
  if (tensor.dtype() != saved.dtype) tensor = to(tensor, saved.dtype);
  return saved.is_contiguous && !tensor.is_contiguous() ? clone(tensor, MemoryFormat::Contiguous) : tensor;
}

void require_kept(const Node& node) {
  require(!node.is_released, node_name(node),
          ": its saved tensors were freed by an earlier backward; pass retain_graph=True there to go through the graph "
          "a second time");
}

void require_unchanged(const Node& node, const Saved& saved) {
  const Tensor tensor = as_tensor(saved.value.ptr());
  require(tensor.version() == saved.version, node_name(node), ": a ", tensor.dtype(), " tensor of shape ",
          tensor.sizes(), " that the gradient needs was modified by an inplace operation; it is at version ",
          tensor.version(), ", not ", saved.version);
  // A custom Function is handed the tensor as it is now.
  const auto is_custom = [&] { return PyObject_HasAttrString(const_cast<PyObject*>(&node.head), "_forward_cls"); };
  require(saved.output != kComputedInput || tensor->grad_fn || is_custom(), node_name(node),
          ": a tensor that the gradient needs was detached in place; use detach() in place of detach_()");
}

}  // namespace

void require_saved_intact(const Node& node) {
  require_kept(node);
  for (const Saved& saved : node.saved)
    if (saved.value && !saved.unpack) require_unchanged(node, saved);
}

void seal_saved(Saved& saved, int32_t output) {
  if (!saved.value) return;
  const Tensor tensor = as_tensor(saved.value.ptr());
  saved.output = output < 0 && tensor->grad_fn ? kComputedInput : output;
  saved.dtype = tensor.dtype();
  saved.is_contiguous = tensor.is_contiguous();
  saved.shape_hash = shape_hash(tensor);
  if (output >= 0) saved.version = tensor.version(), saved.value = detach(tensor).or_none();
  if (!thread_state().saved_hooks || tensor->is_number) return;
  if (output < 0) saved.history = gradient_edge(tensor);
  const NoGrad no_grad;
  const InUse in_use(InUse::kHook, {});
  const Object pair = call_object(python_attribute("autograd.graph", "_pack"), {tensor.ptr()});
  saved.value = Object::borrow(items_of(pair.ptr())[0]);
  saved.unpack = Object::borrow(items_of(pair.ptr())[1]);
}

Tensor unpack_saved(Node& node, int64_t index) {
  require_kept(node);
  const Saved saved = node.saved[index];
  if (!saved.value) return {};
  Tensor tensor;
  if (saved.unpack) {
    const Object unpacked = call_object(saved.unpack, {saved.value.ptr()});
    require<TypeError>(is_tensor(unpacked.ptr()), "an unpack hook must return a tensor, got ",
                       type_name(unpacked.ptr()));
    tensor = as_tensor(unpacked.ptr());
    if (saved.output < 0 && !saved.history.node && !tensor.requires_grad()) return as_it_was_saved(node, saved, tensor);
  } else {
    tensor = as_tensor(saved.value.ptr());
    require_unchanged(node, saved);
    // A native rule has no use for an output's history unless it is being recorded itself.
    if (saved.output < 0 || (!grad_enabled() && *node.name)) return as_it_was_saved(node, saved, tensor);
  }
  Tensor restored = detach(tensor);
  const Edge history = saved.output < 0 ? saved.history : Edge{Ref<Node>::borrow(&node), saved.output};
  if (history.node && history.node->leaf) {
    restored->wants_grad = true;
    restored->stands_for = history.node;
  } else if (history.node) {
    set_history(restored, history);
  }
  return as_it_was_saved(node, saved, restored);
}

void release_saved(Node& node) {
  // As in PyTorch, a write through a view is spent after one pass even if its op saved nothing.
  if (node.inner) release_saved(*node.inner), node.is_released = true;
  const auto dropped = std::move(node.saved);
  for (const Saved& saved : dropped) node.is_released |= bool(saved.value);
  if (!node.is_released) node.saved.resize(dropped.size());
}

}  // namespace tt
