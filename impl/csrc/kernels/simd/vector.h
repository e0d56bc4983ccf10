// Vectors of the width that this build of kernels/simd targets, and the operations that their operators lack.
//
// Each file in this folder is compiled once per instruction set. The linker merges inline functions of the same name,
// and could hand an AVX-512 copy to a CPU without it, so everything here lives in a namespace named after the set, and
// these files call no inline function from outside it: nothing from <algorithm> or <cmath>, no container.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "kernels/isa.h"

#define TT_INLINE [[gnu::always_inline]] inline
#define TT_UNROLLED _Pragma("GCC unroll 16")

// Emits this instruction set's build() of a family of kernels, for float and double.
#define TT_INSTANTIATE(Family)                                \
  template Family<float> Family<float>::build<Isa::TT_ISA>(); \
  template Family<double> Family<double>::build<Isa::TT_ISA>()

namespace tt::TT_ISA {

constexpr Isa kIsa = Isa::TT_ISA;

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
  typedef T Unaligned __attribute__((vector_size(N * sizeof(T)), aligned(1), may_alias));
};

template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::Type;
template <class V>
using Lane = std::remove_cvref_t<decltype(V{}[0])>;
// Signed integers as wide as V's lanes: a comparison's result, or the lanes' bits.
template <class V>
using Bits = decltype(V{} < V{});
template <class V>
constexpr bool kSingle = sizeof(Lane<V>) == 4;

template <class T>
constexpr T kInfinity = __builtin_inf();

template <class To, class From>
TT_INLINE To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
TT_INLINE Bits<V> bits(V v) {
  return bit_cast<Bits<V>>(v);
}

template <class T>
TT_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// A number rounded to V's precision, in every lane.
template <class V>
TT_INLINE V constant(double value) {
  return splat(static_cast<Lane<V>>(value));
}

template <class V>
TT_INLINE Bits<V> lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return Bits<V>{I...};
  }(std::make_integer_sequence<int, kLanes<Lane<V>>>{});
}

// A mask of the first `count` lanes.
template <class V>
TT_INLINE Bits<V> first_lanes(int64_t count) {
  return lane_numbers<V>() < static_cast<Lane<Bits<V>>>(count);
}

template <class T>
TT_INLINE Vec<T> load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T, kLanes<T>>::Unaligned*>(from);
}

template <class T>
TT_INLINE void store(T* to, Vec<T> v) {
  *reinterpret_cast<typename VectorOf<T, kLanes<T>>::Unaligned*>(to) = v;
}

// Reads `count` elements, at most a vector's worth, and touches no memory past them. The other lanes are zero.
template <class T>
TT_INLINE Vec<T> load(const T* from, int64_t count) {
  if (__builtin_constant_p(count) && count == kLanes<T>) return load(from);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1u << count) - 1, from);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd((1u << count) - 1, from);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, bit_cast<__m256i>(first_lanes<Vec<T>>(count)));
  if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(from, bit_cast<__m256i>(first_lanes<Vec<T>>(count)));
#else
  if (count == kLanes<T>) return load(from);
  if constexpr (sizeof(T) == 4)
    return Vec<T>{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0};
  if constexpr (sizeof(T) == 8) return Vec<T>{count > 0 ? from[0] : 0};
#endif
}

template <class T>
TT_INLINE void store(T* to, Vec<T> v, int64_t count) {
  if (__builtin_constant_p(count) && count == kLanes<T>) return store(to, v);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1u << count) - 1, v);
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1u << count) - 1, v);
#else
  if (count == kLanes<T>) return store(to, v);
#if defined(__AVX2__)
  // In pieces, since a masked store takes some forty cycles on AMD CPUs.
  char* place = reinterpret_cast<char*>(to);
  const int64_t bytes = count * sizeof(T);
  __m128i rest = _mm256_castsi256_si128(bit_cast<__m256i>(v));
  if (bytes & 16)
    __builtin_memcpy(place, &rest, 16), place += 16, rest = _mm256_extracti128_si256(bit_cast<__m256i>(v), 1);
  if (bytes & 8) __builtin_memcpy(place, &rest, 8), place += 8, rest = _mm_srli_si128(rest, 8);
  if (bytes & 4) __builtin_memcpy(place, &rest, 4);
#else
  for (int i = 0; i < kLanes<T> - 1; ++i) {
    if (i < count) to[i] = v[i];
  }
#endif
#endif
}

// `v` in the first `count` lanes, and `rest` in the others.
template <class V>
TT_INLINE V keep_first(V v, int64_t count, V rest = V{}) {
  if (__builtin_constant_p(count) && count == kLanes<Lane<V>>) return v;
  return first_lanes<V>(count) ? v : rest;
}

// Calls body(offset, count) for each vector of a run of n elements. Only the last count can be short of kLanes<T>.
template <class T, class F>
[[gnu::flatten]] TT_INLINE void for_each_vector(int64_t n, F body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= n; i += kLanes<T>) body(i, kLanes<T>);
  if (i < n) body(i, n - i);
}

// a × b + c, rounded once where the CPU can.
template <class V>
TT_INLINE V fma(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (kSingle<V>) return _mm512_fmadd_ps(a, b, c);
  if constexpr (!kSingle<V>) return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (kSingle<V>) return _mm256_fmadd_ps(a, b, c);
  if constexpr (!kSingle<V>) return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (kSingle<V>) return vfmaq_f32(c, a, b);
  if constexpr (!kSingle<V>) return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

template <class V>
TT_INLINE V sqrt(V v) {
#if defined(__AVX512F__)
  // GCC 12 warns about its own header in the unmasked forms.
  if constexpr (kSingle<V>) return _mm512_maskz_sqrt_ps(0xffff, v);
  if constexpr (!kSingle<V>) return _mm512_maskz_sqrt_pd(0xff, v);
#elif defined(__AVX2__)
  if constexpr (kSingle<V>) return _mm256_sqrt_ps(v);
  if constexpr (!kSingle<V>) return _mm256_sqrt_pd(v);
#elif defined(__SSE2__)
  if constexpr (kSingle<V>) return _mm_sqrt_ps(v);
  if constexpr (!kSingle<V>) return _mm_sqrt_pd(v);
#else
  for (int i = 0; i < kLanes<Lane<V>>; ++i) v[i] = __builtin_sqrt(v[i]);
  return v;
#endif
}

// These two give `b` if either is NaN or they are equal, and serve scalars too.
template <class V>
TT_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
TT_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
TT_INLINE Bits<V> sign_bit(V v) {
  return bits(v) & bits(constant<V>(-0.0));
}

template <class V>
TT_INLINE V abs(V v) {
  return bit_cast<V>(bits(v) & ~bits(constant<V>(-0.0)));
}

// `v`, negated where `other` has its sign bit set.
template <class V>
TT_INLINE V times_sign_of(V v, V other) {
  return bit_cast<V>(bits(v) ^ sign_bit(other));
}

// Combines all lanes into one value, halving the vector each time.
template <class V, class F>
TT_INLINE Lane<V> fold(V v, F combine) {
  constexpr int half = sizeof(V) / sizeof(Lane<V>) / 2;
  if constexpr (half == 1) {
    return combine(v[0], v[1]);
  } else {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return fold(combine(__builtin_shufflevector(v, v, I...), __builtin_shufflevector(v, v, (I + half)...)), combine);
    }(std::make_integer_sequence<int, half>{});
  }
}

template <class V>
TT_INLINE Lane<V> sum_lanes(V v) {
  return fold(v, [](auto a, auto b) { return a + b; });
}

template <class V>
TT_INLINE Lane<V> max_lane(V v) {
  return fold(v, [](auto a, auto b) { return max(a, b); });
}

template <class Mask>
TT_INLINE bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(bit_cast<__m512i>(mask), bit_cast<__m512i>(mask));
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(bit_cast<__m256i>(mask));
#else
  const auto halves = bit_cast<Vec<int64_t>>(mask);
  return halves[0] | halves[1];
#endif
}

// Transposes the square whose rows are the given vectors, by exchanging ever smaller corner blocks.
template <class V, int L, int Block = L / 2>
TT_INLINE void transpose(V (&rows)[L]) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int i = 0; i < L; ++i) {
      if (i & Block) continue;
      const V upper = rows[i], lower = rows[i + Block];
      rows[i] = __builtin_shufflevector(upper, lower, (I & Block ? L + I - Block : I)...);
      rows[i + Block] = __builtin_shufflevector(upper, lower, (I & Block ? L + I : I + Block)...);
    }
  }(std::make_integer_sequence<int, L>{});
  if constexpr (Block > 1) transpose<V, L, Block / 2>(rows);
}

}  // namespace tt::TT_ISA
