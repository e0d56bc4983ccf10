// The register tile behind kernels/tiles.h, for any way to multiply and add.
#pragma once

#include "kernels/simd/vector.h"
#include "kernels/tiles.h"

namespace tt::TT_ISA {

// Three quarters of the registers hold sums; the rest hold a row of b and an element of a.
constexpr int kTileVectors = kRegisters / 8;
static_assert(kTileVectors * kVectorBytes <= kWidestPanelBytes);
template <class T>
constexpr int64_t kPanelWidth = kTileVectors * kLanes<T>;

// Rows [i, i + Rows) of the product, for `panels` panels from column j on, each `Vectors` wide.
// Step{}(element of a, vector of b, sums) adds their products to the sums.
template <class T, bool Indirect, class Step, int Rows, int Vectors>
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
        const T factor = a[r][a_offset];
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = Step{}(factor, row[v], sums[r][v]);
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

template <class T, bool Indirect, class Step, int... Shape>
void multiply_rows(const TileProduct<T>& product, std::integer_sequence<int, Shape...>) {
  static constexpr decltype(&multiply_tiles<T, Indirect, Step, 1, 1>) kByShape[] = {
      multiply_tiles<T, Indirect, Step, Shape / kTileVectors + 1, Shape % kTileVectors + 1>...};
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

using TileShapes = std::make_integer_sequence<int, kTileRows * kTileVectors>;

}  // namespace tt::TT_ISA
