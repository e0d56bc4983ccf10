// Bytes in the 32-bit lanes of vectors.
#pragma once

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {

using Ints = Vec<int32_t>;
using Floats = Vec<float>;
constexpr int kWords = kLanes<int32_t>;

TT_INLINE Floats to_floats(Ints v) { return __builtin_convertvector(v, Floats); }

// One byte for each lane, extended by its sign if it has one.
template <class Byte>
TT_INLINE Ints load_widened(const Byte* from) {
  constexpr bool is_signed = std::is_signed_v<Byte>;
#if defined(__AVX512F__)
  // GCC 12 warns about its own header in the unmasked forms.
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  return bit_cast<Ints>(is_signed ? _mm512_maskz_cvtepi8_epi32(0xffff, bytes)
                                  : _mm512_maskz_cvtepu8_epi32(0xffff, bytes));
#elif defined(__AVX2__)
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  return bit_cast<Ints>(is_signed ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#else
  int32_t word;
  __builtin_memcpy(&word, from, 4);
  const auto bytes = bit_cast<Vec<int8_t> >(Ints{word});
  const auto twice =
      bit_cast<Vec<int16_t> >(__builtin_shufflevector(bytes, bytes, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7));
  const Ints spread = bit_cast<Ints>(__builtin_shufflevector(twice, twice, 0, 0, 1, 1, 2, 2, 3, 3));
  return is_signed ? spread >> 24 : spread & 255;
#endif
}

// The same for `count` bytes, which may be fewer than the lanes, or none. The other lanes are zero.
template <class Byte>
TT_INLINE Ints load_widened(const Byte* from, int64_t count) {
  if (count >= kWords) return load_widened(from);
  Byte padded[kWords] = {};
  for (int64_t i = 0; i < count; ++i) padded[i] = from[i];
  return load_widened(padded);
}

// Four bytes for each lane, of which only `count` are read. The others are zero.
TT_INLINE Ints load_quads(const int8_t* from, int64_t count = kVectorBytes) {
  if (count >= kVectorBytes) return bit_cast<Ints>(load(from));
#if defined(__AVX512F__)
  return bit_cast<Ints>(_mm512_maskz_loadu_epi8((uint64_t{1} << max<int64_t>(count, 0)) - 1, from));
#else
  int8_t padded[kVectorBytes] = {};
  for (int64_t i = 0; i < count; ++i) padded[i] = from[i];
  return bit_cast<Ints>(load(padded));
#endif
}

}  // namespace tt::TT_ISA
