// The tuned passes of Householder's reductions, on the calling thread.
//
// Matrices are column-major, and their columns are padded with zeros to whole cache lines, as are all vectors. A
// reflector is I − τvvᴴ, and v is stored whole, with its leading zeros and its 1. So no pass has a ragged edge.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// R is float or double. With kComplex, each number is a pair of them; counts and strides are in numbers.
template <class R, bool kComplex>
struct ReflectionKernels {
  // Vector i lies at vectors + i × height, and its first i + shift numbers are zero.
  struct Sequence {
    const R *vectors, *taus;
    int64_t shift, begin, end;
    bool adjoint;
  };
  // Multiplies columns from the left by the product of reflectors `begin` up to `end`, or by its adjoint.
  void (*reflect)(R* columns, int64_t count, int64_t height, const Sequence& reflectors);

  // Of a Hermitian matrix, the square blocks of a cache line along the diagonal are stored whole, and those below.
  // For its columns from `begin` up to `end`, both multiples of 4: subtracts v wᴴ + w vᴴ, and then adds their part of
  // the product with `next` to `product`.
  void (*update_hermitian)(R* matrix, int64_t height, int64_t begin, int64_t end, const R* v, const R* w, const R* next,
                           R* product);

  // One step towards a bidiagonal matrix, for the rows from `row` on. Column j loses u y[j] + x conj(v[j]), which is
  // what the last step left to do. Then y[j] becomes conj(τ) nextᴴ column, and r[j] the conjugate of what the reflector
  // leaves of its element in `row`. Past column row + 1, `product` gains r[j] times the column.
  struct Step {
    int64_t row;
    const R *u, *x, *v, *next, *tau;
    R *y, *r;
  };
  void (*update_general)(R* matrix, int64_t height, int64_t begin, int64_t end, const Step& step, R* product);

  template <Isa>
  static ReflectionKernels build();
};

}  // namespace tt
