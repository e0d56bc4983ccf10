#include "kernels/qr_iteration.h"

#include <algorithm>
#include <numeric>

namespace tt {
namespace {

constexpr double kEpsilon = 0x1p-53;

// Part of a matrix, whose place i has column order[i] of the bases.
struct Band {
  double *d, *e;
  int64_t* order;
  SmallBasis *left, *right;
};

// One implicit step with Wilkinson's shift, from place `low` down to `high`.
void sweep_tridiagonal(const Band& band, int64_t low, int64_t high) {
  double *const d = band.d, *const e = band.e;
  const double middle = (d[high - 1] - d[high]) / 2, last = e[high - 1];
  const double tangent = last / (middle + Rotation(middle, last).length);
  if (high - low == 1) {
    d[low] += tangent * last, d[high] -= tangent * last, e[low] = 0;
    return band.right->rotate(Rotation(1, tangent), band.order[low], band.order[high]);
  }
  double head = d[low] - (d[high] - tangent * last), bulge = e[low];
  for (int64_t k = low; k < high; ++k) {
    const Rotation turn(head, bulge);
    if (k > low) e[k - 1] = turn.length;
    const double moved = (d[k + 1] - d[k]) * turn.sine + 2 * turn.cosine * e[k];
    d[k] += turn.sine * moved, d[k + 1] -= turn.sine * moved;
    head = e[k] = turn.cosine * moved - e[k];
    if (k + 1 < high) bulge = turn.sine * e[k + 1], e[k + 1] *= turn.cosine;
    band.right->rotate(turn, band.order[k], band.order[k + 1]);
  }
}

// A step that subtracts nothing, and so keeps the digits of tiny values, and moves a zero to the end (Demmel and Kahan,
// "Accurate singular values of bidiagonal matrices", 1990).
void sweep_unshifted(const Band& band, int64_t low, int64_t high) {
  double *const d = band.d, *const e = band.e;
  Rotation columns(1, 0), rows(1, 0);
  for (int64_t k = low; k < high; ++k) {
    columns = Rotation(d[k] * columns.cosine, e[k]);
    if (k > low) e[k - 1] = rows.sine * columns.length;
    rows = Rotation(rows.cosine * columns.length, d[k + 1] * columns.sine);
    d[k] = rows.length;
    band.right->rotate(columns, band.order[k], band.order[k + 1]);
    band.left->rotate(rows, band.order[k], band.order[k + 1]);
  }
  const double last = d[high] * columns.cosine;
  d[high] = last * rows.cosine, e[high - 1] = last * rows.sine;
}

// Golub and Kahan's step, shifted by the smaller singular value of the last two rows.
void sweep_bidiagonal(const Band& band, int64_t low, int64_t high) {
  double *const d = band.d, *const e = band.e;
  double smallest = std::abs(d[high]), largest = smallest;
  for (int64_t k = low; k < high; ++k)
    smallest = std::min(smallest, std::abs(d[k])), largest = std::max({largest, std::abs(d[k]), std::abs(e[k])});
  if (smallest <= 1e-5 * largest) return sweep_unshifted(band, low, high);
  const double a = std::abs(d[high - 1]), b = std::abs(d[high]);
  const double shift = a * (2 * b / (Rotation(a + b, e[high - 1]).length + Rotation(a - b, e[high - 1]).length));
  double head = (d[low] - shift) * ((d[low] + shift) / d[low]), bulge = e[low];
  for (int64_t k = low; k < high; ++k) {
    const Rotation columns(head, bulge);
    if (k > low) e[k - 1] = columns.length;
    const Rotation rows(columns.cosine * d[k] + columns.sine * e[k], columns.sine * d[k + 1]);
    const double above = columns.cosine * e[k] - columns.sine * d[k], below = columns.cosine * d[k + 1];
    d[k] = rows.length, d[k + 1] = rows.cosine * below - rows.sine * above;
    head = e[k] = rows.cosine * above + rows.sine * below;
    if (k + 1 < high) bulge = rows.sine * e[k + 1], e[k + 1] *= rows.cosine;
    band.right->rotate(columns, band.order[k], band.order[k + 1]);
    band.left->rotate(rows, band.order[k], band.order[k + 1]);
  }
}

template <bool kSymmetric>
bool iterate(const Band& band, int64_t n, bool is_pair);

// The last two places of a part. Their vectors get LAPACK's signs.
template <bool kSymmetric>
bool finish_pair(const Band& band) {
  const int first = band.order[0] > band.order[1], second = !first;
  const double a = band.d[first], b = band.e[0], c = band.d[second];
  const bool converged = iterate<kSymmetric>(band, 2, true), is_flipped = a == c && b > 0;
  if (kSymmetric) {
    if (!is_flipped) band.right->negate(band.order[first]);
    if (((a + c < 0) == (a < c)) != is_flipped) band.right->negate(band.order[second]);
  } else if (std::abs(c) > std::abs(a)) {
    band.left->negate(band.order[first]), band.right->negate(band.order[first]);
  }
  return converged;
}

// An element beside the diagonal is dropped once it is small against its neighbours. If that takes long, it need only
// be small against the whole matrix.
template <bool kSymmetric>
bool converge(const Band& band, int64_t n, bool is_pair) {
  double *const d = band.d, *const e = band.e;
  for (int64_t high = n - 1, sweeps = 0; high > 0;) {
    const double floor = sweeps < 30 * n ? 0x1p-500 : 16 * kEpsilon;
    const auto splits = [&](int64_t k) {
      if (kSymmetric) return e[k] * e[k] <= kEpsilon * kEpsilon * std::abs(d[k] * d[k + 1]) + floor * floor;
      return std::abs(e[k]) <= 4 * kEpsilon * std::min(std::abs(d[k]), std::abs(d[k + 1])) + floor;
    };
    int64_t low = high;
    while (low > 0 && !splits(low - 1)) --low;
    if (low > 0) e[low - 1] = 0;
    if (low == high) {
      --high;
    } else if (low + 1 == high && !is_pair) {
      if (!finish_pair<kSymmetric>({d + low, e + low, band.order + low, band.left, band.right})) return false;
      high -= 2;
    } else if (++sweeps > 90 * n) {
      return false;
    } else {
      kSymmetric ? sweep_tridiagonal(band, low, high) : sweep_bidiagonal(band, low, high);
    }
  }
  return true;
}

// The sweeps should run from the large end to the small one, so the matrix may be reversed, which transposes it.
template <bool kSymmetric>
bool iterate(const Band& band, int64_t n, bool is_pair) {
  if (std::abs(band.d[0]) >= std::abs(band.d[n - 1])) return converge<kSymmetric>(band, n, is_pair);
  const auto reverse = [&] { std::reverse(band.d, band.d + n), std::reverse(band.order, band.order + n); };
  reverse(), std::reverse(band.e, band.e + n - 1);
  const bool converged = converge<kSymmetric>({band.d, band.e, band.order, band.right, band.left}, n, is_pair);
  reverse();
  return converged;
}

template <bool kSymmetric>
bool iterate_whole(int64_t n, double* d, double* e, SmallBasis& left, SmallBasis& right) {
  int64_t order[kLargestIterated];
  std::iota(order, order + n, 0);
  return iterate<kSymmetric>({d, e, order, &left, &right}, n, false);
}

}  // namespace

bool iterate_tridiagonal(int64_t n, double* diagonal, double* beside, SmallBasis& vectors) {
  return iterate_whole<true>(n, diagonal, beside, vectors, vectors);
}

bool iterate_bidiagonal(int64_t n, bool is_wide, double* diagonal, double* beside, SmallBasis& left,
                        SmallBasis& right) {
  double bulge = is_wide ? beside[n - 1] : 0;
  for (int64_t k = n - 1; k >= 0 && bulge != 0; --k) {
    const Rotation turn(diagonal[k], bulge);
    diagonal[k] = turn.length;
    right.rotate(turn, k, n);
    if (k > 0) bulge = -turn.sine * beside[k - 1], beside[k - 1] *= turn.cosine;
  }
  const bool converged = iterate_whole<false>(n, diagonal, beside, left, right);
  for (int64_t k = 0; k < n; ++k) {
    if (diagonal[k] < 0) right.negate(k);
    diagonal[k] = std::abs(diagonal[k]);
  }
  return converged;
}

}  // namespace tt
