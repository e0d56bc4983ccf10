// Eigenvalues of symmetric tridiagonal matrices, and singular values of upper bidiagonal ones, by divide and conquer.
#pragma once

#include <cstdint>

namespace tt {

// The values are computed in double and left on the diagonal, in no order. They are the same with or without vectors.
// R is float or double.
template <class R>
struct BandProblem {
  int64_t n;
  double *diagonal, *beside;
  bool is_symmetric;
  // Null, or n × n zeros with columns `height` apart, which get the vectors. A symmetric matrix has only `right`.
  R *left, *right;
  int64_t height;
};

// Gives false if an iteration has not converged. Uses the thread pool.
template <class R>
bool divide_and_conquer(const BandProblem<R>& problem);

}  // namespace tt
