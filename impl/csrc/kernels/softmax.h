// Softmax and its logarithm along the middle axis of contiguous (outer, n, inner) arrays of any float type S.
#pragma once

#include "base/dtype.h"
#include "kernels/isa.h"

namespace tt {

struct SoftmaxShape {
  int64_t outer, n, inner;
};

// Stands in for the logarithm of a row's sum, if not null. The column kernels do not use it.
template <class T>
using LogOfSum = T (*)(T);

template <class S>
void softmax_forward(S* result, const S* input, SoftmaxShape shape, bool log, LogOfSum<Compute<S>> log_of_sum);
template <class S>
void softmax_backward(S* grad_input, const S* grad, const S* result, SoftmaxShape shape, bool log);

// The column kernels take at most this many columns at once.
constexpr int64_t kSoftmaxStrip = 1024;

template <class S>
struct SoftmaxKernels {
  void (*rows)(S* result, const S* input, int64_t rows, int64_t n, bool log, LogOfSum<Compute<S>> log_of_sum);
  void (*rows_backward)(S* grad_input, const S* grad, const S* result, int64_t rows, int64_t n, bool log);
  void (*columns)(S* result, const S* input, int64_t columns, int64_t n, int64_t stride, bool log);
  void (*columns_backward)(S* grad_input, const S* grad, const S* result, int64_t columns, int64_t n, int64_t stride,
                           bool log);

  template <Isa>
  static SoftmaxKernels build();
};

}  // namespace tt
