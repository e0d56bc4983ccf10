#include "kernels/few_rows.h"

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {
namespace {

constexpr int L = kLanes<float>;
// The CPU's prefetcher brings in most from a few long streams, so b is read as this many, far apart.
constexpr int kStreams = 4;
constexpr int kMostRows = kRegisters / 8;

// The sums of neighbouring blocks of lanes: those of `a` in the even blocks, and those of `b` in the odd ones.
template <int Block>
TT_INLINE Floats add_blocks(Floats a, Floats b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(a, b, (I & Block ? L + I - Block : I)...) +
           __builtin_shufflevector(a, b, (I & Block ? L + I : I + Block)...);
  }(std::make_integer_sequence<int, L>{});
}

// The total of vector s stands in lane s × L / 4.
TT_INLINE Floats totals_of(const Floats (&v)[kStreams]) {
  Floats totals = add_blocks<L / 4>(add_blocks<L / 2>(v[0], v[2]), add_blocks<L / 2>(v[1], v[3]));
  if constexpr (L >= 16) totals = add_blocks<2>(totals, totals);
  if constexpr (L >= 8) totals = add_blocks<1>(totals, totals);
  return totals;
}

// Elements that one step of a dot product takes.
template <class A>
constexpr int64_t kStep = kVectorBytes / sizeof(A);

template <class A, class B>
TT_INLINE Floats add_products(const A* a, const B* b, int64_t count, Floats sums) {
#if defined(__AVX512BF16__)
  if constexpr (sizeof(A) == 2) return add_pair_products(load_pairs(a, count), load_pairs(b, count), sums);
#endif
  return fma(load_wide(a, count), load_wide(b, count), sums);
}

template <class A, class B, int Rows>
TT_INLINE void dot_tile(float* sums, int64_t sums_stride, const A* a, int64_t a_stride, const B* b, int64_t b_stride,
                        const int64_t (&lines)[kStreams], int64_t k) {
  Floats totals[Rows][kStreams] = {};
  const auto step = [&](int64_t p, int64_t count) __attribute__((always_inline)) {
    TT_UNROLLED for (int s = 0; s < kStreams; ++s) {
      const B* const line = b + lines[s] * b_stride + p;
      // One row keeps up with the CPU's own prefetcher, and hints would only get in its way.
      if (Rows > 1) __builtin_prefetch(line + 1024 / sizeof(B));
      TT_UNROLLED for (int i = 0; i < Rows; ++i) totals[i][s] =
          add_products(a + i * a_stride + p, line, count, totals[i][s]);
    }
  };
  int64_t p = 0;
  for (; p + kStep<A> <= k; p += kStep<A>) step(p, kStep<A>);
  if (const int64_t rest = k & (kStep<A> - 1)) step(p, rest);
  TT_UNROLLED for (int i = 0; i < Rows; ++i) {
    const Floats total = totals_of(totals[i]);
    TT_UNROLLED for (int s = 0; s < kStreams; ++s) sums[i * sums_stride + lines[s]] = total[s * L / 4];
  }
}

// All the rows meet a line of b while it is in the cache, `Rows` at a time.
template <class A, class B, int Rows>
[[gnu::noinline]] void dots_by(float* sums, int64_t sums_stride, const Lines& a, const Lines& b) {
  const int64_t n = b.count, share = (n + kStreams - 1) / kStreams, m = a.count;
  for (int64_t j = 0; j < share; ++j) {
    int64_t lines[kStreams];
    TT_UNROLLED for (int s = 0; s < kStreams; ++s) lines[s] = min(s * share + j, n - 1);
    for (int64_t first = 0; first < m; first += Rows) {
      // The last group overlaps the one before it.
      const int64_t i = min(first, m - Rows);
      dot_tile<A, B, Rows>(sums + i * sums_stride, sums_stride, static_cast<const A*>(a.data) + i * a.stride, a.stride,
                           static_cast<const B*>(b.data), b.stride, lines, a.length);
    }
  }
}

template <class A, class B>
void dots_as(float* sums, int64_t sums_stride, const Lines& a, const Lines& b) {
  const int64_t groups = (a.count + kMostRows - 1) / kMostRows, rows = (a.count + groups - 1) / groups;
  if constexpr (kMostRows == 4) {
    if (rows > 2) return (rows == 3 ? dots_by<A, B, 3> : dots_by<A, B, 4>)(sums, sums_stride, a, b);
  }
  (rows == 1 ? dots_by<A, B, 1> : dots_by<A, B, 2>)(sums, sums_stride, a, b);
}

void dots(float* sums, int64_t sums_stride, const Lines& a, const Lines& b) {
#if defined(__AVX512BF16__)
  if (a.dtype == DType::BFloat16) return dots_as<BFloat16, BFloat16>(sums, sums_stride, a, b);
#endif
  (b.dtype == DType::BFloat16  ? dots_as<float, BFloat16>
   : b.dtype == DType::Float16 ? dots_as<float, Half>
                               : dots_as<float, float>)(sums, sums_stride, a, b);
}

template <class B, int Rows, int Count>
TT_INLINE void add_lines(float* sums, int64_t sums_stride, const float* a, int64_t a_stride, const B* b,
                         int64_t b_stride, int64_t n) {
  Floats factors[Rows][Count];
  TT_UNROLLED for (int i = 0; i < Rows; ++i) {
    TT_UNROLLED for (int p = 0; p < Count; ++p) factors[i][p] = splat(a[i * a_stride + p]);
  }
  for_each_vector<float>(n, [&](int64_t j, int64_t count) {
    Floats totals[Rows] = {};
    TT_UNROLLED for (int p = 0; p < Count; ++p) {
      __builtin_prefetch(b + (Count + p) * b_stride + j, 0, 2);
      const Floats line = load_wide(b + p * b_stride + j, count);
      TT_UNROLLED for (int i = 0; i < Rows; ++i) totals[i] = fma(factors[i][p], line, totals[i]);
    }
    TT_UNROLLED for (int i = 0; i < Rows; ++i)
        store(sums + i * sums_stride + j, load(sums + i * sums_stride + j) + totals[i]);
  });
}

template <class B>
void weighted_lines_as(float* sums, int64_t sums_stride, const Lines& a, const Lines& b) {
  const int64_t m = a.count, n = b.length, k = b.count, a_stride = a.stride, b_stride = b.stride;
  const float* const factors = static_cast<const float*>(a.data);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; j += L) store(sums + i * sums_stride + j, Floats{});
  }
  const auto add = [&]<int Count>(int64_t p) {
    const B* const lines = static_cast<const B*>(b.data) + p * b_stride;
    int64_t i = 0;
    for (; i + 2 <= m; i += 2)
      add_lines<B, 2, Count>(sums + i * sums_stride, sums_stride, factors + i * a_stride + p, a_stride, lines, b_stride,
                             n);
    if (i < m) add_lines<B, 1, Count>(sums + i * sums_stride, 0, factors + i * a_stride + p, 0, lines, b_stride, n);
  };
  constexpr int kAtOnce = kRegisters / 4;
  int64_t p = 0;
  for (; p + kAtOnce <= k; p += kAtOnce) add.template operator()<kAtOnce>(p);
  for (; p < k; ++p) add.template operator()<1>(p);
}

void weighted_lines(float* sums, int64_t sums_stride, const Lines& a, const Lines& b) {
  (b.dtype == DType::BFloat16  ? weighted_lines_as<BFloat16>
   : b.dtype == DType::Float16 ? weighted_lines_as<Half>
                               : weighted_lines_as<float>)(sums, sums_stride, a, b);
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::FewRowKernels tt::FewRowKernels::build<tt::TT_ISA::kIsa>() {
  return {.dots = TT_ISA::dots, .weighted_lines = TT_ISA::weighted_lines};
}
