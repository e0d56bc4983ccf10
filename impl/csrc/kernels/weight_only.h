// Products of float activations and weights that are stored in 16, 8 or 4 bits, in PyTorch's layouts.
//
// A few rows are multiplied as the weights are read, each once. For more, a piece of the weights at a time is widened
// into a panel for the float tile. The result does not depend on the number of threads.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// w(j, p) = the float16 whose bits are values[j × k + p]
struct Float16Weights {
  int64_t n, k;
  const uint16_t* values;
};

// w(j, p) = levels[j × k + p] × scales[j]
struct Int8Weights {
  int64_t n, k;
  const int8_t* levels;
  const float* scales;
};

// The outputs come in blocks of 64. A block has 32 bytes for each p: byte b holds the level of output b in its low
// half, and that of output b + 32 in its high half. A last, narrower block has neighbours in one byte. w(j, p) = (level
// − 8) × scale + offset, where the pair (scale, offset) is pairs[p / group × stored + j].
constexpr int64_t kInt4Block = 64, kInt4RowBytes = kInt4Block / 2;

struct Int4Weights {
  // `stored` is even. Of that many outputs, the first n are wanted. `group` is a multiple of 8 that divides k.
  int64_t n, stored, k, group;
  const uint8_t* levels;
  const void* pairs;
  bool pairs_are_bfloat16;  // or else float
};

// y = x wᵀ + bias. x is m × k, y is m × n, both are contiguous, and the bias may be null. Uses the thread pool.
void weight_only_linear(int64_t m, const float* x, const Float16Weights& w, const float* bias, float* y);
void weight_only_linear(int64_t m, const float* x, const Int8Weights& w, const float* bias, float* y);
void weight_only_linear(int64_t m, const float* x, const Int4Weights& w, const float* bias, float* y);

// Packs n × k levels, of which only the lowest four bits count. n is even.
void pack_int4(uint8_t* packed, const int32_t* levels, int64_t n, int64_t k);

// The loops under these. Their Int4Weights are one whole block, of which `stored` is only the pairs' stride.
struct WeightOnlyKernels {
  int64_t most_rows;

  // For m ≤ most_rows. `group_sums` has the sum of each group of each row of x.
  void (*int8_rows)(int64_t m, const float* x, const Int8Weights& w, const float* bias, float* y, int64_t y_row);
  void (*int4_rows)(int64_t m, const float* x, const float* group_sums, const Int4Weights& w, const float* bias,
                    float* y, int64_t y_row);
  // Write k rows of 64 floats: from a panel of kernels/int8_tiles.h, with 64 scales, and from row `first` of a block.
  void (*widen_int8)(float* to, const int8_t* panel, const float* scales, int64_t k);
  void (*widen_int4)(float* to, const Int4Weights& w, int64_t first, int64_t k);

  template <Isa>
  static WeightOnlyKernels build();
};

}  // namespace tt
