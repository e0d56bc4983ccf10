// Tuned reductions over contiguous runs of floats, on the calling thread.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/isa.h"

namespace tt {

// S is float or double, or a 16-bit float, which is summed as a float.
template <class S>
struct SumKernels {
  using T = std::conditional_t<sizeof(S) == 2, float, S>;

  // Summed pairwise, so the error grows with the logarithm of n.
  T (*sum)(const S* data, int64_t n);
  // The sum of each of `runs` consecutive runs of n.
  void (*sum_each)(T* totals, const S* data, int64_t runs, int64_t n);
  // total[j] += Σᵢ data[i × row_stride + j], also in a cascade. A column's result does not depend on its neighbours.
  void (*add_rows)(T* total, const S* data, int64_t rows, int64_t columns, int64_t row_stride);

  template <Isa>
  static SumKernels build();
};

// For float and double. Use as tuned<RunKernels<T>>().sum(data, n).
template <class T>
struct RunKernels : SumKernels<T> {
  // These need n ≥ 1. NaN beats every number, and the first of equals wins.
  T (*max)(const T* data, int64_t n);
  T (*min)(const T* data, int64_t n);
  int64_t (*argmax)(const T* data, int64_t n);
  int64_t (*argmin)(const T* data, int64_t n);

  template <Isa>
  static RunKernels build();
};

}  // namespace tt
