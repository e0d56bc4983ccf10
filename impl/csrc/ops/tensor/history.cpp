#include "ops/tensor/history.h"

#include "autograd/views.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

Tensor detach_(const Tensor& input) {
  require(!input->base, "detach_: a view cannot be detached in place; use detach()");
  input->wants_grad = false;
  input->grad_fn.reset();
  input->output_index = 0;
  return input;
}

// The same memory with a node of its own, and neither a leaf nor a view, so that it may be written.
Tensor tracked(const Tensor& input) {
  const Ref<Node> node = new_node("TrackedBackward0");
  node->edges.push_back(gradient_edge(input));
  node->rule = [](Backward& b) { b.give(0, b.grad()); };
  const Tensor result = detach(input);
  set_history(result, {node, add_output(*node, result)});
  return result;
}

const Family family([] {
  // What torchtwin.func differentiates by, and a detach() that forward mode sees through.
  def("_tracked(input)", tracked, kFunction | kAnyLayout).kind("leading linear");
  def(
      "_untracked(input)", [](const Tensor& input) { return detach(input); }, kFunction | kAnyLayout)
      .kind("leading linear");
  def("detach(input)", [](const Tensor& input) { return detach(input); }, kCommon | kAnyLayout).kind("leading");
  def("detach_(input)", detach_, kCommon | kAnyLayout).kind("memory");
  def("requires_grad_(input, requires_grad=True)", requires_grad_, kMethod | kAnyLayout).kind("memory");
});

}  // namespace

Tensor requires_grad_(const Tensor& input, bool requires_grad) {
  if (input->grad_fn) {
    require(requires_grad, "requires_grad_: it can only be turned off on a leaf; use detach() to get one");
    return input;
  }
  require(!requires_grad || is_inexact(input.dtype()),
          "requires_grad_: only floating-point and complex tensors have gradients, got ", input.dtype());
  require(!requires_grad || !input->is_inference || thread_state().inference,
          "requires_grad_: a tensor made in inference mode cannot require grad outside it");
  input->wants_grad = requires_grad;
  return input;
}

}  // namespace tt
