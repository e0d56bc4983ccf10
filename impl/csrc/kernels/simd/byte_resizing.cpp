#include "kernels/byte_resizing.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

using Words = Vec<uint32_t>;
using Sums = Vec<int32_t>;
constexpr int64_t L = kLanes<uint32_t>;

TT_INLINE Words load_bytes(const uint8_t* from, int64_t count) {
  if (count == kVectorBytes) return bit_cast<Words>(load(from));
#if defined(__AVX512F__)
  return bit_cast<Words>(_mm512_maskz_loadu_epi8((uint64_t{1} << count) - 1, from));
#else
  Words words = {};
  __builtin_memcpy(&words, from, count);
  return words;
#endif
}

TT_INLINE void store_bytes(uint8_t* to, Words words, int64_t count) {
  if (count == kVectorBytes) return store(to, bit_cast<Vec<uint8_t>>(words));
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi8(to, (uint64_t{1} << count) - 1, bit_cast<__m512i>(words));
#else
  __builtin_memcpy(to, &words, count);
#endif
}

// Each lane of `pairs` has a byte in each half. Gives the sum of their products with the two weights.
TT_INLINE Sums weighed(Words pairs, uint32_t weights) {
#if defined(__AVX512F__)
  return bit_cast<Sums>(_mm512_madd_epi16(bit_cast<__m512i>(pairs), _mm512_set1_epi32(weights)));
#elif defined(__AVX2__)
  return bit_cast<Sums>(_mm256_madd_epi16(bit_cast<__m256i>(pairs), _mm256_set1_epi32(weights)));
#elif defined(__SSE2__)
  return bit_cast<Sums>(_mm_madd_epi16(bit_cast<__m128i>(pairs), _mm_set1_epi32(weights)));
#else
  return bit_cast<Sums>(pairs & 0xff) * int16_t(weights) + bit_cast<Sums>(pairs >> 16) * int16_t(weights >> 16);
#endif
}

// Calls use(b, pairs) for byte b of the words of both, from 0 to 3.
template <class Use>
TT_INLINE void pair_bytes(Words first, Words second, Use use) {
  const Words low = (first & 0xffff) | second << 16, high = first >> 16 | (second & 0xffff0000);
  use(0, low & 0xff00ff), use(1, low >> 8 & 0xff00ff), use(2, high & 0xff00ff), use(3, high >> 8 & 0xff00ff);
}

TT_INLINE Words as_byte(Sums sums, int bits) { return bit_cast<Words>(min(max(sums >> bits, Sums{}), Sums{} + 255)); }

// The rows are turned so that each has a lane, where every output is a plain sum of vectors.
[[gnu::flatten]] void along_rows(uint8_t* to, const uint8_t* from, int64_t rows, int64_t channels,
                                 const ByteTaps& given, uint32_t* pairs) {
  const ByteTaps taps = given;
  const int64_t read = taps.inputs * channels, written = taps.outputs * channels;
  // Vector p of `pairs` holds byte p of each row, and the same channel of the next pixel.
  for (int64_t p = 0; p < read; p += kVectorBytes) {
    const int64_t count = min<int64_t>(kVectorBytes, read - p), next = min<int64_t>(kVectorBytes, read - p - channels);
    Words own[L], following[L];
    TT_UNROLLED for (int i = 0; i < L; ++i) own[i] = load_bytes(from + min<int64_t>(i, rows - 1) * read + p, count);
    transpose(own);
    TT_UNROLLED for (int i = 0; i < L; ++i) {
      following[i] = load_bytes(from + min<int64_t>(i, rows - 1) * read + p + channels, max<int64_t>(next, 0));
    }
    transpose(following);
    for (int64_t i = 0; 4 * i < count; ++i)
      pair_bytes(own[i], following[i], [&](int b, Words both) { store(pairs + (p + 4 * i + b) * L, both); });
  }
  const Sums half = Sums{} + (1 << taps.bits >> 1);
  int64_t j = 0, channel = 0;
  const auto next_byte = [&] {
    if (j == taps.outputs) return Words{};
    Sums sums = half;
    const uint32_t* source = pairs + (taps.firsts[j] * channels + channel) * L;
    for (int64_t t = taps.starts[j]; t < taps.starts[j + 1]; ++t, source += 2 * channels * L)
      sums += weighed(load(source), taps.weights[t]);
    if (++channel == channels) channel = 0, ++j;
    return as_byte(sums, taps.bits);
  };
  for (int64_t p = 0; p < written; p += kVectorBytes) {
    Words square[L];
#pragma GCC unroll 1
    for (Words& words : square) {
      words = next_byte();
      TT_UNROLLED for (int b = 1; b < 4; ++b) words |= next_byte() << 8 * b;
    }
    transpose(square);
    TT_UNROLLED for (int i = 0; i < L; ++i) {
      if (i < rows) store_bytes(to + i * written + p, square[i], min<int64_t>(kVectorBytes, written - p));
    }
  }
}

[[gnu::flatten]] void across_rows(uint8_t* to, const uint8_t* from, int64_t width, const ByteTaps& taps, int64_t j) {
  const int64_t begin = taps.starts[j], end = taps.starts[j + 1], first = taps.firsts[j], last = taps.inputs - 1;
  const int bits = taps.bits;
  const Sums half = Sums{} + (1 << bits >> 1);
  for (int64_t p = 0; p < width; p += kVectorBytes) {
    const int64_t count = min<int64_t>(kVectorBytes, width - p);
    Sums sums[4] = {half, half, half, half};
    for (int64_t t = begin, row = first; t < end; ++t, row += 2) {
      pair_bytes(load_bytes(from + row * width + p, count), load_bytes(from + min(row + 1, last) * width + p, count),
                 [&](int b, Words both) { sums[b] += weighed(both, taps.weights[t]); });
    }
    Words words = {};
    TT_UNROLLED for (int b = 0; b < 4; ++b) words |= as_byte(sums[b], bits) << 8 * b;
    store_bytes(to + p, words, count);
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <>
ByteResizingKernels ByteResizingKernels::build<Isa::TT_ISA>() {
  return {.lanes = TT_ISA::L, .along_rows = TT_ISA::along_rows, .across_rows = TT_ISA::across_rows};
}

}  // namespace tt
