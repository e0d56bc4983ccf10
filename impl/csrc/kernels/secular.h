// The secular equation 1 + Σᵢ zᵢ² / (pᵢ − λ) = 0, whose roots are the eigenvalues of diag(p) + zzᵀ. On the calling
// thread.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// The poles rise strictly, and no z is zero. A pole is values[i], or for singular values its square, and
// pᵢ − pⱼ = (values[i] − values[j]) × (halves[i] + halves[j]) holds either way, without cancellation.
// Root j lies between poles j and j + 1. It is kept as an offset from the nearer one, its origin, for the same reason.
// Each array has room for `count` rounded up to a whole vector.
struct Secular {
  int64_t count;
  const double *values, *halves;
  double* z;
  double *origin_values, *origin_halves, *offsets;
};

// Each call handles the `lanes` roots or poles from `first` on.
struct SecularKernels {
  int64_t lanes;

  // Gives false if a root has not converged.
  bool (*find_roots)(const Secular& equation, int64_t first);
  // Replaces z by the one for which the computed roots are exact. That makes the vectors orthogonal (Gu and Eisenstat,
  // "A divide-and-conquer algorithm for the symmetric tridiagonal eigenproblem", 1995).
  void (*fit_weights)(const Secular& equation, int64_t first);
  // Element i of a root's unit eigenvector goes to vectors[i × lanes + lane]. If `left` is not null, that gets the left
  // singular vectors of the matrix with z in its first row and the values on the rest of its diagonal.
  void (*make_vectors)(const Secular& equation, int64_t first, double* vectors, double* left);
  // products[lane] = the dot product of `row` with that lane's vector.
  void (*multiply)(double* products, const double* row, const double* vectors, int64_t count);

  template <Isa>
  static SecularKernels build();
};

}  // namespace tt
