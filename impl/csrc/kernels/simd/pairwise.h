// Pairwise summation of any function of a run's vectors.
#pragma once

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {

// Lane by lane, the sum of term(offset, count) over the vectors of [begin, end). Lanes past `count` are ignored.
template <class T, class F>
Vec<T> pairwise_lanes(int64_t begin, int64_t end, const F& shared_term) {
  constexpr int L = kLanes<T>, kLeaf = 64 * L;
  if (end - begin > kLeaf) {
    const int64_t middle = begin + ((end - begin) / 2 + kLeaf - 1) / kLeaf * kLeaf;
    const Vec<T> first = pairwise_lanes<T>(begin, middle, shared_term);
    return first + pairwise_lanes<T>(middle, end, shared_term);
  }
  // A local copy, which the term's own stores cannot alias.
  const F term = shared_term;
  Vec<T> sums[4] = {};
  int64_t i = begin;
  for (; i + 4 * L <= end; i += 4 * L) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) sums[v] += term(i + v * L, L);
  }
#pragma GCC unroll 1
  for (; i < end; i += L) {
    const int64_t count = min<int64_t>(end - i, L);
    sums[0] += keep_first(term(i, count), count);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T, class F>
TT_INLINE T pairwise_sum(int64_t n, const F& term) {
  return sum_lanes(pairwise_lanes<T>(0, n, term));
}

}  // namespace tt::TT_ISA
