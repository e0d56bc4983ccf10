#include "kernels/weight_only.h"

#include "kernels/int8_tiles.h"
#include "kernels/simd/bytes.h"

namespace tt::TT_ISA {
namespace {

constexpr int kMostRows = kRegisters == 32 ? 4 : 2;
constexpr int64_t kPrefetchBytes = 8192;

// Outputs [j, j + Columns) for each row.
template <int Rows, int Columns>
TT_INLINE void int8_dots(const float* x, const Int8Weights& w, int64_t j, const float* bias, float* y, int64_t y_row) {
  // One row has too few sums to hide the latency of adding to them, so it keeps two of each.
  constexpr int kChains = Rows == 1 ? 2 : 1;
  const int64_t k = w.k;
  const int8_t* const levels = w.levels + j * k;
  Floats sums[kChains][Rows][Columns] = {};
  const auto add = [&](int chain, int64_t p, int64_t count) __attribute__((always_inline)) {
    Floats inputs[Rows];
    TT_UNROLLED for (int r = 0; r < Rows; ++r) inputs[r] = load(x + r * k + p, count);
    TT_UNROLLED for (int c = 0; c < Columns; ++c) {
      const Floats weights = to_floats(load_widened(levels + c * k + p, count));
      TT_UNROLLED for (int r = 0; r < Rows; ++r) sums[chain][r][c] = fma(inputs[r], weights, sums[chain][r][c]);
    }
  };
  // The columns follow each other in memory, so what comes after them is asked for as one stream.
  const int8_t* ahead = levels + Columns * k + kPrefetchBytes;
  int64_t p = 0;
  for (; p + 64 <= k; p += 64) {
    TT_UNROLLED for (int c = 0; c < Columns; ++c, ahead += 64) __builtin_prefetch(ahead);
    TT_UNROLLED for (int v = 0; v < 64 / kWords; ++v) add(v % kChains, p + v * kWords, kWords);
  }
  for (; p < k; p += kWords) add(0, p, min<int64_t>(kWords, k - p));
  TT_UNROLLED for (int r = 0; r < Rows; ++r) {
    TT_UNROLLED for (int c = 0; c < Columns; ++c) {
      const float sum = sum_lanes(kChains == 1 ? sums[0][r][c] : sums[0][r][c] + sums[kChains - 1][r][c]);
      y[r * y_row + j + c] = sum * w.scales[j + c] + (bias ? bias[j + c] : 0);
    }
  }
}

template <int Rows = kMostRows>
void int8_rows(int64_t m, const float* x, const Int8Weights& w, const float* bias, float* y, int64_t y_row) {
  if constexpr (Rows > 1) {
    if (m < Rows) return int8_rows<Rows - 1>(m, x, w, bias, y, y_row);
  }
  int64_t j = 0;
  for (; j + 4 <= w.n; j += 4) int8_dots<Rows, 4>(x, w, j, bias, y, y_row);
  for (; j < w.n; ++j) int8_dots<Rows, 1>(x, w, j, bias, y, y_row);
}

struct Pairs {
  Floats scales, offsets;
};

TT_INLINE const char* pairs_at(const Int4Weights& w, int64_t group, int64_t j) {
  return static_cast<const char*>(w.pairs) + (group * w.stored + j) * (w.pairs_are_bfloat16 ? 4 : 8);
}

TT_INLINE Pairs load_pairs(const Int4Weights& w, int64_t group, int64_t j) {
  const float* const from = reinterpret_cast<const float*>(pairs_at(w, group, j));
  const Floats first = load(from);
  if (w.pairs_are_bfloat16) return {bit_cast<Floats>(bits(first) << 16), bit_cast<Floats>(bits(first) & ~0xffff)};
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    const Floats second = load(from + kWords);
    return Pairs{__builtin_shufflevector(first, second, 2 * I...),
                 __builtin_shufflevector(first, second, (2 * I + 1)...)};
  }(std::make_integer_sequence<int, kWords>{});
}

// The lowest four bits of each lane, less kLowShift.
#if defined(__AVX512F__)
constexpr float kLowShift = 8;
TT_INLINE Floats low_levels(Ints bytes) {
  return _mm512_maskz_permutexvar_ps(0xffff, bit_cast<__m512i>(bytes), to_floats(lane_numbers<Floats>() - 8));
}
#else
constexpr float kLowShift = 0;
TT_INLINE Floats low_levels(Ints bytes) { return to_floats(bytes & 15); }
#endif

// The high half of a byte is never taken out of it. The sums of x times the low half, and of x times the whole byte,
// give it once for each group. So do the sums of x for all that is the same throughout a group.
template <int Rows = kMostRows>
void int4_rows(int64_t m, const float* x, const float* group_sums, const Int4Weights& w, const float* bias, float* y,
               int64_t y_row) {
  if constexpr (Rows > 1) {
    if (m < Rows) return int4_rows<Rows - 1>(m, x, group_sums, w, bias, y, y_row);
  }
  constexpr int kAcross = kInt4RowBytes / kWords;
  constexpr int Vectors = Rows == 1 && kAcross > 2 ? 4 : 2, kChains = Rows * Vectors == 2 ? 2 : 1;
  const int64_t k = w.k, group = w.group, groups = k / group;
  Floats totals[Rows][2 * kAcross] = {};
  for (int64_t g = 0; g < groups; ++g) {
    for (const char *line = pairs_at(w, g, kInt4Block), *end = pairs_at(w, g, 2 * kInt4Block); line < end; line += 64)
      __builtin_prefetch(line, 0, 2);
    TT_UNROLLED for (int first = 0; first < kAcross; first += Vectors) {
      Floats low[kChains][Rows][Vectors] = {}, whole[kChains][Rows][Vectors] = {};
      const uint8_t* levels = w.levels + g * group * kInt4RowBytes + first * kWords;
      for (const float *input = x + g * group, *end = input + group; input < end; input += 2, levels += 64) {
        if (first == 0) __builtin_prefetch(levels + kPrefetchBytes);
        TT_UNROLLED for (int p = 0; p < 2; ++p) {
          TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
            const Ints bytes = load_widened(levels + p * kInt4RowBytes + v * kWords);
            const Floats lows = low_levels(bytes), wholes = to_floats(bytes);
            TT_UNROLLED for (int r = 0; r < Rows; ++r) {
              const Floats factor = splat(input[r * k + p]);
              low[p % kChains][r][v] = fma(factor, lows, low[p % kChains][r][v]);
              whole[p % kChains][r][v] = fma(factor, wholes, whole[p % kChains][r][v]);
            }
          }
        }
      }
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
        const int at = first + v;
        const Pairs lower = load_pairs(w, g, at * kWords), upper = load_pairs(w, g, (at + kAcross) * kWords);
        TT_UNROLLED for (int r = 0; r < Rows; ++r) {
          if (kChains == 2) low[0][r][v] += low[kChains - 1][r][v], whole[0][r][v] += whole[kChains - 1][r][v];
          const Floats sum = splat(group_sums[r * groups + g]);
          const Floats of_low = kLowShift == 8 ? low[0][r][v] : fma(sum, splat(-8.f), low[0][r][v]);
          const Floats of_high = (fma(sum, splat(-136.f), whole[0][r][v]) - of_low) * 0x1p-4f;
          totals[r][at] += fma(of_low, lower.scales, sum * lower.offsets);
          totals[r][at + kAcross] += fma(of_high, upper.scales, sum * upper.offsets);
        }
      }
    }
  }
  for (int r = 0; r < Rows; ++r) {
    for (int64_t j = 0; j < w.n; j += kWords) {
      const int64_t count = min<int64_t>(kWords, w.n - j);
      store(y + r * y_row + j, totals[r][j / kWords] + (bias ? load(bias + j, count) : Floats{}), count);
    }
  }
}

void widen_int8(float* to, const int8_t* panel, const float* scales, int64_t k) {
  for (int64_t p = 0; p < k; p += 4, to += 4 * kInt8PanelColumns) {
    for (int64_t j = 0; j < kInt8PanelColumns; j += kWords, panel += kVectorBytes) {
      const Ints quads = load_quads(panel);
      const Floats scale = load(scales + j);
      TT_UNROLLED for (int r = 0; r < 4; ++r) {
        store(to + r * kInt8PanelColumns + j, to_floats(quads << (24 - 8 * r) >> 24) * scale);
      }
    }
  }
}

void widen_int4(float* to, const Int4Weights& w, int64_t first, int64_t k) {
  for (int64_t start = first, end; start < first + k; start = end) {
    const int64_t g = start / w.group;
    end = min((g + 1) * w.group, first + k);
    for (int64_t j = 0; j < kInt4RowBytes; j += kWords) {
      const Pairs lower = load_pairs(w, g, j), upper = load_pairs(w, g, j + kInt4RowBytes);
      const uint8_t* levels = w.levels + start * kInt4RowBytes + j;
      float* row = to + (start - first) * kInt4Block + j;
      for (int64_t p = start; p < end; ++p, levels += kInt4RowBytes, row += kInt4Block) {
        __builtin_prefetch(levels + kPrefetchBytes);
        const Ints bytes = load_widened(levels);
        store(row, fma(low_levels(bytes) - (8 - kLowShift), lower.scales, lower.offsets));
        store(row + kInt4RowBytes, fma(to_floats((bytes >> 4) - 8), upper.scales, upper.offsets));
      }
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::WeightOnlyKernels tt::WeightOnlyKernels::build<tt::Isa::TT_ISA>() {
  return {TT_ISA::kMostRows, TT_ISA::int8_rows<>, TT_ISA::int4_rows<>, TT_ISA::widen_int8, TT_ISA::widen_int4};
}
