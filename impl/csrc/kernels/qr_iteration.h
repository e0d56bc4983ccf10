// The QR iteration, for small symmetric tridiagonal and upper bidiagonal matrices whose elements are at most about 1.
//
// The signs of the vectors are arbitrary. They are chosen as LAPACK chooses them where that is simple, since people
// compare small results by eye.
#pragma once

#include <cmath>
#include <cstdint>

namespace tt {

constexpr int64_t kLargestIterated = 25;

// Takes (a, b) to (length, 0). The length has the sign of a, so that a rotation with little to do is near the identity.
struct Rotation {
  Rotation(double a, double b) : length(std::copysign(std::sqrt(a * a + b * b), a)) {
    if (std::abs(length) > 0x1p-400) {
      cosine = a / length, sine = b / length;
    } else if (a != 0 || b != 0) {
      const Rotation larger(a * 0x1p700, b * 0x1p700);
      length = larger.length * 0x1p-700, cosine = larger.cosine, sine = larger.sine;
    }
  }

  template <class T>
  void apply(T* __restrict first, T* __restrict second, int64_t n) const {
    for (int64_t i = 0; i < n; ++i) {
      const double a = first[i], b = second[i];
      first[i] = cosine * a + sine * b, second[i] = cosine * b - sine * a;
    }
  }

  double length, cosine = 1, sine = 0;
};

// Columns that collect the rotations. They start as the identity, and with no rows they cost nothing.
struct SmallBasis {
  explicit SmallBasis(int64_t rows) : rows(rows) {
    for (int64_t j = 0; j < rows; ++j) {
      for (int64_t i = 0; i < rows + rows % 2; ++i) columns[j][i] = i == j;
    }
  }
  void rotate(const Rotation& rotation, int64_t i, int64_t j) {
    rotation.apply(columns[i], columns[j], rows + rows % 2);
  }
  void negate(int64_t j) {
    for (int64_t i = 0; i < rows; ++i) columns[j][i] = 0 - columns[j][i];
  }

  const int64_t rows;
  alignas(16) double columns[kLargestIterated + 1][kLargestIterated + 1];
};

// Both leave the values on the diagonal, in no order, and give false if they have not converged.
bool iterate_tridiagonal(int64_t n, double* diagonal, double* beside, SmallBasis& vectors);
// A matrix that `is_wide` has one more column. Its null vector ends as the last of `right`.
bool iterate_bidiagonal(int64_t n, bool is_wide, double* diagonal, double* beside, SmallBasis& left, SmallBasis& right);

}  // namespace tt
