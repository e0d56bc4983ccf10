// Tuned reductions over contiguous runs of float or double, on the calling thread.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// Use as tuned<RunKernels<T>>().sum(data, n).
template <class T>
struct RunKernels {
  // Summed pairwise, so the error grows with the logarithm of n.
  T (*sum)(const T* data, int64_t n);
  // The sum of each of `runs` consecutive runs of n.
  void (*sum_each)(T* totals, const T* data, int64_t runs, int64_t n);
  // total[j] += Σᵢ data[i × row_stride + j], also in a cascade. A column's result does not depend on its neighbours.
  void (*add_rows)(T* total, const T* data, int64_t rows, int64_t columns, int64_t row_stride);

  // These need n ≥ 1. NaN beats every number, and the first of equals wins.
  T (*max)(const T* data, int64_t n);
  T (*min)(const T* data, int64_t n);
  int64_t (*argmax)(const T* data, int64_t n);
  int64_t (*argmin)(const T* data, int64_t n);

  template <Isa>
  static RunKernels build();
};

}  // namespace tt
