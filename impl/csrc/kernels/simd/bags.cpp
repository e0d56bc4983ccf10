#include "kernels/bags.h"

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {
namespace {

// Rows lie anywhere, so each is asked for this many entries before its turn.
constexpr int64_t kEntriesAhead = 16;

// A strip of the table's columns that fits in registers: N vectors, of which the last has `last` lanes.
template <class S, int N>
struct Strip {
  using V = Vec<Wide<S>>;
  static constexpr int64_t L = kLanes<Wide<S>>;

  TT_INLINE int64_t lanes(int v) const { return v + 1 < N ? L : last; }
  TT_INLINE bool has_row(int64_t i) const { return uint64_t(bags.indices[i]) < uint64_t(bags.rows); }
  TT_INLINE V scale(int64_t i) const {
    if (!bags.scales) return constant<V>(1);
    if constexpr (sizeof(S) == 2) return splat(load_wide(bags.scales + i, 1)[0]);
    if constexpr (sizeof(S) > 2) return splat(bags.scales[i]);
  }
  TT_INLINE const S* row(int64_t i) const { return bags.table + bags.indices[i] * bags.row_stride + column; }
  TT_INLINE void prefetch(int64_t i) const {
    const char* const ahead = reinterpret_cast<const char*>(row(min(i + kEntriesAhead, bags.entries - 1)));
    TT_UNROLLED for (int64_t byte = 0; byte < N * L * int64_t{sizeof(S)}; byte += 64) __builtin_prefetch(ahead + byte);
  }

  const Bags<S> bags;
  const int64_t column, last;
};

// Calls body(strip, begin, end) for each strip of a few bags at a time, while it gives true.
template <class S, int kWidest, class Body>
bool for_each_strip(const Bags<S>& bags, int64_t begin, int64_t end, Body body) {
  constexpr int64_t L = kLanes<Wide<S>>;
  const int64_t block = bags.width > kWidest * L ? 16 : end - begin;
  for (int64_t bag = begin; bag < end; bag += block) {
    for (int64_t column = 0; column < bags.width; column += kWidest * L) {
      const int64_t width = min(kWidest * L, bags.width - column), whole = (width - 1) / L;
      const bool is_sound = [&]<int... N>(std::integer_sequence<int, N...>) {
        return ((whole == N && body(Strip<S, N + 1>{bags, column, width - N * L}, bag, min(bag + block, end))) || ...);
      }(std::make_integer_sequence<int, kWidest>{});
      if (!is_sound) return false;
    }
  }
  return true;
}

template <class S, int N>
[[gnu::noinline]] bool sum_strip(S* sums, const Strip<S, N> strip, int64_t begin, int64_t end) {
  using V = Vec<Wide<S>>;
  for (int64_t bag = begin; bag < end; ++bag) {
    V total[N] = {};
    for (int64_t i = strip.bags.bounds[bag], last = strip.bags.bounds[bag + 1]; i < last; ++i) {
      if (!strip.has_row(i)) return false;
      strip.prefetch(i);
      const S* const row = strip.row(i);
      const V scale = strip.scale(i);
      TT_UNROLLED for (int v = 0; v < N; ++v) {
        total[v] = fma(scale, load_wide(row + v * strip.L, strip.lanes(v)), total[v]);
      }
    }
    S* const to = sums + bag * strip.bags.width + strip.column;
    TT_UNROLLED for (int v = 0; v < N; ++v) store_narrow(to + v * strip.L, total[v], strip.lanes(v));
  }
  return true;
}

// A sparse matrix times a vector. The terms are made a window at a time, whatever their bags, so that a short bag costs
// one vector and no mispredicted branch.
template <class T>
bool sum_column(T* sums, const Bags<T> bags, int64_t begin, int64_t end) {
  constexpr int64_t kWindow = 1024;
  T terms[kWindow];
  int64_t window = 0, window_end = 0;
  for (int64_t bag = begin; bag < end; ++bag) {
    Vec<T> total = {};
    for (int64_t i = bags.bounds[bag], last = bags.bounds[bag + 1]; i < last; i += kLanes<T>) {
      const int64_t count = min<int64_t>(kLanes<T>, last - i);
      if (i + count > window_end) {
        window = i, window_end = min(i + kWindow, bags.bounds[end]);
#pragma GCC unroll 4
        for (int64_t entry = window; entry < window_end; ++entry) {
          if (uint64_t(bags.indices[entry]) >= uint64_t(bags.rows)) return false;
          terms[entry - window] = bags.scales[entry] * bags.table[bags.indices[entry]];
        }
      }
      total += load(terms + (i - window), count);
    }
    sums[bag] = sum_lanes(total);
  }
  return true;
}

template <class S>
bool sum(S* sums, const Bags<S>& bags, int64_t begin, int64_t end) {
  if constexpr (sizeof(S) > 2) {
    if (bags.width == 1 && bags.row_stride == 1 && bags.scales) return sum_column(sums, bags, begin, end);
  }
  return for_each_strip<S, 8>(
      bags, begin, end, [=](auto strip, int64_t first, int64_t last) { return sum_strip(sums, strip, first, last); });
}

template <class S, int N>
[[gnu::noinline]] bool extremes_of_strip(S* extremes, int64_t* winners, const Strip<S, N> strip, int64_t begin,
                                         int64_t end, Extreme extreme) {
  using V = Vec<Wide<S>>;
  // The smallest is the largest of the negatives.
  const Wide<S> sign = extreme == Extreme::smallest ? -1 : 1;
  const bool nan_wins = extreme != Extreme::largest_number;
  for (int64_t bag = begin; bag < end; ++bag) {
    const int64_t first = strip.bags.bounds[bag], last = strip.bags.bounds[bag + 1];
    V best[N] = {};
    Bits<V> places[N] = {};
    for (int64_t i = first; i < last; ++i) {
      if (!strip.has_row(i)) return false;
      strip.prefetch(i);
      const S* const row = strip.row(i);
      const V scale = strip.scale(i) * sign;
      const Bits<V> place = Bits<V>{} + static_cast<Lane<Bits<V>>>(i - first);
      TT_UNROLLED for (int v = 0; v < N; ++v) {
        const V term = scale * load_wide(row + v * strip.L, strip.lanes(v));
        if (i == first) {
          best[v] = term;
        } else if (nan_wins) {
          places[v] = best[v] == best[v] ? term <= best[v] ? places[v] : place : places[v];
          best[v] = term == term ? max(term, best[v]) : term;
        } else {
          places[v] = term > best[v] ? place : places[v], best[v] = max(term, best[v]);
        }
      }
    }
    const int64_t at = bag * strip.bags.width + strip.column;
    TT_UNROLLED for (int v = 0; v < N; ++v) {
      store_narrow(extremes + at + v * strip.L, first < last ? best[v] * sign : V{}, strip.lanes(v));
      const Bits<V> found = places[v];
      for (int64_t j = 0; winners && j < strip.lanes(v); ++j)
        winners[at + v * strip.L + j] = first < last ? first + found[j] : -1;
    }
  }
  return true;
}

template <class S>
bool extremes(S* best, int64_t* winners, const Bags<S>& bags, int64_t begin, int64_t end, Extreme extreme) {
  return for_each_strip<S, 4>(bags, begin, end, [=](auto strip, int64_t first, int64_t last) {
    return extremes_of_strip(best, winners, strip, first, last, extreme);
  });
}

template <class S>
void dot_rows(S* dots, const S* left, const int64_t* left_rows, const S* right, const int64_t* right_rows,
              int64_t count, int64_t width) {
  for (int64_t i = 0; i < count; ++i) {
    const S *const a = left + left_rows[i] * width, *const b = right + right_rows[i] * width;
    const S* const ahead = right + right_rows[min(i + kEntriesAhead / 2, count - 1)] * width;
    Vec<Wide<S>> total = {};
    for_each_vector<Wide<S>>(width, [&](int64_t j, int64_t lanes) {
      __builtin_prefetch(ahead + j);
      total = fma(load_wide(a + j, lanes), load_wide(b + j, lanes), total);
    });
    store_narrow(dots + i, splat(sum_lanes(total)), 1);
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class S>
template <Isa>
BagKernels<S> BagKernels<S>::build() {
  return {.sum = TT_ISA::sum<S>, .extremes = TT_ISA::extremes<S>, .dot_rows = TT_ISA::dot_rows<S>};
}

TT_INSTANTIATE(BagKernels);
TT_INSTANTIATE_NARROW(BagKernels);

}  // namespace tt
