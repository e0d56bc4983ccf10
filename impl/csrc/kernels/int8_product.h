// Products of 8-bit integers. They use the thread pool, and their sums are exact.
#pragma once

#include "kernels/gemm.h"
#include "kernels/int8_tiles.h"

namespace tt {

// c = a b, with a and c contiguous. One of b's strides is 1. a's bytes are signed, unless `a_is_unsigned`.
void multiply_int8(int64_t m, int64_t n, int64_t k, const int8_t* a, bool a_is_unsigned, Matrix<const int8_t> b,
                   int32_t* c);

// A float stands for (level − zero) × scale.
struct Quantization {
  double scale;
  int32_t zero;
};

// What spreads a range that holds 0 over the levels from `lowest` to `highest`, as PyTorch chooses it.
Quantization choose_quantization(FloatRange range, int32_t lowest, int32_t highest);

// The range of n floats and 0. Both ends are NaN if one of them is not finite.
FloatRange range_of(const float* data, int64_t n);

// A k × n matrix in panels. The arrays have an element for each column of each panel.
struct PackedInt8 {
  int64_t n, k;
  const int8_t* panels;
  const int32_t* column_sums;
  const float* scales;
  const int32_t* zeros;  // null if all are 0
};

// y = x w + bias, with x rounded to 8 bits, or 7 with `reduce_range`, by one scale for all of it. x is m × k, y is
// m × n, both are contiguous, and the bias may be null. If an element of x is not finite, all of y is NaN.
void dynamic_linear(int64_t m, const float* x, const PackedInt8& w, const float* bias, bool reduce_range, float* y);

}  // namespace tt
