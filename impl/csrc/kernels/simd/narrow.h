// Loads and stores that widen float16 and bfloat16 to float in registers, and round them back to the nearest even.
// They pass float and double through, so that one loop serves all four types.
#pragma once

#include "base/half.h"
#include "kernels/simd/vector.h"

// Emits this instruction set's build() of a family of kernels, for the two 16-bit floats.
#define TT_INSTANTIATE_NARROW(Family)                       \
  template Family<Half> Family<Half>::build<Isa::TT_ISA>(); \
  template Family<BFloat16> Family<BFloat16>::build<Isa::TT_ISA>()

namespace tt::TT_ISA {

// The type that elements stored as S are computed in.
template <class S>
using Wide = std::conditional_t<sizeof(S) == 2, float, S>;

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Halves = Vec<uint16_t, kLanes<float>>;

TT_INLINE Words zero_extended(Halves h) {
#if defined(__AVX512F__)
  return bit_cast<Words>(_mm512_maskz_cvtepu16_epi32(0xffff, bit_cast<__m256i>(h)));
#elif defined(__AVX2__)
  return bit_cast<Words>(_mm256_cvtepu16_epi32(bit_cast<__m128i>(h)));
#else
  return __builtin_convertvector(h, Words);
#endif
}

TT_INLINE Floats from_float16(Halves h) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, bit_cast<__m256i>(h));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(bit_cast<__m128i>(h));
#elif defined(__aarch64__)
  return vcvt_f32_f16(bit_cast<float16x4_t>(h));
#else
  const Words word = zero_extended(h), shifted = (word & 0x7fff) << 13;
  // The product corrects the exponent's bias, and normalises subnormals.
  const Words finite = bit_cast<Words>(bit_cast<Floats>(shifted) * 0x1p112f);
  return bit_cast<Floats>(((word & 0x7c00) == 0x7c00 ? shifted | 0x7f800000 : finite) | (word & 0x8000) << 16);
#endif
}

TT_INLINE Halves to_float16(Floats x) {
#if defined(__AVX512F__)
  return bit_cast<Halves>(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  return bit_cast<Halves>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  return bit_cast<Halves>(vcvt_f16_f32(x));
#else
  const Floats a = min(splat(65536.0f), abs(x));
  const Words word = bit_cast<Words>(a);
  const Words normal = (word - (112u << 23) + 0xfff + (word >> 13 & 1)) >> 13;
  // The last place of 0.5 is worth as much as that of a float16 subnormal.
  const Words subnormal = bit_cast<Words>(a + 0.5f) - bit_cast<uint32_t>(0.5f);
  const Words magnitude = a != a ? Words{} + 0x7e00 : a < 0x1p-14f ? subnormal : normal;
  return __builtin_convertvector(magnitude | bit_cast<Words>(sign_bit(x)) >> 16, Halves);
#endif
}

TT_INLINE Floats from_bfloat16(Halves h) { return bit_cast<Floats>(zero_extended(h) << 16); }

// Words whose upper halves are x rounded to bfloat16. The CPU's own conversion would flush subnormals to zero.
TT_INLINE Words rounded_to_bfloat16(Floats x) {
  const Words word = bit_cast<Words>(x), nan = Words{} + 0x7fc00000;
#if defined(__AVX512F__)
  const __m512i w = bit_cast<__m512i>(x);
  const __m512i half = _mm512_mask_blend_epi32(_mm512_test_epi32_mask(w, _mm512_set1_epi32(0x10000)),
                                               _mm512_set1_epi32(0x7fff), _mm512_set1_epi32(0x8000));
  return bit_cast<Words>(_mm512_mask_add_epi32(bit_cast<__m512i>(nan), _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q),
                                               bit_cast<__m512i>(word), half));
#else
  return x != x ? nan : word + 0x7fff + (word >> 16 & 1);
#endif
}

TT_INLINE Halves to_bfloat16(Floats x) {
#if defined(__AVX512F__)
  const auto halves = bit_cast<Vec<uint16_t>>(rounded_to_bfloat16(x));
  const Words upper_halves = bit_cast<Words>(lane_numbers<Floats>()) * 0x40004 + 0x30001;
  const auto picked = __builtin_bit_cast(
      Vec<uint64_t>, _mm512_maskz_permutexvar_epi16(~0u, bit_cast<__m512i>(upper_halves), bit_cast<__m512i>(halves)));
  return bit_cast<Halves>(__builtin_shufflevector(picked, picked, 0, 1, 2, 3));
#elif defined(__AVX2__)
  const __m256i low = bit_cast<__m256i>(rounded_to_bfloat16(x) >> 16);
  return bit_cast<Halves>(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#else
  return __builtin_convertvector(rounded_to_bfloat16(x) >> 16, Halves);
#endif
}

// `count` 16-bit elements, and zeros after them.
TT_INLINE Halves load_halves(const void* from, int64_t count) {
  using Unaligned = VectorOf<uint16_t, kLanes<float>>::Unaligned;
#if defined(__AVX512F__)
  if (__builtin_constant_p(count) && count == kLanes<float>) return *static_cast<const Unaligned*>(from);
  return bit_cast<Halves>(_mm256_maskz_loadu_epi16((1u << count) - 1, from));
#else
  if (count == kLanes<float>) return *static_cast<const Unaligned*>(from);
  Halves h = {};
  __builtin_memcpy(&h, from, 2 * count);
  return h;
#endif
}

TT_INLINE void store_halves(void* to, Halves h, int64_t count) {
  using Unaligned = VectorOf<uint16_t, kLanes<float>>::Unaligned;
#if defined(__AVX512F__)
  if (__builtin_constant_p(count) && count == kLanes<float>) return void(*static_cast<Unaligned*>(to) = h);
  _mm256_mask_storeu_epi16(to, (1u << count) - 1, bit_cast<__m256i>(h));
#else
  if (count == kLanes<float>) return void(*static_cast<Unaligned*>(to) = h);
  __builtin_memcpy(to, &h, 2 * count);
#endif
}

template <class S>
TT_INLINE Vec<Wide<S>> load_wide(const S* from, int64_t count = kLanes<Wide<S>>) {
  if constexpr (std::is_same_v<S, Half>) {
    return from_float16(load_halves(from, count));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return from_bfloat16(load_halves(from, count));
  } else {
    return load(from, count);
  }
}

template <class S>
TT_INLINE void store_narrow(S* to, Vec<Wide<S>> v, int64_t count = kLanes<Wide<S>>) {
  if constexpr (std::is_same_v<S, Half>) {
    store_halves(to, to_float16(v), count);
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    store_halves(to, to_bfloat16(v), count);
  } else {
    store(to, v, count);
  }
}

#if defined(__AVX512F__)
// Up to two vectors' worth of bfloat16 as they lie, a pair in each lane.
TT_INLINE Floats load_pairs(const BFloat16* from, int64_t count) {
  if (__builtin_constant_p(count) && count == 2 * kLanes<float>) return load(reinterpret_cast<const float*>(from));
  return bit_cast<Floats>(_mm512_maskz_loadu_epi16((uint64_t{1} << count) - 1, from));
}
#endif

#if defined(__AVX512BF16__)
// `sums` plus the two products of each lane's pairs. Subnormal inputs and sums count as zero.
TT_INLINE Floats add_pair_products(Floats a, Floats b, Floats sums) {
  return _mm512_dpbf16_ps(sums, bit_cast<__m512bh>(a), bit_cast<__m512bh>(b));
}
#endif

}  // namespace tt::TT_ISA
