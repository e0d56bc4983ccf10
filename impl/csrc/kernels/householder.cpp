#include "kernels/householder.h"

#include <cmath>
#include <limits>
#include <utility>

#include "base/parallel.h"
#include "kernels/folds.h"
#include "kernels/reflections.h"

namespace tt {
namespace {

template <class T>
using Kernels = ReflectionKernels<Real<T>, is_complex_v<T>>;
template <class T>
using Wider = std::conditional_t<is_complex_v<T>, Complex128, double>;

template <class T>
auto parts(T* numbers) {
  using R = Real<std::remove_const_t<T>>;
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const R, R>*>(numbers);
}

template <class T>
T conjugate(T value) {
  if constexpr (is_complex_v<T>) return std::conj(value);
  return value;
}

// Without the standard product's care for infinities, which keeps a loop from being vectorised.
template <class T>
T times(T a, T b) {
  if constexpr (is_complex_v<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <class T>
void add_multiple(T* __restrict to, T factor, const T* from, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) to[i] += times(factor, from[i]);
}

template <bool kConjugated, class T>
T dot(const T* a, const T* b, int64_t begin, int64_t end) {
  Wider<T> sums[2] = {};
  const auto term = [=](int64_t i) { return Wider<T>(times(kConjugated ? conjugate(a[i]) : a[i], b[i])); };
  for (; begin + 2 <= end; begin += 2) sums[0] += term(begin), sums[1] += term(begin + 1);
  return T(sums[0] + sums[1] + (begin < end ? term(begin) : 0));
}

template <class T>
struct Reflector {
  T tau;
  double length;  // what is left in the first element
  T factor;       // what the others were multiplied by, or 0 if that took more than one step
};

// Overwrites x with the vector of the reflector whose adjoint leaves only x's first element.
template <class T>
Reflector<T> make_reflector(T* x, int64_t n) {
  using R = Real<T>;
  using Limits = std::numeric_limits<R>;
  R* const reals = parts(x);
  const int64_t width = sizeof(T) / sizeof(R), count = n * width;
  if (std::all_of(reals + 1, reals + count, [](R part) { return part == 0; }))
    return {T(0), std::real(std::exchange(x[0], T(1))), T(1)};
  const auto squared_length = [&] {
    return std::norm(Wider<T>(x[0])) + tuned<SquareKernels<R>>().sum(reals + width, count - width);
  };
  double squares = squared_length();
  int exponent = 0;
  if (squares < Limits::min() / Limits::epsilon() / Limits::epsilon() || squares > Limits::max()) {
    R largest = 0;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(reals[i]));
    if (largest <= Limits::max()) exponent = std::ilogb(largest);
    for (int64_t i = 0; i < count; ++i) reals[i] = std::ldexp(reals[i], -exponent);
    squares = squared_length();
  }
  const Wider<T> first = std::exchange(x[0], T(1));
  const double length = -std::copysign(std::sqrt(squares), std::real(first));
  const T factor = T(1.0 / (first - length));
  for (int64_t i = 1; i < n; ++i) x[i] = times(x[i], factor);
  return {T((length - first) / length), exponent ? std::ldexp(length, exponent) : length, exponent ? T(0) : factor};
}

template <class T>
void reflect(T* columns, int64_t count, const Padded<T>& vectors, const T* taus, int64_t begin, int64_t end,
             int64_t shift, bool adjoint, bool is_identity) {
  // A reflector that is not finite would spread NaN through its vector's leading zeros too, so it is applied by hand.
  const int64_t sound = std::find_if(taus + begin, taus + end, [](T tau) { return tau != tau; }) - taus;
  if (sound < end) {
    reflect(columns, count, vectors, taus, begin, sound, shift, adjoint, is_identity);
    for (int64_t j = is_identity ? sound + shift : 0; j < count; ++j) {
      T* const column = columns + j * vectors.height;
      std::fill(column + (adjoint ? sound + shift : 0), column + vectors.rows, taus[sound]);
    }
    return;
  }
  // Four columns stay in the first-level cache, while a block of vectors in the second passes over them.
  constexpr int64_t kGroup = 4, kBlockBytes = 256 << 10;
  const int64_t height = vectors.height, block = std::max<int64_t>(kBlockBytes / (height * sizeof(T)), 16);
  const auto kernel = tuned<Kernels<T>>().reflect;
  for (int64_t done = 0; done < end - begin; done += block) {
    const int64_t size = std::min(block, end - begin - done), first = adjoint ? begin + done : end - done - size;
    const int64_t untouched = is_identity ? (first + shift) / kGroup : 0, cost = size * (height - first + 128) / 8;
    parallel_for(divide_up(count, kGroup) - untouched, grain_for(cost), [&](int64_t from, int64_t to) {
      for (int64_t j = (untouched + from) * kGroup; j < (untouched + to) * kGroup; j += kGroup) {
        const int64_t last = is_identity ? std::min(first + size, j + kGroup - shift) : first + size;
        kernel(parts(columns + j * height), std::min(kGroup, count - j), height,
               {parts(vectors.data()), parts(taus), shift, first, last, adjoint});
      }
    });
  }
}

template <class T>
void triangulate_columns(const Padded<T>& a, T* taus, Matrix<T> r, int64_t begin, int64_t end) {
  if (end - begin == 1) {
    T* const column = a.column(begin);
    for (int64_t i = 0; i < begin; ++i) r(i, begin) = std::exchange(column[i], T(0));
    const Reflector<T> made = make_reflector(column + begin, a.rows - begin);
    taus[begin] = made.tau, r(begin, begin) = made.length;
    return;
  }
  const int64_t half = (end - begin) / 2, middle = begin + (end - begin > 4 ? round_up(half, 4) : half);
  triangulate_columns(a, taus, r, begin, middle);
  reflect(a.column(middle), end - middle, a, taus, begin, middle, 0, true, false);
  triangulate_columns(a, taus, r, middle, end);
}

// A pass over many columns is cut into parts by its size alone, and each sums a product of its own.
template <class T>
class SharedProduct {
 public:
  SharedProduct(int64_t rows, int64_t elements) : sums_(rows, parts_for(elements)) {}

  // Calls body(part, parts, sum), and gives the total, of which the rows before `first` mean nothing.
  template <class Body>
  T* sum(int64_t elements, int64_t first, Body body) {
    const int64_t count = parts_for(elements);
    parallel_for(count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        std::fill_n(sums_.column(part), sums_.height, T(0));
        body(part, count, parts(sums_.column(part)));
      }
    });
    T* __restrict const total = sums_.data();
    for (int64_t part = 1; part < count; ++part) {
      for (int64_t i = first; i < sums_.rows; ++i) total[i] += sums_.column(part)[i];
    }
    return total;
  }

 private:
  static int64_t parts_for(int64_t elements) {
    const int64_t bytes = elements * sizeof(T);
    return bytes < 256 << 10 ? 1 : bytes < 1 << 20 ? 2 : bytes < 4 << 20 ? 4 : bytes < 16 << 20 ? 8 : 16;
  }

  Padded<T> sums_;
};

}  // namespace

template <class T>
void Householder<T>::multiply(const Padded<T>& target, const Padded<T>& vectors, const T* taus, int64_t count,
                              int64_t shift, bool is_identity) {
  if (count > 0) reflect(target.data(), target.columns, vectors, taus, 0, count, shift, false, is_identity);
}

template <class T>
void Householder<T>::triangulate(const Padded<T>& a, T* taus, Matrix<T> r) {
  const int64_t order = std::min(a.rows, a.columns);
  if (!order) return;
  triangulate_columns(a, taus, r, 0, order);
  reflect(a.column(order), a.columns - order, a, taus, 0, order, 0, true, false);
  for (int64_t j = order; j < a.columns; ++j) {
    for (int64_t i = 0; i < order; ++i) r(i, j) = a.column(j)[i];
  }
}

// Each step's update of the rest of the matrix waits for the next step's product, so that the two share one pass.
template <class T>
void Householder<T>::tridiagonalize(const Padded<T>& a, T* taus, double* diagonal, double* beside) {
  const int64_t n = a.rows;
  const Padded<T> vectors(n, 3);
  T *v = vectors.column(0), *next = vectors.column(1), *const w = vectors.column(2);
  const int64_t end = round_up(n, 4);
  SharedProduct<T> shared(n, end * end / 2);
  for (int64_t k = 0; k < n; ++k, std::swap(v, next)) {
    T* const column = a.column(k);
    add_multiple(column, -conjugate(w[k]), v, k, n), add_multiple(column, -conjugate(v[k]), w, k, n);
    diagonal[k] = std::real(column[k]), v[k] = w[k] = 0;
    if (k + 1 == n) break;
    std::fill_n(column, k + 1, T(0));
    const Reflector<T> made = make_reflector(column + k + 1, n - k - 1);
    taus[k] = made.tau, beside[k] = made.length;
    std::copy_n(column, n, next);
    // Finished columns may be among these. They neither change nor count, since all three vectors are zero there.
    const int64_t width = end - (k + 1) / 4 * 4;
    const T* const product = shared.sum(width * width / 2, k + 1, [&](int64_t part, int64_t count, Real<T>* sum) {
      const auto cut = [&](int64_t p) { return end - int64_t(width * std::sqrt(1 - 1.0 * p / count)) / 4 * 4; };
      tuned<Kernels<T>>().update_hermitian(parts(a.data()), a.height, cut(part), cut(part + 1), parts(v), parts(w),
                                           parts(next), sum);
    });
    for (int64_t i = k + 1; i < n; ++i) w[i] = times(made.tau, product[i]);
    add_multiple(w, times(made.tau, dot<true>(w, next, k + 1, n)) / Real<T>(-2), next, k + 1, n);
  }
}

// Here too a step is one pass. The product with the right reflector is taken before that is known, with the row that
// it will be a multiple of (Howell et al., "Cache efficient bidiagonalization using BLAS 2.5 operators", 2008).
template <class T>
void Householder<T>::bidiagonalize(const Padded<T>& a, T* taus, const Padded<T>& right, T* right_taus, double* diagonal,
                                   double* beside) {
  const int64_t m = a.rows, n = a.columns;
  const Padded<T> vectors(m, 3);
  T *const x = vectors.column(0), *const y = vectors.column(1);
  const T *u = vectors.column(2), *v = u;
  SharedProduct<T> shared(m, m * n);
  for (int64_t k = 0; k < n; ++k) {
    T *const next = a.column(k), *const row = right.column(k);
    add_multiple(next, -y[k], u, k, m), add_multiple(next, -conjugate(v[k]), x, k, m);
    std::fill_n(next, k, T(0));
    const Reflector<T> left = make_reflector(next + k, m - k);
    taus[k] = left.tau, diagonal[k] = left.length;
    if (k + 1 == n) break;
    const int64_t width = n - k - 1;
    const typename Kernels<T>::Step step{k,           parts(u),        parts(x), parts(v),
                                         parts(next), parts(taus + k), parts(y), parts(row)};
    T* const product = shared.sum((m - k) * width, k + 1, [&](int64_t part, int64_t count, Real<T>* sum) {
      const auto cut = [&](int64_t p) { return std::min(k + 1 + round_up(width * p / count, 4), n); };
      tuned<Kernels<T>>().update_general(parts(a.data()), a.height, cut(part), cut(part + 1), step, sum);
    });
    const Reflector<T> made = make_reflector(row + k + 1, width);
    right_taus[k] = made.tau, beside[k] = made.length;
    T factor = made.factor;
    if (factor == T(0)) {  // the row was so small that its products may have underflowed
      std::fill_n(product, m, T(0));
      for (int64_t j = k + 2; j < n; ++j) add_multiple(product, row[j], a.column(j), k + 1, m);
      factor = 1;
    }
    const T *const first = a.column(k + 1), overlap = dot<false>(y, row, k + 1, n);
    x[k] = 0;
    for (int64_t i = k + 1; i < m; ++i)
      x[i] = times(made.tau, first[i] + times(factor, product[i]) - times(overlap, next[i]));
    u = next, v = row;
  }
}

template struct Householder<float>;
template struct Householder<double>;
template struct Householder<Complex64>;
template struct Householder<Complex128>;

}  // namespace tt
