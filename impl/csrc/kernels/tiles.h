// The register tiles under every dense product: matrices, convolution and attention. They run on the calling thread,
// and leave blocking for the caches to the caller.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// c = alpha a b + beta addend, where a is m × k, b is k × n and k ≥ 1; beta = 0 leaves the addend unread.
// Each element is summed in the order of k, wherever it lies in the block.
template <class T>
struct TileProduct {
  int64_t m, n, k;
  // a(i, p) = a[i × a_row + p × a_step]
  const T* a;
  int64_t a_row, a_step;
  // b(p, j) = b[j / panel_width × b_panel + p × b_step + j % panel_width], readable up to a whole vector past column n.
  const T* b;
  int64_t b_panel, b_step;
  T* c;
  int64_t c_row;
  T alpha = 1, beta = 0;
  const T* addend = nullptr;
  int64_t addend_row = 0;
  // Convolution reads its operands in place through tables of offsets, which replace the multiples of a_row, a_step
  // and b_step. The last two come together, and the first only with them.
  const int64_t *a_rows = nullptr, *a_steps = nullptr, *b_steps = nullptr;
  // With tables only: a value per row that its sums start from.
  const T* row_bias = nullptr;
};

constexpr int kTileRows = 6;
constexpr int kWidestPanelBytes = 256;

template <class T>
struct TileKernels {
  int64_t lanes, panel_width;

  void (*multiply)(const TileProduct<T>& product);
  // Copies k rows of n contiguous elements into panels of k × panel_width, filling the last vector with zeros.
  void (*pack_rows)(T* panels, const T* b, int64_t row_stride, int64_t k, int64_t n);
  // sums[i × n + j] = the dot product of row i of a and row j of b, both k contiguous elements.
  // If b_rows is not null, its offsets replace the multiples of b_row.
  void (*dot_rows)(T* sums, const T* a, int64_t a_row, int64_t m, const T* b, int64_t b_row, int64_t n, int64_t k,
                   const int64_t* b_rows);

  template <Isa>
  static TileKernels build();
};

// Copies a k × n matrix of any strides into panels of k × panel_width, filling the last vector with zeros.
template <class T>
void pack_panels(T* panels, const T* b, int64_t row_stride, int64_t column_stride, int64_t k, int64_t n);

// How many bytes of panels a core's own cache holds, beside the other operands.
int64_t panel_cache_bytes();

}  // namespace tt
