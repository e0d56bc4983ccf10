// The matrix product.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/epilogue.h"

namespace tt {

class PackedWeight;

// Element (i, j) is data[i × row_stride + j × column_stride].
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride, column_stride;

  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  Matrix from(int64_t i, int64_t j) const {
    return {data + i * row_stride + j * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// c = alpha a b + beta c, where a is m × k and b is k × n. With beta = 0, c is not read. It must not overlap a or b.
template <class T>
struct Gemm {
  int64_t m, n, k;
  Matrix<const T> a, b;
  Matrix<T> c;
  std::conditional_t<sizeof(T) == 2, float, T> alpha = 1, beta = 0;
  // If given, n contiguous values that stand in for every row of c on the right-hand side.
  const T* bias = nullptr;
  // Needs c to have contiguous rows.
  Epilogue epilogue = {};
  // If given, where a packed copy of b is kept between calls.
  PackedWeight* packed_b = nullptr;
};

// T is float, double, their std::complex or int64_t; or Half or BFloat16, if c has contiguous rows. Uses the thread
// pool. The result does not depend on the number of threads.
template <class T>
void gemm(const Gemm<T>& product);

}  // namespace tt
