#include "kernels/tiles.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

// Three quarters of the registers hold sums; the rest hold a row of b and an element of a.
constexpr int kTileVectors = kRegisters / 8;
static_assert(kTileVectors * kVectorBytes <= kWidestPanelBytes);
template <class T>
constexpr int64_t kPanelWidth = kTileVectors * kLanes<T>;

// Rows [i, i + Rows) of the product, for `panels` panels from column j on, each `Vectors` wide.
template <class T, bool Indirect, int Rows, int Vectors>
void multiply_tiles(const TileProduct<T>& product, int64_t i, int64_t j, int64_t panels) {
  using V = Vec<T>;
  constexpr int L = kLanes<T>;
  const T* a[Rows];
  TT_UNROLLED for (int r = 0; r < Rows; ++r) {
    a[r] = product.a + (Indirect && product.a_rows ? product.a_rows[i + r] : (i + r) * product.a_row);
  }
  for (; panels > 0; --panels, j += kPanelWidth<T>) {
    const T* const b = product.b + j / kPanelWidth<T> * product.b_panel;
    T* c = product.c + i * product.c_row + j;
    const int64_t c_row = product.c_row;
    V sums[Rows][Vectors];
    TT_UNROLLED for (int r = 0; r < Rows; ++r) {
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = Indirect && product.row_bias ? splat(product.row_bias[i + r]) : V{};
        if (v * kVectorBytes % 64 == 0) __builtin_prefetch(c + r * c_row + v * L, 1, 2);
      }
    }

    const int64_t k = product.k, a_step = product.a_step, b_step = product.b_step;
    const int64_t *const a_steps = product.a_steps, *const b_steps = product.b_steps;
    int64_t p = 0, a_offset = 0;
    const T* b_row = b;
    do {
      if constexpr (Indirect) a_offset = a_steps[p], b_row = b + b_steps[p];
      V row[Vectors];
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) row[v] = load(b_row + v * L);
      TT_UNROLLED for (int r = 0; r < Rows; ++r) {
        const V factor = splat(a[r][a_offset]);
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(factor, row[v], sums[r][v]);
      }
      if constexpr (!Indirect) a_offset += a_step, b_row += b_step;
    } while (++p < k);

    const int64_t last = min<int64_t>(L, product.n - j - (Vectors - 1) * L);
    if (product.alpha != 1) {
      const V alpha = splat(product.alpha);
      TT_UNROLLED for (int r = 0; r < Rows; ++r) { TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] *= alpha; }
    }
    if (product.beta != 0) {
      const V beta = splat(product.beta);
      const T* addend = product.addend + i * product.addend_row + j;
      TT_UNROLLED for (int r = 0; r < Rows; ++r, addend += product.addend_row) {
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = fma(beta, load(addend + v * L, v + 1 < Vectors ? L : last), sums[r][v]);
        }
      }
    }
    TT_UNROLLED for (int r = 0; r < Rows; ++r, c += c_row) {
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) store(c + v * L, sums[r][v], v + 1 < Vectors ? L : last);
    }
  }
}

template <class T, bool Indirect, int... Shape>
void multiply_rows(const TileProduct<T>& product, std::integer_sequence<int, Shape...>) {
  static constexpr decltype(&multiply_tiles<T, Indirect, 1, 1>) kByShape[] = {
      multiply_tiles<T, Indirect, Shape / kTileVectors + 1, Shape % kTileVectors + 1>...};
  const int64_t vectors = (product.n + kLanes<T> - 1) / kLanes<T>;
  const int64_t panels = vectors / kTileVectors, rest = vectors % kTileVectors;
  for (int64_t i = 0, rows; i < product.m; i += rows) {
    // A last tile of one or two rows would wait on its own sums, so the last two tiles share the rows evenly.
    const int64_t left = product.m - i;
    rows = left <= kTileRows ? left : left < kTileRows + 3 ? left / 2 : kTileRows;
    const auto* by_width = kByShape + (rows - 1) * kTileVectors;
    if (panels) by_width[kTileVectors - 1](product, i, 0, panels);
    if (rest) by_width[rest - 1](product, i, panels * kPanelWidth<T>, 1);
  }
}

template <class T>
void multiply(const TileProduct<T>& product) {
  constexpr std::make_integer_sequence<int, kTileRows * kTileVectors> shapes;
  product.b_steps ? multiply_rows<T, true>(product, shapes) : multiply_rows<T, false>(product, shapes);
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
