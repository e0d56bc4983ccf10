// Complex numbers as a vector of real parts and one of imaginary parts.
#pragma once

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {

template <class T>
struct Parts {
  Vec<T> re, im;
};

template <class T>
TT_INLINE Parts<T> operator+(Parts<T> a, Parts<T> b) {
  return {a.re + b.re, a.im + b.im};
}

template <class T>
TT_INLINE Parts<T> operator-(Parts<T> a, Parts<T> b) {
  return {a.re - b.re, a.im - b.im};
}

template <class T>
TT_INLINE Parts<T> operator*(Parts<T> a, Parts<T> b) {
  return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

template <class T>
TT_INLINE Parts<T> operator*(Parts<T> a, T factor) {
  return {a.re * factor, a.im * factor};
}

template <class T>
TT_INLINE Parts<T> conjugated(Parts<T> a) {
  return {a.re, -a.im};
}

template <class T>
TT_INLINE Parts<T> times_minus_i(Parts<T> a) {
  return {a.im, -a.re};
}

// One number, stored as a pair, in every lane.
template <class T>
TT_INLINE Parts<T> splat_pair(const T* pair) {
  return {splat(pair[0]), splat(pair[1])};
}

// `count` numbers that are stored as pairs, and zeros after them.
template <class T>
TT_INLINE Parts<T> load_parts(const T* from, int64_t count = kLanes<T>) {
  constexpr int64_t L = kLanes<T>;
  const Vec<T> low = load(from, min(2 * count, L)), high = 2 * count > L ? load(from + L, 2 * count - L) : Vec<T>{};
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    return Parts<T>{__builtin_shufflevector(low, high, (2 * I)...), __builtin_shufflevector(low, high, (2 * I + 1)...)};
  }(std::make_integer_sequence<int, L>{});
}

template <class T>
TT_INLINE void store_parts(T* to, Parts<T> z, int64_t count = kLanes<T>) {
  constexpr int64_t L = kLanes<T>;
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    store(to, __builtin_shufflevector(z.re, z.im, (I / 2 + I % 2 * L)...), min(2 * count, L));
    if (2 * count > L) store(to + L, __builtin_shufflevector(z.re, z.im, ((L + I) / 2 + I % 2 * L)...), 2 * count - L);
  }(std::make_integer_sequence<int, L>{});
}

}  // namespace tt::TT_ISA
