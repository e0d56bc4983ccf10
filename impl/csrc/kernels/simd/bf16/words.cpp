#include "kernels/words.h"

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {
namespace {

constexpr int L = kLanes<float>, kRows = 6, kVectors = kRegisters / 8, kPanelWidth = kVectors * L;
constexpr int64_t kLineWords = 16;

using AnyFloat [[gnu::aligned(1), gnu::may_alias]] = float;

template <bool kPairs>
TT_INLINE Floats add_products(const char* word, Floats b, Floats sums) {
#if defined(__AVX512BF16__)
  if constexpr (kPairs) return add_pair_products(_mm512_set1_ps(*reinterpret_cast<const AnyFloat*>(word)), b, sums);
#endif
  return fma(splat<float>(*reinterpret_cast<const AnyFloat*>(word)), b, sums);
}

// Up to `Rows` rows from row i on, for `panels` panels from column j on, each `Vectors` wide.
template <bool kPairs, int Rows, int Vectors>
void multiply_tiles(const WordProduct& product, int64_t i, int64_t j, int64_t panels) {
  // A narrow tile would wait on its own sums, so it keeps those of even and odd steps apart.
  constexpr int kPhases = 2 * Vectors <= kVectors ? 2 : 1;
  const int64_t rows = min<int64_t>(Rows, product.m - i);
  const char* a[Rows];
  TT_UNROLLED for (int r = 0; r < Rows; ++r) {
    const int64_t row = i + min<int64_t>(r, rows - 1);
    a[r] = static_cast<const char*>(product.a) + (product.a_rows ? 4 * product.a_rows[row] : row * product.a_row);
  }
  for (bool fetches = product.fetches_a && j == 0; panels > 0; --panels, j += kPanelWidth, fetches = false) {
    const float* b = product.b + j / kPanelWidth * product.b_panel;
    Floats sums[kPhases][Rows][Vectors] = {};
    const auto step = [&](int phase, int64_t at) __attribute__((always_inline)) {
      Floats row[Vectors];
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * L);
      TT_UNROLLED for (int r = 0; r < Rows; ++r) {
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[phase][r][v] =
            add_products<kPairs>(a[r] + at, row[v], sums[phase][r][v]);
      }
      b += kPanelWidth;
    };
    int64_t run = 0;
    do {
      int64_t at = product.a_runs ? 4 * product.a_runs[run] : 0;
      const int64_t end = at + 4 * (product.run / kPhases * kPhases);
      while (at < end) {
        int64_t stop = end;
        if (fetches) {
          TT_UNROLLED for (int r = 0; r < Rows; ++r) __builtin_prefetch(a[r] + at + Rows * product.a_row, 0, 2);
          stop = min(at + 4 * kLineWords, end);
        }
        do {
          TT_UNROLLED for (int phase = 0; phase < kPhases; ++phase) step(phase, at + 4 * phase);
        } while ((at += 4 * kPhases) < stop);
      }
      if (product.run % kPhases) step(0, at);
    } while (++run < product.runs);

    const Floats alpha = splat(product.alpha);
    const int64_t c_row = product.c_row, addend_row = product.addend_row;
    const float* const addend = product.addend;
    const auto result = [&](int r, int v) __attribute__((always_inline)) {
      const Floats sum = kPhases == 2 ? sums[0][r][v] + sums[kPhases - 1][r][v] : sums[0][r][v];
      return addend ? fma(sum, alpha, load(addend + (i + r) * addend_row + j + v * L)) : sum * alpha;
    };
#if defined(__AVX512BF16__)
    if (kPairs && product.rounded) {
      const int64_t rounded_row = product.rounded_row, columns = product.n - j;
      BFloat16* to = static_cast<BFloat16*>(product.rounded) + i * rounded_row + j;
      TT_UNROLLED for (int r = 0; r < Rows; ++r, to += rounded_row) {
        if (r == Rows - 1 && r == rows) break;
        TT_UNROLLED for (int v = 0; v < Vectors; v += 2) {
          // This conversion flushes subnormals, as the products have done already.
          const auto both = bit_cast<__m512i>(_mm512_cvtne2ps_pbh(result(r, min(v + 1, Vectors - 1)), result(r, v)));
          const int64_t count = v + 2 < Vectors ? 2 * L : min<int64_t>(columns - v * L, 2 * L);
          __builtin_prefetch(to + Rows * rounded_row + v * L, 1, 2);
          _mm512_mask_storeu_epi16(to + v * L, (uint64_t{1} << count) - 1, both);
        }
      }
      continue;
    }
#endif
    float* const c = product.c + i * c_row + j;
    TT_UNROLLED for (int r = 0; r < Rows; ++r) {
      if (r == Rows - 1 && r == rows) break;
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) store(c + r * c_row + v * L, result(r, v));
    }
  }
}

template <bool kPairs, int... Shape>
void multiply_rows(const WordProduct& product, std::integer_sequence<int, Shape...>) {
  static constexpr decltype(&multiply_tiles<kPairs, 2, 1>) kByShape[] = {
      multiply_tiles<kPairs, Shape / kVectors * 2 + 2, Shape % kVectors + 1>...};
  const int64_t vectors = (product.n + L - 1) / L, panels = vectors / kVectors, rest = vectors % kVectors;
  for (int64_t i = 0, rows; i < product.m; i += rows) {
    // A last tile of two rows would wait on its own sums, so the last two tiles share the rows evenly.
    const int64_t left = product.m - i;
    rows = left <= kRows ? left : left <= 8 ? 4 : kRows;
    const auto* by_width = kByShape + (rows - 1) / 2 * kVectors;
    if (panels) by_width[kVectors - 1](product, i, 0, panels);
    if (rest) by_width[rest - 1](product, i, panels * kPanelWidth, 1);
  }
}

template <bool kPairs>
void multiply(const WordProduct& product) {
  multiply_rows<kPairs>(product, std::make_integer_sequence<int, kRows / 2 * kVectors>{});
}

void pair_channels(float* to, int64_t to_tap, const float* from, int64_t count, int64_t taps) {
  for (; count > 0; --count, to += kPanelWidth, from += taps * kPanelWidth) {
    for (int64_t first = 0, second = taps; first < taps; ++first, ++second) {
      TT_UNROLLED for (int j = 0; j < kPanelWidth; j += L) {
        const Words low = bit_cast<Words>(load(from + first / 2 * kPanelWidth + j));
        const Words high = bit_cast<Words>(load(from + second / 2 * kPanelWidth + j));
        const Words pair = (first % 2 ? low >> 16 : low & 0xffff) | (second % 2 ? high & 0xffff0000 : high << 16);
        store(to + first * to_tap + j, bit_cast<Floats>(pair));
      }
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::WordKernels tt::WordKernels::build<tt::TT_ISA::kIsa>() {
  WordKernels kernels{TT_ISA::L, TT_ISA::kPanelWidth, TT_ISA::multiply<false>, nullptr, TT_ISA::pair_channels};
#if defined(__AVX512BF16__)
  kernels.multiply_pairs = TT_ISA::multiply<true>;
#endif
  return kernels;
}
