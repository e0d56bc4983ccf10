// Gaussian elimination and its kin. Each halves its matrix recursively, so most of the work is a matrix product.
// T is float, double or their std::complex.
#pragma once

#include "kernels/gemm.h"

namespace tt {

template <class T>
struct Elimination {
  // Overwrites the n × columns matrix b with a⁻¹ b. Only one triangle of a is read, and with `unit` not its diagonal.
  static void substitute(int64_t n, int64_t columns, Matrix<const T> a, Matrix<T> b, bool upper, bool unit);

  // Overwrites the m × n matrix with L and U. Row i was swapped with row pivots[i], which counts from 1.
  // Gives the place of the first zero on U's diagonal, counted from 1, or 0 if there is none.
  static int32_t lu(int64_t m, int64_t n, Matrix<T> a, int32_t* pivots);

  // Overwrites the upper triangle with U, where UᴴU = a, and uses the lower one as scratch.
  // Gives the order of the first leading minor that is not positive definite, or 0 if there is none.
  static int32_t cholesky(int64_t n, Matrix<T> a);
};

}  // namespace tt
