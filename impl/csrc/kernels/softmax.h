// Softmax and its logarithm along the middle axis of contiguous (outer, n, inner) arrays.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

struct SoftmaxShape {
  int64_t outer, n, inner;
};

// Stands in for the logarithm of a row's sum, if not null. The column kernels do not use it.
template <class T>
using LogOfSum = T (*)(T);

template <class T>
void softmax_forward(T* result, const T* input, SoftmaxShape shape, bool log, LogOfSum<T> log_of_sum);
template <class T>
void softmax_backward(T* grad_input, const T* grad, const T* result, SoftmaxShape shape, bool log);

// The column kernels take at most this many columns at once.
constexpr int64_t kSoftmaxStrip = 1024;

template <class T>
struct SoftmaxKernels {
  void (*rows)(T* result, const T* input, int64_t rows, int64_t n, bool log, LogOfSum<T> log_of_sum);
  void (*rows_backward)(T* grad_input, const T* grad, const T* result, int64_t rows, int64_t n, bool log);
  void (*columns)(T* result, const T* input, int64_t columns, int64_t n, int64_t stride, bool log);
  void (*columns_backward)(T* grad_input, const T* grad, const T* result, int64_t columns, int64_t n, int64_t stride,
                           bool log);

  template <Isa>
  static SoftmaxKernels build();
};

}  // namespace tt
