// The register tile of products of bytes, and what prepares its operands. All run on the calling thread.
//
// A quad is four bytes that follow each other along k: what one lane of a dot-product instruction takes. A panel holds
// 64 columns of the right operand, as [quad][column][4], whatever the instruction set.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

constexpr int64_t kInt8PanelColumns = 64, kInt8QuadBytes = 4 * kInt8PanelColumns;

// sum(i, j) = Σ a(i, p) b(p, j) − a_zero × column_sums[j] − row_sums[i] × b_zeros[j], exactly but for wrapping around,
// for the n ≤ 64 columns of one panel. The arrays by column have 64 elements, but for the bias.
struct Int8Tile {
  int64_t m, n, quads;
  const uint8_t* a;
  int64_t a_row;
  // No element of a is above 128, so two products fit 16 bits. That is faster where the CPU lacks VNNI.
  bool a_is_narrow;
  const int8_t* panel;
  // The bytes after the panel are wanted next, and may have to come from memory.
  bool prefetches;
  int32_t a_zero;
  const int32_t* column_sums;
  // Both or neither.
  const int32_t *row_sums, *b_zeros;
  // With b_scales, c is float and gets sum × (a_scale × b_scales[j]) + bias[j]. Without, it gets the int32 sums.
  float a_scale;
  const float *b_scales, *bias;
  void* c;
  int64_t c_row;
};

struct FloatRange {
  float lowest, highest;
};

struct Int8Kernels {
  static constexpr Extension kExtension = Extension::vnni;

  void (*multiply)(const Int8Tile& tile);
  // Make a panel, padded with zeros, of n ≤ 64 columns of k bytes: from contiguous columns, or from contiguous rows.
  void (*pack_columns)(int8_t* panel, const int8_t* b, int64_t column_stride, int64_t k, int64_t n);
  void (*pack_rows)(int8_t* panel, const int8_t* b, int64_t row_stride, int64_t k, int64_t n);
  // The range of n floats and 0. Both ends are NaN if one of them is not finite.
  FloatRange (*range)(const float* from, int64_t n);
  // Rounds from × factor + zero to the nearest of 0 to 255.
  void (*quantize)(uint8_t* to, const float* from, int64_t n, float factor, float zero);

  template <Isa>
  static Int8Kernels build();
};

}  // namespace tt
