// Rounding vectors to whole numbers, and computing on floats in double.
#pragma once

#include "kernels/simd/elementary.h"

namespace tt::TT_ISA {

// Ties go to the even neighbour.
template <class V>
TT_INLINE V round(V x) {
  const V all_whole = constant<V>(kSingle<V> ? 0x1p23 : 0x1p52), size = abs(x);
  return size < all_whole ? times_sign_of(size + all_whole - all_whole, x) : x;
}

template <class V>
TT_INLINE V floor(V x) {
  const V nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <class V>
TT_INLINE V trunc(V x) {
  return times_sign_of(floor(abs(x)), x);
}

// The formula of doubles, applied to each half of vectors of floats.
template <class Formula, class... V>
TT_INLINE Vec<float> in_double(Formula formula, V... x) {
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    const auto low = [](auto v) { return __builtin_convertvector(__builtin_shufflevector(v, v, I...), Vec<double>); };
    const auto high = [](auto v) {
      return __builtin_convertvector(__builtin_shufflevector(v, v, (I + kLanes<double>)...), Vec<double>);
    };
    const auto narrow = [](Vec<double> v) { return __builtin_convertvector(v, Vec<float, kLanes<double>>); };
    return __builtin_shufflevector(narrow(formula(low(x)...)), narrow(formula(high(x)...)), I...,
                                   (I + kLanes<double>)...);
  }(std::make_integer_sequence<int, kLanes<double>>{});
}

// Recomputes the marked lanes one by one, where a vector formula does not hold.
template <class V, class Scalar, class... Operands>
TT_INLINE V mend_lanes(V result, Bits<V> marked, Scalar formula, Operands... x) {
  if (any(marked)) [[unlikely]] {
#pragma GCC unroll 1
    for (int i = 0; i < kLanes<Lane<V>>; ++i) {
      if (marked[i]) result[i] = formula(x[i]...);
    }
  }
  return result;
}

}  // namespace tt::TT_ISA
