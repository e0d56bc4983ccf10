#include "kernels/elimination.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "base/parallel.h"

namespace tt {
namespace {

// Up to this order, plain loops are quicker than a split.
constexpr int64_t kSmall = 16;

template <class T>
Matrix<const T> read_only(Matrix<T> a) {
  return {a.data, a.row_stride, a.column_stride};
}

template <class T>
T conjugate(T value) {
  if constexpr (std::is_floating_point_v<T>)
    return value;
  else
    return std::conj(value);
}

// LAPACK's measure of a pivot.
template <class T>
auto magnitude(T value) {
  return std::abs(std::real(value)) + std::abs(std::imag(value));
}

template <class T>
void subtract_product(int64_t m, int64_t n, int64_t k, Matrix<const T> a, Matrix<T> b, Matrix<T> c) {
  gemm<T>({m, n, k, a, read_only(b), c, T(-1), T(1)});
}

// The right-hand sides pass through a tile, whose rows are contiguous whatever their layout.
template <class T>
void substitute_small(int64_t n, int64_t columns, Matrix<const T> a, Matrix<T> b, bool upper, bool unit) {
  constexpr int64_t kWidth = 32;
  parallel_for(columns, grain_for(n * n / 4), [&](int64_t begin, int64_t end) {
    alignas(64) char memory[sizeof(T[kSmall][kWidth])];
    const auto tile = reinterpret_cast<T(*)[kWidth]>(memory);
    for (int64_t start = begin; start < end; start += kWidth) {
      const int64_t width = std::min(kWidth, end - start);
      for (int64_t step = 0; step < n; ++step) {
        const int64_t i = upper ? n - 1 - step : step;
        T* __restrict const row = tile[step];
        for (int64_t c = 0; c < width; ++c) row[c] = b(i, start + c);
        for (int64_t done = 0; done < step; ++done) {
          const T factor = a(i, upper ? n - 1 - done : done);
          for (int64_t c = 0; c < width; ++c) row[c] -= factor * tile[done][c];
        }
        if (!unit) {
          const T diagonal = a(i, i);
          for (int64_t c = 0; c < width; ++c) row[c] /= diagonal;
        }
        for (int64_t c = 0; c < width; ++c) b(i, start + c) = row[c];
      }
    }
  });
}

template <class T>
void swap_rows(int64_t columns, Matrix<T> a, const int32_t* pivots, int64_t count) {
  parallel_for(columns, grain_for(count), [&](int64_t begin, int64_t end) {
    for (int64_t j = begin; j < end; ++j)
      for (int64_t i = 0; i < count; ++i) std::swap(a(i, j), a(pivots[i] - 1, j));
  });
}

template <class T>
int32_t lu_small(int64_t m, int64_t n, Matrix<T> a, int32_t* pivots) {
  int32_t info = 0;
  for (int64_t k = 0; k < std::min(m, n); ++k) {
    int64_t best = k;
    auto largest = magnitude(a(k, k));
    for (int64_t i = k + 1; i < m; ++i)
      if (const auto size = magnitude(a(i, k)); size > largest) best = i, largest = size;
    pivots[k] = best + 1;
    for (int64_t j = 0; j < n; ++j) std::swap(a(k, j), a(best, j));
    if (const T pivot = a(k, k); pivot != T(0))
      for (int64_t i = k + 1; i < m; ++i) a(i, k) /= pivot;
    else if (!info)
      info = k + 1;
    for (int64_t j = k + 1; j < n; ++j) {
      const T factor = a(k, j);
      for (int64_t i = k + 1; i < m; ++i) a(i, j) -= a(i, k) * factor;
    }
  }
  return info;
}

template <class T>
int32_t cholesky_small(int64_t n, Matrix<T> a) {
  for (int64_t i = 0; i < n; ++i) {
    auto square = std::real(a(i, i));
    for (int64_t k = 0; k < i; ++k) square -= std::real(a(i, k) * a(k, i));
    a(i, i) = square;
    if (!(square > 0)) return i + 1;
    const auto root = std::sqrt(square);
    a(i, i) = root;
    for (int64_t j = i + 1; j < n; ++j) {
      T rest = a(i, j);
      for (int64_t k = 0; k < i; ++k) rest -= a(i, k) * a(k, j);
      a(j, i) = conjugate(a(i, j) = rest / root);
    }
  }
  return 0;
}

}  // namespace

template <class T>
void Elimination<T>::substitute(int64_t n, int64_t columns, Matrix<const T> a, Matrix<T> b, bool upper, bool unit) {
  if (n <= kSmall) return substitute_small(n, columns, a, b, upper, unit);
  const int64_t solved = n / 2, rest = n - solved, first = upper ? rest : 0, second = upper ? 0 : solved;
  substitute(solved, columns, a.from(first, first), b.from(first, 0), upper, unit);
  subtract_product(rest, columns, solved, a.from(second, first), b.from(first, 0), b.from(second, 0));
  substitute(rest, columns, a.from(second, second), b.from(second, 0), upper, unit);
}

template <class T>
int32_t Elimination<T>::lu(int64_t m, int64_t n, Matrix<T> a, int32_t* pivots) {
  const int64_t order = std::min(m, n), half = order / 2;
  if (order <= kSmall / 2) return lu_small(m, n, a, pivots);
  const int32_t early = lu(m, half, a, pivots);
  swap_rows(n - half, a.from(0, half), pivots, half);
  substitute(half, n - half, read_only(a), a.from(0, half), false, true);
  subtract_product(m - half, n - half, half, read_only(a.from(half, 0)), a.from(0, half), a.from(half, half));
  const int32_t late = lu(m - half, n - half, a.from(half, half), pivots + half);
  swap_rows(half, a.from(half, 0), pivots + half, order - half);
  for (int64_t i = half; i < order; ++i) pivots[i] += half;
  return early ? early : late ? late + half : 0;
}

// Finished rows of U are mirrored below the diagonal, where the later steps find Uᴴ.
template <class T>
int32_t Elimination<T>::cholesky(int64_t n, Matrix<T> a) {
  if (n <= kSmall) return cholesky_small(n, a);
  const int64_t half = n / 2;
  if (const int32_t info = cholesky(half, a)) return info;
  substitute(half, n - half, read_only(a), a.from(0, half), false, false);
  for (int64_t j = half; j < n; ++j)
    for (int64_t i = 0; i < half; ++i) a(j, i) = conjugate(a(i, j));
  subtract_product(n - half, n - half, half, read_only(a.from(half, 0)), a.from(0, half), a.from(half, half));
  const int32_t info = cholesky(n - half, a.from(half, half));
  return info ? info + half : 0;
}

template struct Elimination<float>;
template struct Elimination<double>;
template struct Elimination<std::complex<float>>;
template struct Elimination<std::complex<double>>;

}  // namespace tt
