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

const Family family([] {
  def("detach(input)", [](const Tensor& input) { return detach(input); }, kCommon | kAnyLayout);
  def("detach_(input)", detach_, kCommon | kAnyLayout);
  def("requires_grad_(input, requires_grad=True)", requires_grad_, kMethod | kAnyLayout);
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
