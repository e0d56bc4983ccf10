#include "kernels/runs.h"

#include "kernels/simd/narrow.h"
#include "kernels/simd/pairwise.h"

namespace tt::TT_ISA {
namespace {

template <class S, class T = Wide<S>>
T sum(const S* data, int64_t n) {
  return pairwise_sum<T>(n, [data](int64_t i, int64_t count) { return load_wide(data + i, count); });
}

template <class S, class T = Wide<S>>
void sum_each(T* totals, const S* data, int64_t runs, int64_t n) {
  for (int64_t run = 0; run < runs; ++run, data += n) {
    if (n > 8 * kLanes<T>) {
      totals[run] = sum(data, n);
    } else {
      Vec<T> lanes = {};
      for_each_vector<T>(n, [&](int64_t i, int64_t count) { lanes += load_wide(data + i, count); });
      totals[run] = sum_lanes(lanes);
    }
  }
}

constexpr int kFanIn = 16;
constexpr int kStripColumns = 1024;

template <int Vectors, class S, class T = Wide<S>>
TT_INLINE void add_group(T* total, const S* data, int64_t rows, int64_t row_stride, int64_t count) {
  Vec<T> sums[Vectors];
  TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[v] = load_wide(data + v * kLanes<T>, count);
#pragma GCC unroll 1
  for (int64_t i = 1; i < rows; ++i) {
    TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[v] += load_wide(data + i * row_stride + v * kLanes<T>, count);
  }
  TT_UNROLLED for (int v = 0; v < Vectors; ++v)
      store(total + v * kLanes<T>, load(total + v * kLanes<T>, count) + sums[v], count);
}

// A strip is narrow enough for each level of the cascade to keep its subtotals on the stack.
template <class S, class T = Wide<S>>
[[gnu::noinline]] void add_strip(T* total, const S* data, int64_t rows, int64_t columns, int64_t row_stride) {
  if (rows > kFanIn * kFanIn) {
    int64_t group = kFanIn * kFanIn;
    while (group * kFanIn < rows) group *= kFanIn;
    for (int64_t row = 0; row < rows; row += group) {
      alignas(64) T subtotal[kStripColumns];
      __builtin_memset(subtotal, 0, columns * sizeof(T));
      add_strip(subtotal, data + row * row_stride, min(group, rows - row), columns, row_stride);
      add_strip(total, subtotal, 1, columns, 0);
    }
    return;
  }
  for (int64_t row = 0; row < rows; row += kFanIn) {
    const int64_t group = min<int64_t>(kFanIn, rows - row);
    const S* const first = data + row * row_stride;
    int64_t j = 0;
    for (; j + 4 * kLanes<T> <= columns; j += 4 * kLanes<T>)
      add_group<4>(total + j, first + j, group, row_stride, kLanes<T>);
    for_each_vector<T>(columns - j, [=](int64_t at, int64_t count) {
      add_group<1>(total + j + at, first + j + at, group, row_stride, count);
    });
  }
}

template <class S, class T = Wide<S>>
void add_rows(T* total, const S* data, int64_t rows, int64_t columns, int64_t row_stride) {
  for (int64_t j = 0; j < columns; j += kStripColumns) {
    add_strip(total + j, data + j, rows, min<int64_t>(kStripColumns, columns - j), row_stride);
  }
}

template <class T, bool Largest>
[[gnu::noinline]] T extreme(const T* data, int64_t n) {
  constexpr int L = kLanes<T>;
  const auto better = [](auto a, auto b) { return Largest ? max(a, b) : min(a, b); };
  const Vec<T> first = splat(data[0]);
  Vec<T> best = first;
  Bits<Vec<T>> nan = {};
  int64_t i = 0;
  for (; i + 4 * L <= n; i += 4 * L) {
    const Vec<T> a = load(data + i), b = load(data + i + L), c = load(data + i + 2 * L), d = load(data + i + 3 * L);
    best = better(better(better(a, b), better(c, d)), best);
    nan |= (a != a) | (b != b) | (c != c) | (d != d);
  }
  for_each_vector<T>(n - i, [&](int64_t j, int64_t count) {
    const Vec<T> v = keep_first(load(data + i + j, count), count, first);
    best = better(v, best);
    nan |= v != v;
  });
  return any(nan) ? static_cast<T>(__builtin_nan("")) : fold(best, better);
}

// Finds the block that holds the extreme, then searches only that one.
template <class T, bool Largest>
int64_t extreme_index(const T* data, int64_t n) {
  constexpr int64_t kBlock = 1024;
  T best = data[0];
  int64_t i = 0;
  for (int64_t block = 0; block < n && best == best; block += kBlock) {
    const T value = extreme<T, Largest>(data + block, min(kBlock, n - block));
    if (!(Largest ? value <= best : value >= best)) best = value, i = block;
  }
  const auto matches = [best](auto x) { return (x == best) | (x != x); };
  while (i + kLanes<T> < n && !any(matches(load(data + i)))) i += kLanes<T>;
  while (i + 1 < n && !matches(data[i])) ++i;
  return i;
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class S>
template <Isa>
SumKernels<S> SumKernels<S>::build() {
  return {.sum = TT_ISA::sum<S>, .sum_each = TT_ISA::sum_each<S>, .add_rows = TT_ISA::add_rows<S>};
}

template <class T>
template <Isa isa>
RunKernels<T> RunKernels<T>::build() {
  return {SumKernels<T>::template build<isa>(), TT_ISA::extreme<T, true>, TT_ISA::extreme<T, false>,
          TT_ISA::extreme_index<T, true>, TT_ISA::extreme_index<T, false>};
}

TT_INSTANTIATE(SumKernels);
TT_INSTANTIATE_NARROW(SumKernels);
TT_INSTANTIATE(RunKernels);

}  // namespace tt
