// Dot products of one vector with many rows that are no longer than a register.
#pragma once

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {

// Lane i of the result is the sum of the lanes of vectors[i]. Each step adds neighbouring lanes of two vectors at once.
template <class V, int N>
TT_INLINE V sum_each(const V (&vectors)[N]) {
  if constexpr (N == 1) {
    return vectors[0];
  } else {
    V halved[N / 2];
    [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
      TT_UNROLLED for (int i = 0; i < N / 2; ++i) {
        const V a = vectors[2 * i], b = vectors[2 * i + 1];
        halved[i] = __builtin_shufflevector(a, b, (2 * I)...) + __builtin_shufflevector(a, b, (2 * I + 1)...);
      }
    }(std::make_integer_sequence<int, kLanes<Lane<V>>>{});
    return sum_each(halved);
  }
}

template <class T>
void short_dots(T* sums, const T* vector, const T* rows, int64_t row_stride, int64_t n, int64_t k) {
  const Vec<T> left = load(vector, k);
  for_each_vector<T>(n, [&](int64_t j, int64_t count) {
    Vec<T> products[kLanes<T>];
    TT_UNROLLED for (int i = 0; i < kLanes<T>; ++i) {
      products[i] = i < count ? fma(left, load(rows + (j + i) * row_stride, k), Vec<T>{}) : Vec<T>{};
    }
    store(sums + j, sum_each(products), count);
  });
}

}  // namespace tt::TT_ISA
