#include "autograd/recording.h"

#include "autograd/views.h"
#include "core/interception.h"

namespace tt {

constinit thread_local const TensorList* given_results = nullptr;

namespace {

// The sketch ends here, since sealing what was saved may run hooks.
void take_given_results(Node& node, Tensor* results, int64_t count) {
  const TensorList& given = *std::exchange(given_results, nullptr);
  require(std::ssize(given) == count, node.name, ": __torch_dispatch__ gave ", given.size(), " results, not ", count);
  for (int64_t i = 0; i < count; ++i) {
    if (results[i]->base) {
      given[i]->base = results[i]->base, given[i]->origin = results[i]->origin;
      share_version(given[i], results[i]);
    }
    for (Saved& saved : node.saved)
      if (saved.value.ptr() == results[i].ptr()) saved.value = given[i].or_none();
    results[i] = given[i];
  }
  Sketching::set(false);
  thread_state().skips_handlers = false;
}

}  // namespace

void Recording::start(const char* name, Tensors inputs) {
  // enable_grad does not turn recording back on inside inference mode.
  const bool recorded = needs_grad(inputs) && !thread_state().inference;
  if (mode_ == kInPlace) require_writable(inputs[0], recorded);
  if (!recorded || (mode_ == kInPlace && !is_inexact(inputs[0].dtype()))) return;
  // The history of a batch is that of the tensor inside it, which this node would pass over.
  if (has_interpreters && !sketching())
    for (const Tensor& input : inputs)
      if (input && input->traits & kHollow) refuse_hollow();
  Ref<Node> node = new_node(name);
  node->edges.reserve(inputs.size());
  for (const Tensor& input : inputs) node->edges.push_back(gradient_edge(input));
  node_ = std::move(node);
  thread_state().grad_enabled = false;
}

void Recording::keep(const Tensor& tensor) {
  Saved saved;
  if (tensor) {
    require(!tensor->is_inference, node_->name,
            ": a tensor made in inference mode cannot be saved for backward; clone it first");
    saved.value = tensor.or_none();
    saved.version = tensor.version();
  }
  node_->saved.push_back(std::move(saved));
}

void Recording::attach(Tensor* results, int64_t count) {
  if (mode_ == kInPlace) {
    bump_version(results[0]);
  } else if (!keeps_views_) {
    // The kernel may have ended on a view of a temporary, or on its own input; the op's result is neither.
    for (Tensor* result = results; result != results + count; ++result)
      if (*result && ((*result)->base || (node_ && result->requires_grad()))) *result = detach(*result);
  }
  if (!node_) return;
  thread_state().grad_enabled = true;
  const Ref<Node> node = std::move(node_);
  if (sketching() && given_results && mode_ == kFresh) [[unlikely]]
    take_given_results(*node, results, count);
  // A view of a tensor from inference mode is such a tensor too, and has no history.
  if (keeps_views_ && count && results[0]->is_inference) return;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& result = results[i];
    const Edge edge{node, add_output(*node, result)};
    if (!result || !is_inexact(result.dtype())) continue;
    if (mode_ == kInPlace && i == 0)
      rebase_history(result, edge);
    else
      set_history(result, edge);
  }
  for (Saved& saved : node->saved) {
    int32_t output = count - 1;
    while (output >= 0 && !(results[output].ptr() == saved.value.ptr() && results[output].requires_grad())) --output;
    seal_saved(saved, output);
  }
}

}  // namespace tt
