// Tuned parts of norms and of extremes across rows, on the calling thread.
#pragma once

#include "base/dtype.h"
#include "kernels/isa.h"

namespace tt {

// S is any float type.
template <class S>
struct SquareKernels {
  Compute<S> (*sum)(const S* data, int64_t n);

  template <Isa>
  static SquareKernels build();
};

template <class T>
struct FoldKernels {
  T (*sum_of_numbers)(const T* data, int64_t n);  // leaves out NaNs
  // best[j] = maxᵢ data[i × row_stride + j], for rows ≥ 1. NaN beats every number.
  void (*max_of_rows)(T* best, const T* data, int64_t rows, int64_t columns, int64_t row_stride);
  void (*min_of_rows)(T* best, const T* data, int64_t rows, int64_t columns, int64_t row_stride);

  template <Isa>
  static FoldKernels build();
};

}  // namespace tt
