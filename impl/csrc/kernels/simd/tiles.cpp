#include "kernels/tiles.h"

#include "kernels/simd/short_dots.h"
#include "kernels/simd/tile_product.h"

namespace tt::TT_ISA {
namespace {

template <class T>
struct MultiplyAdd {
  TT_INLINE Vec<T> operator()(T a, Vec<T> b, Vec<T> sums) const { return fma(splat(a), b, sums); }
};

template <class T>
void multiply(const TileProduct<T>& product) {
  product.b_steps ? multiply_rows<T, true, MultiplyAdd<T>>(product, TileShapes{})
                  : multiply_rows<T, false, MultiplyAdd<T>>(product, TileShapes{});
}

template <class T>
void pack_rows(T* panels, const T* b, int64_t row_stride, int64_t k, int64_t n) {
  constexpr int64_t L = kLanes<T>, W = kPanelWidth<T>;
  for (int64_t p = 0; p < k; ++p, b += row_stride) {
    T* to = panels + p * W;
    int64_t j = 0;
    for (; j + W <= n; j += W, to += k * W) {
      TT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
        __builtin_prefetch(b + 4 * row_stride + j + v * L);
        store(to + v * L, load(b + j + v * L));
      }
    }
    for (; j < n; j += L, to += L) store(to, load(b + j, min(L, n - j)));
  }
}

template <class T, int RowsOfA, int RowsOfB>
[[gnu::noinline]] void dot_tile(T* out, int64_t out_row, const T* a, int64_t a_row, const T* const* b, int64_t k) {
  Vec<T> sums[RowsOfA][RowsOfB] = {};
  for_each_vector<T>(k, [&](int64_t p, int64_t count) {
    Vec<T> left[RowsOfA];
    TT_UNROLLED for (int i = 0; i < RowsOfA; ++i) left[i] = load(a + i * a_row + p, count);
    TT_UNROLLED for (int j = 0; j < RowsOfB; ++j) {
      const Vec<T> right = load(b[j] + p, count);
      TT_UNROLLED for (int i = 0; i < RowsOfA; ++i) sums[i][j] = fma(left[i], right, sums[i][j]);
    }
  });
  TT_UNROLLED for (int i = 0; i < RowsOfA; ++i) {
    TT_UNROLLED for (int j = 0; j < RowsOfB; ++j) out[i * out_row + j] = sum_lanes(sums[i][j]);
  }
}

template <class T, int RowsOfB>
void dot_column(T* sums, int64_t n, const T* a, int64_t a_row, int64_t m, const T* const* b, int64_t k) {
  int64_t i = 0;
  if constexpr (kRegisters >= 32) {
    for (; i + 4 <= m; i += 4) dot_tile<T, 4, RowsOfB>(sums + i * n, n, a + i * a_row, a_row, b, k);
  }
  for (; i + 2 <= m; i += 2) dot_tile<T, 2, RowsOfB>(sums + i * n, n, a + i * a_row, a_row, b, k);
  if (i < m) dot_tile<T, 1, RowsOfB>(sums + i * n, n, a + i * a_row, a_row, b, k);
}

template <class T>
void dot_rows(T* sums, const T* a, int64_t a_row, int64_t m, const T* b, int64_t b_row, int64_t n, int64_t k,
              const int64_t* b_rows) {
  if (m == 1 && k <= kLanes<T> && n >= kLanes<T> / 2 && !b_rows) return short_dots(sums, a, b, b_row, n, k);
  for (int64_t j = 0, count; j < n; j += count) {
    // A lone row waits on its own sum, so it joins the four before it.
    count = n - j == 5 ? 5 : n - j >= 4 ? 4 : 1;
    const T* rows[5];
    for (int64_t r = 0; r < count; ++r) rows[r] = b + (b_rows ? b_rows[j + r] : (j + r) * b_row);
    (count == 5   ? dot_column<T, 5>
     : count == 4 ? dot_column<T, 4>
                  : dot_column<T, 1>)(sums + j, n, a, a_row, m, rows, k);
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
TileKernels<T> TileKernels<T>::build() {
  return {.lanes = TT_ISA::kLanes<T>,
          .panel_width = TT_ISA::kPanelWidth<T>,
          .multiply = TT_ISA::multiply<T>,
          .pack_rows = TT_ISA::pack_rows<T>,
          .dot_rows = TT_ISA::dot_rows<T>};
}

TT_INSTANTIATE(TileKernels);

}  // namespace tt
