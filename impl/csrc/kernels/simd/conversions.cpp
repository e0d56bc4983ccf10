#include "kernels/conversions.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

using Floats = Vec<float>;
using Words = Vec<uint32_t>;
using Halves = Vec<uint16_t, kLanes<float>>;

TT_INLINE Floats from_float16(Halves h) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, bit_cast<__m256i>(h));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(bit_cast<__m128i>(h));
#elif defined(__aarch64__)
  return vcvt_f32_f16(bit_cast<float16x4_t>(h));
#else
  const Words word = __builtin_convertvector(h, Words), shifted = (word & 0x7fff) << 13;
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

TT_INLINE Floats from_bfloat16(Halves h) { return bit_cast<Floats>(__builtin_convertvector(h, Words) << 16); }

TT_INLINE Halves to_bfloat16(Floats x) {
  const Words word = bit_cast<Words>(x);
  return __builtin_convertvector(x != x ? Words{} + 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16, Halves);
}

template <auto Convert, class To, class From>
void convert(To* to, const From* from, int64_t n) {
  for_each_vector<float>(n, [=](int64_t i, int64_t count) {
    Vec<From, kLanes<float>> source = {};
    __builtin_memcpy(&source, from + i, count * sizeof(From));
    const auto result = Convert(source);
    __builtin_memcpy(to + i, &result, count * sizeof(To));
  });
}

void fill(char* to, uint64_t pattern, int64_t bytes) {
  const Vec<uint64_t> stroke = Vec<uint64_t>{} + pattern;
  const int64_t last = bytes - sizeof stroke;
  for (int64_t at = 0; at < last; at += sizeof stroke) __builtin_memcpy(to + at, &stroke, sizeof stroke);
  __builtin_memcpy(to + last, &stroke, sizeof stroke);
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::ConversionKernels tt::ConversionKernels::build<tt::TT_ISA::kIsa>() {
  using namespace TT_ISA;
  return {.float16_to_float = convert<from_float16>,
          .float_to_float16 = convert<to_float16>,
          .bfloat16_to_float = convert<from_bfloat16>,
          .float_to_bfloat16 = convert<to_bfloat16>,
          .fill = TT_ISA::fill};
}
