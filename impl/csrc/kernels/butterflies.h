// The tuned steps of a Fourier transform, on the calling thread.
//
// Most work on a *group*: as many signals as a vector has lanes, one in each lane. A *point* of a group is a vector of
// real parts and then one of imaginary parts, and a *slot* is either of those vectors. Every lane does the same
// arithmetic, so no step shuffles, and the order that the points end in costs nothing: a table tells where each lies.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

constexpr int64_t kLargestRadix = 127, kWidestGroup = 16;

// One level of decimation in frequency: in each block of radix × span points, butterflies over points `span` apart.
// Complex numbers are pairs of T, here and below.
template <class T>
struct FourierPass {
  int64_t radix, span;
  const T* twiddles;  // radix − 1 for each of the `span` butterflies
  const T* roots;     // for an odd radix, its roots of unity
};

template <class T>
struct ButterflyKernels {
  int64_t lanes;

  // Fills `length` slots from `count` contiguous rows, or the rows from the slots that the table names.
  void (*read_rows)(T* group, const T* from, const int64_t* offsets, int64_t count, int64_t length);
  void (*write_rows)(T* to, const int64_t* offsets, int64_t count, int64_t length, const T* group, const int32_t* slots,
                     T scale);
  // The same for `count` signals that lie side by side, with their samples `step` apart, in the lanes from `lane` on.
  void (*read_columns)(T* group, int64_t lane, const T* from, int64_t step, int64_t count, int64_t length,
                       bool is_complex);
  void (*write_columns)(T* to, int64_t step, int64_t count, int64_t length, bool is_complex, const T* group,
                        int64_t lane, const int32_t* slots, T scale);

  void (*pass)(T* group, int64_t points, const FourierPass<T>& pass);
  // Point k of `to` becomes factors[k] times the point of `from` whose slots the table names.
  void (*multiply)(T* to, const T* from, const int32_t* slots, const T* factors, int64_t points);
  // Multiplies point k, in place, by factors[k] and by point k of `by_lane`, or by their conjugates.
  void (*twiddle)(T* group, const int32_t* slots, const T* factors, const T* by_lane, int64_t points, bool conjugate);

  // Real signals of odd length: makes n slots into n points, or completes a spectrum from its first half.
  void (*spread)(T* group, int64_t n);
  void (*mirror)(T* group, int64_t n);
  // Real signals of even length are transformed as `half` complex samples. This turns that transform into the real
  // signal's half + 1 bins, or those back. factors[k] = −i exp(−πik / half) / 2.
  void (*untangle)(T* group, const int32_t* slots, const T* factors, int64_t half, bool inverse);

  // These two work along one contiguous signal, and `to` may be `from`.
  // As `untangle`, for the bins from `begin` to `end` and their mirror images, within 1 to half / 2.
  void (*untangle_line)(T* to, const T* from, const T* factors, int64_t half, int64_t begin, int64_t end, bool inverse);
  // to[k] = scale × from[k] × factors[k], or with the factors' conjugates.
  void (*multiply_line)(T* to, const T* from, const T* factors, int64_t n, T scale, bool conjugate);

  template <Isa>
  static ButterflyKernels build();
};

}  // namespace tt
