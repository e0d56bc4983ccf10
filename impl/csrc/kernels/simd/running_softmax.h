// One step of attention's softmax, over a block of scores that has a query in each column.
#pragma once

#include "kernels/attention.h"
#include "kernels/simd/elementary.h"

namespace tt::TT_ISA {

// eˣ for a score less its peak. The error grows with −x, but stays below what rounding the score has done already.
template <bool kForBFloat16, class V>
TT_INLINE V exp_of_score(V x) {
#if defined(__AVX512F__)
  if constexpr (kSingle<V>) {
    const V exponent = x * constant<V>(1.4426950408889634);
    const V f = _mm512_maskz_reduce_ps(0xffff, exponent, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    // 2ᶠ for 0 ≤ f ≤ 1
    const V power = kForBFloat16 ? polynomial(f, 1, 0.69304484f, 0.24128021f, 0.05224246f, 0.013426692f)
                                 : polynomial(f, 1, 0.6931513f, 0.24016444f, 0.055799916f, 0.009017028f, 0.001867131f);
    // Underflow is slow in hardware, and masked scores are full of it, so those lanes take no part.
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(exponent, constant<V>(-151), _CMP_NLT_UQ), power, exponent);
  }
#endif
  return exp(x);
}

// See AttentionKernels::advance. keep(key, column, powers, next) takes the exponentials of an even key and of the one
// after it, which are zeros if there is none.
template <bool kForBFloat16, class T, class Keep>
TT_INLINE void advance_softmax(const T* scores, int64_t keys, int64_t queries, T* peaks, T* sums, T* output,
                               int64_t size, Keep keep) {
  using V = Vec<T>;
  constexpr int64_t kStride = kAttentionColumns;
  for (int64_t j = 0; j < queries; j += kLanes<T>) {
    const auto score = [column = scores + j](int64_t key) { return load(column + key * kStride); };
    const V previous = load(peaks + j);
    V peak = previous;
    int64_t i = 0;
    for (; i + 4 <= keys; i += 4) peak = max(max(max(score(i), score(i + 1)), max(score(i + 2), score(i + 3))), peak);
    for (; i < keys; ++i) peak = max(score(i), peak);
    // While every key so far is masked, subtracting the peak would give NaN.
    const V shift = peak == -kInfinity<T> ? V{} : peak;
    V sum = {};
    for (i = 0; i + 2 <= keys; i += 2) {
      const V powers = exp_of_score<kForBFloat16>(score(i) - shift),
              next = exp_of_score<kForBFloat16>(score(i + 1) - shift);
      keep(i, j, powers, next);
      sum += powers + next;
    }
    if (i < keys) {
      const V powers = exp_of_score<kForBFloat16>(score(i) - shift);
      keep(i, j, powers, V{});
      sum += powers;
    }
    const V decay = exp(previous - shift);
    store(peaks + j, peak);
    store(sums + j, fma(load(sums + j), decay, sum));
    for (i = 0; i < size; ++i) store(output + i * kStride + j, load(output + i * kStride + j) * decay);
  }
}

}  // namespace tt::TT_ISA
