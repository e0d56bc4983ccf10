#include "kernels/decompositions.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/divide_and_conquer.h"
#include "kernels/folds.h"
#include "kernels/householder.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

template <class T>
void copy_matrix(int64_t m, int64_t n, Matrix<T> to, const T* from, int64_t row_stride, int64_t column_stride) {
  if (to.row_stride != 1) return copy_matrix(n, m, to.transposed(), from, column_stride, row_stride);
  if constexpr (sizeof(T) <= 8) {
    using Word = std::conditional_t<sizeof(T) == 4, float, double>;
    if (column_stride == 1 && m * n > 64) {
      return tuned<TransposeKernels<Word>>().copy(reinterpret_cast<Word*>(to.data), to.column_stride,
                                                  reinterpret_cast<const Word*>(from), row_stride, m, n);
    }
  }
  for (int64_t j = 0; j < n; ++j) {
    T* const column = &to(0, j);
    for (int64_t i = 0; i < m; ++i) column[i] = from[i * row_stride + j * column_stride];
  }
}

template <class T>
void read(const Padded<T>& to, Matrix<const T> from) {
  copy_matrix(to.rows, to.columns, to.matrix(), from.data, from.row_stride, from.column_stride);
}

template <class T>
void write(Matrix<T> to, const Padded<T>& from) {
  copy_matrix(from.rows, from.columns, to, from.data(), 1, from.height);
}

template <class T>
void fill_with_nan(T* data, int64_t count) {
  if (data) std::fill_n(data, count, T(1) * std::numeric_limits<Real<T>>::quiet_NaN());
}

// Scales the matrix by 2^−exponent, if it needs that for products of two elements to be safe.
template <class T>
Outcome bring_into_range(const Padded<T>& a, int& exponent) {
  using R = Real<T>;
  constexpr int kHighest = std::numeric_limits<R>::max_exponent / 4;
  R *const begin = reinterpret_cast<R*>(a.data()), *const end = reinterpret_cast<R*>(a.data() + a.size());
  const R squares = tuned<SquareKernels<R>>().sum(begin, end - begin);
  exponent = 0;
  if (squares != squares) return Outcome::has_nan;
  if (squares > 0x1p-20 && squares < std::ldexp(1, 2 * kHighest)) return Outcome::solved;
  R largest = 0;
  for (const R* part = begin; part < end; ++part) largest = std::max(largest, std::abs(*part));
  if (std::isinf(largest)) return Outcome::has_infinity;
  if (largest == 0) return Outcome::solved;
  exponent = std::ilogb(largest) - (squares > 1 ? kHighest - 8 : 0);
  // In two steps, since the whole factor may be out of range.
  const R first = std::ldexp(1, -exponent / 2), second = std::ldexp(1, exponent / 2 - exponent);
  for (R* part = begin; part < end; ++part) *part = *part * first * second;
  return Outcome::solved;
}

// A band, and then its values and vectors.
template <class R>
class Spectrum {
 public:
  Spectrum(int64_t n, bool is_symmetric, bool with_vectors)
      : n_(n),
        is_symmetric_(is_symmetric),
        band_(2 * n),
        order_(n),
        left_(n, with_vectors && !is_symmetric ? n : 0),
        right_(n, with_vectors ? n : 0) {}

  double* diagonal() const { return band_.data(); }
  double* beside() const { return &band_[n_]; }

  Outcome solve(R* values, int exponent) const {
    const auto given = [](const Padded<R>& vectors) { return vectors.columns ? vectors.data() : nullptr; };
    double* const d = diagonal();
    if (!divide_and_conquer<R>({n_, d, beside(), is_symmetric_, given(left_), given(right_), right_.height}))
      return Outcome::not_converged;
    std::iota(order_.data(), order_.data() + n_, 0);
    std::sort(order_.data(), order_.data() + n_,
              [&](int64_t i, int64_t j) { return d[i] == d[j] ? i < j : (d[i] < d[j]) == is_symmetric_; });
    for (int64_t j = 0; j < n_; ++j) values[j] = exponent ? std::ldexp(d[order_[j]], exponent) : d[order_[j]];
    return Outcome::solved;
  }

  // The vectors in their values' order, in the corner of a matrix that goes on as the identity.
  template <class T>
  void place(const Padded<T>& to, bool left) const {
    for (int64_t j = 0; j < n_; ++j) std::copy_n((left ? left_ : right_).column(order_[j]), n_, to.column(j));
    for (int64_t j = n_; j < to.columns; ++j) to.column(j)[j] = 1;
  }

 private:
  const int64_t n_;
  const bool is_symmetric_;
  const Scratch<double> band_;
  const Scratch<int64_t> order_;
  const Padded<R> left_, right_;
};

// For m ≥ n. Gives U and the conjugate of V, unless U has no columns.
template <class T>
Outcome tall_svd(const Padded<T>& a, const Padded<T>& u, Real<T>* values, int exponent, Matrix<T> conjugate_v) {
  const int64_t m = a.rows, n = a.columns;
  const Scratch<T> taus(2 * n);
  if (m > n && m >= 11 * n / 6) {  // the triangle of a tall matrix is sooner reduced than the whole
    const Padded<T> r(n, n), inner(n, u.columns ? n : 0);
    Householder<T>::triangulate(a, taus.data(), r.matrix());
    const Outcome outcome = tall_svd(r, inner, values, exponent, conjugate_v);
    if (outcome != Outcome::solved || !u.columns) return outcome;
    write(u.matrix(), inner);
    for (int64_t j = n; j < u.columns; ++j) u.column(j)[j] = 1;
    Householder<T>::multiply(u, a, taus.data(), n, 0);
    return outcome;
  }
  const Padded<T> right(n, n);
  const Spectrum<Real<T>> spectrum(n, false, u.columns);
  Householder<T>::bidiagonalize(a, taus.data(), right, &taus[n], spectrum.diagonal(), spectrum.beside());
  const Outcome outcome = spectrum.solve(values, exponent);
  if (outcome != Outcome::solved || !u.columns) return outcome;
  const Padded<T> v(n, n);
  spectrum.place(u, true), spectrum.place(v, false);
  Householder<T>::multiply(u, a, taus.data(), n, 0);
  Householder<T>::multiply(v, right, &taus[n], n - 1, 1);
  if constexpr (is_complex_v<T>)
    std::transform(v.data(), v.data() + v.size(), v.data(), [](T z) { return std::conj(z); });
  write(conjugate_v, v);
  return outcome;
}

// Fills both triangles from the lower one of `a`, or from its conjugate.
template <class T>
void read_hermitian(const Padded<T>& to, Matrix<const T> a, bool is_conjugated) {
  read(to, a);
  const auto conjugate = [](T value) {
    if constexpr (is_complex_v<T>) return std::conj(value);
    return value;
  };
  for (int64_t j = 0; j < to.rows; ++j) {
    T* const column = to.column(j);
    // Above the diagonal only a cache line's square is ever read.
    const int64_t block = j & -int64_t{64 / sizeof(T)};
    std::fill_n(column, block, T(0));
    for (int64_t i = block; i < j; ++i) column[i] = conjugate(to.column(i)[j]);
    column[j] = std::real(column[j]);
    if (is_complex_v<T> && is_conjugated) std::transform(column + j + 1, column + to.rows, column + j + 1, conjugate);
  }
}

}  // namespace

template <class T>
void Decompositions<T>::qr(int64_t m, int64_t n, Matrix<const T> a, T* q, int64_t q_columns, T* r, int64_t r_rows) {
  const Padded<T> vectors(m, n), product(m, q_columns);
  const Scratch<T> taus(n);
  read(vectors, a);
  std::fill_n(r, r_rows * n, T(0));
  Householder<T>::triangulate(vectors, taus.data(), {r, 1, r_rows});
  if (!q_columns) return;
  for (int64_t j = 0; j < q_columns; ++j) product.column(j)[j] = 1;
  Householder<T>::multiply(product, vectors, taus.data(), std::min(m, n), 0, true);
  write({q, 1, m}, product);
}

template <class T>
void Decompositions<T>::packed_qr(int64_t m, int64_t n, Matrix<const T> a, T* packed, T* taus) {
  const Padded<T> vectors(m, n);
  read(vectors, a);
  Householder<T>::triangulate(vectors, taus, {packed, 1, m});
  for (int64_t j = 0; j < std::min(m, n); ++j)
    std::copy(vectors.column(j) + j + 1, vectors.column(j) + m, packed + j * m + j + 1);
}

template <class T>
Outcome Decompositions<T>::eigh(int64_t n, Matrix<const T> a, bool reads_upper, Real<T>* values, T* vectors) {
  if (n == 1) {
    values[0] = std::real(a(0, 0));
    if (vectors) vectors[0] = 1;
    return Outcome::solved;
  }
  const Padded<T> reduced(n, n);
  const Scratch<T> taus(n);
  const Spectrum<Real<T>> spectrum(n, true, vectors);
  read_hermitian(reduced, reads_upper ? a.transposed() : a, reads_upper);
  int exponent;
  Outcome outcome = bring_into_range(reduced, exponent);
  if (outcome == Outcome::solved) {
    Householder<T>::tridiagonalize(reduced, taus.data(), spectrum.diagonal(), spectrum.beside());
    outcome = spectrum.solve(values, exponent);
  }
  if (outcome != Outcome::solved) {
    fill_with_nan(values, n), fill_with_nan(vectors, n * n);
  } else if (vectors) {
    const Padded<T> product(n, n);
    spectrum.place(product, false);
    Householder<T>::multiply(product, reduced, taus.data(), n - 1, 1);
    write({vectors, 1, n}, product);
  }
  return outcome;
}

// A wide matrix is solved as its transpose.
template <class T>
Outcome Decompositions<T>::svd(int64_t m, int64_t n, Matrix<const T> a, bool full, T* u, Real<T>* values, T* vh) {
  const int64_t longer = std::max(m, n), order = std::min(m, n), count = full ? longer : order;
  const Padded<T> tall(longer, order), long_vectors(longer, u ? count : 0);
  const Matrix<T> left{u, 1, m}, right = Matrix<T>{vh, 1, m < n ? count : n}.transposed();
  read(tall, m < n ? a.transposed() : a);
  int exponent;
  Outcome outcome = bring_into_range(tall, exponent);
  if (outcome == Outcome::solved) outcome = tall_svd(tall, long_vectors, values, exponent, m < n ? left : right);
  if (outcome != Outcome::solved) {
    fill_with_nan(values, order), fill_with_nan(u, m * (full ? m : order)), fill_with_nan(vh, n * (full ? n : order));
  } else if (u) {
    write(m < n ? right : left, long_vectors);
  }
  return outcome;
}

template struct Decompositions<float>;
template struct Decompositions<double>;
template struct Decompositions<Complex64>;
template struct Decompositions<Complex128>;

}  // namespace tt
