// The QR, Hermitian eigenvalue and singular value decompositions of one matrix, which may not be empty. T is float,
// double or their std::complex. Results are contiguous and column-major. These use the thread pool.
#pragma once

#include "base/dtype.h"
#include "kernels/gemm.h"

namespace tt {

// Unless a matrix is `solved`, its results are NaN. In step with torchtwin/_ops/linalg/spectra.py.
enum class Outcome : int32_t { solved, has_infinity, has_nan, not_converged };

template <class T>
struct Decompositions {
  // Q is m × q_columns, which may be 0. R is r_rows × n.
  static void qr(int64_t m, int64_t n, Matrix<const T> a, T* q, int64_t q_columns, T* r, int64_t r_rows);
  // R with the reflectors' vectors below its diagonal, and their scales.
  static void packed_qr(int64_t m, int64_t n, Matrix<const T> a, T* packed, T* taus);

  // The values rise. `vectors` may be null.
  static Outcome eigh(int64_t n, Matrix<const T> a, bool reads_upper, Real<T>* values, T* vectors);

  // The values fall. `u` and `vh` may both be null. With `full`, both are square.
  static Outcome svd(int64_t m, int64_t n, Matrix<const T> a, bool full, T* u, Real<T>* values, T* vh);
};

}  // namespace tt
