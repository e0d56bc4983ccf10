// Householder's reductions of a matrix to a triangle, or to two or three diagonals. The reflectors are LAPACK's, so a
// QR factorization has the same signs. T is float, double or their std::complex. These use the thread pool.
#pragma once

#include <algorithm>

#include "base/allocator.h"
#include "base/dtype.h"
#include "kernels/gemm.h"
#include "kernels/rounding.h"

namespace tt {

// A column-major working matrix, which starts as zeros, with the padding that kernels/reflections.h asks for.
template <class T>
class Padded {
 public:
  Padded(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), height(round_up(rows, 64 / sizeof(T))), memory_(size()) {
    std::fill_n(data(), size(), T(0));
  }

  int64_t size() const { return height * round_up(columns, columns < rows ? 1 : 4); }
  T* data() const { return memory_.data(); }
  T* column(int64_t j) const { return data() + j * height; }
  Matrix<T> matrix() const { return {data(), 1, height}; }

  const int64_t rows, columns, height;

 private:
  Scratch<T> memory_;
};

// Each reduction leaves its reflectors' vectors in the columns of `a`, and their scales in `taus`.
template <class T>
struct Householder {
  // a = QR, where Q is the product of min(m, n) reflectors. Writes the upper triangle of R.
  static void triangulate(const Padded<T>& a, T* taus, Matrix<T> r);

  // a = QTQᴴ, for a Hermitian matrix with both triangles. Q has n − 1 reflectors, with a shift of 1.
  static void tridiagonalize(const Padded<T>& a, T* taus, double* diagonal, double* beside);

  // a = QBPᴴ for m ≥ n, where B is upper bidiagonal. Q has n reflectors, and P, in the square `right`, has n − 1 with a
  // shift of 1. Products of two elements must be far from overflow.
  static void bidiagonalize(const Padded<T>& a, T* taus, const Padded<T>& right, T* right_taus, double* diagonal,
                            double* beside);

  // Multiplies `target` from the left by the product of `count` reflectors, whose vector i begins in row i + shift.
  // Work is saved if the target is said to hold the first columns of the identity.
  static void multiply(const Padded<T>& target, const Padded<T>& vectors, const T* taus, int64_t count, int64_t shift,
                       bool is_identity = false);
};

}  // namespace tt
