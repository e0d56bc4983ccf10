// The backward pass. It is iterative and reentrant, and runs on the calling thread.
#pragma once

#include "autograd/node.h"

namespace tt {

struct BackwardOptions {
  bool retain_graph = false;
  bool create_graph = false;
  // Whether the targets' gradients go into `.grad`, rather than being returned.
  bool accumulate = true;
};

// With targets, only the nodes that lead to them run. A target that is not reached gets an undefined gradient.
TensorList run_backward(Span<Edge> roots, Tensors seeds, Span<Edge> targets, BackwardOptions options);

// The node's rule, with its results checked and brought to its inputs' shapes and dtypes.
Gradients apply_rule(Node& node, Gradients& grads, Span<bool> needed);

// About the innermost pass that this thread is in.
uint64_t current_backward_id();  // 0 outside any
bool backward_will_run(const Node& node);
bool backward_accumulates_everywhere();
void call_after_backward(Object callback);

}  // namespace tt
