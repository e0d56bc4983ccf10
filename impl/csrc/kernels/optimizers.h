// The optimizers' update rules, each fused into one pass over contiguous float or double.
//
// torchtwin.optim holds the same rules in ordinary ops, and computes every number that does not vary by element.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

struct UpdateNumbers {
  // Every rule starts with: grad = sign × grad + decay × param; param = shrink × param.
  double sign, decay, shrink;
  // In the order of the optimizer's `_coefficients`.
  double own[6];
};

constexpr int kMaxBuffers = 3;

// Use as tuned<OptimizerKernels<T>>().adam(...). `buffers` are in the order of the optimizer's `_buffers`, and null
// where the options call for none. No two of the runs may overlap.
template <class T>
struct OptimizerKernels {
  using Kernel = void (*)(T* param, const T* grad, T* const* buffers, int64_t n, const UpdateNumbers& numbers);
  // `adam` serves AdamW, NAdam and RAdam too.
  Kernel sgd, adam, adamax, adagrad, adadelta, rmsprop, asgd, rprop;

  template <Isa>
  static OptimizerKernels build();
};

}  // namespace tt
