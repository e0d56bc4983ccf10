// Pointwise work on a run of any float type. bfloat16 is read and written two vectors at a time, one of the elements at
// even places and one of those at odd places, so that no element leaves its lane.
#pragma once

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {

TT_INLINE Floats even_bfloat16(Floats pairs) { return bit_cast<Floats>(bit_cast<Words>(pairs) << 16); }
TT_INLINE Floats odd_bfloat16(Floats pairs) { return bit_cast<Floats>(bit_cast<Words>(pairs) & 0xffff0000); }

TT_INLINE Floats to_bfloat16_pairs(Floats even, Floats odd) {
#if defined(__AVX512F__)
  // Without NaNs, whose digits could carry into the sign, both halves of each word are rounded at once.
  if (!_mm512_cmp_ps_mask(even, odd, _CMP_UNORD_Q)) [[likely]] {
    const Words first = bit_cast<Words>(even), second = bit_cast<Words>(odd);
    const Words kept = first >> 16 | (second & 0xffff0000), dropped = (first & 0xffff) | second << 16;
    const auto rounds_up =
        _mm512_cmpgt_epu16_mask(bit_cast<__m512i>(dropped | (kept & 0x10001)), _mm512_set1_epi16(-0x8000));
    const auto halves = bit_cast<__m512i>(kept);
    return bit_cast<Floats>(_mm512_mask_add_epi16(halves, rounds_up, halves, _mm512_set1_epi16(1)));
  }
#endif
  return bit_cast<Floats>(rounded_to_bfloat16(even) >> 16 | (rounded_to_bfloat16(odd) & 0xffff0000));
}

// output[i] = formula(inputs[i]...) for i < n. `before(i)` is called ahead of each step.
template <class Formula, class Before, class To, class... From>
TT_INLINE void map_run(int64_t n, Formula formula, Before before, To* output, const From*... inputs) {
  int64_t done = 0;
  if constexpr (std::is_same_v<To, BFloat16> && (std::is_same_v<From, BFloat16> && ...)) {
    // Results are rounded a block at a time, since the CPU overlaps two short chains of steps better than a long one.
    constexpr int64_t L = kLanes<float>, kBlock = 32 * L;
    alignas(64) float results[kBlock];
    for (int64_t size; (size = min(kBlock, (n - done) & -(2 * L))); done += size) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < size; i += 2 * L) {
        before(done + i);
        const auto pairs = [at = done + i](const BFloat16* input) {
          return load(reinterpret_cast<const float*>(input + at));
        };
        store(results + i, formula(even_bfloat16(pairs(inputs))...));
        store(results + i + L, formula(odd_bfloat16(pairs(inputs))...));
      }
#pragma GCC unroll 1
      for (int64_t i = 0; i < size; i += 2 * L)
        store(reinterpret_cast<float*>(output + done + i), to_bfloat16_pairs(load(results + i), load(results + i + L)));
    }
  }
  for_each_vector<Wide<To>>(n - done, [&](int64_t i, int64_t count) {
    before(done + i);
    store_narrow(output + done + i, formula(load_wide(inputs + done + i, count)...), count);
  });
}

}  // namespace tt::TT_ISA
