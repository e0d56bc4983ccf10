// Classical orthogonal polynomials, by their three-term recurrences (DLMF 18.9).
#include <cmath>

#include "core/error.h"
#include "special/functions.h"

namespace tt::special {
namespace {

// Negative for a degree that no integer holds.
int64_t whole(double degree) { return std::abs(degree) < 0x1p63 ? static_cast<int64_t>(degree) : -1; }

// a × b − c. PyTorch fuses the two, which tells an infinity from NaN where the product overflows.
template <class T>
T product_less(T a, T b, T c) {
  const T result = a * b - c;
  return std::isfinite(result) ? result : std::fma(a, b, -c);
}

// next(k, pₖ, pₖ₋₁) gives pₖ₊₁.
template <class T, class Next>
T recur(int64_t n, T first, Next next) {
  T before = 1, current = first;
  for (int64_t k = 1; k < n && !std::isnan(current); ++k) {
    require(k < 1 << 26, "a polynomial of degree ", n, " would take too long to evaluate");
    before = std::exchange(current, next(static_cast<T>(k), current, before));
  }
  return current;
}

// In double, unless the result is too large for T: then T's own steps tell an infinity from NaN.
template <class T, class Next>
T climb(int64_t n, double first, Next next) {
  if (n <= 1) return n == 1 ? first : n == 0;
  const T result = recur(n, first, next);
  return std::isfinite(result) ? result : recur<T>(n, first, next);
}

}  // namespace

template <class Real>
Real chebyshev(Chebyshev kind, Real x, Real degree) {
  using enum Chebyshev;
  const int64_t n = whole(degree);
  if (n > 0 && std::abs(x) == 1) {
    const double size = kind == U ? n + 1.0 : kind == (x > 0 ? W : V) ? 2.0 * n + 1 : 1;
    return x < 0 && n % 2 ? -size : size;
  }
  if (n > 16 && std::abs(x) < 1) {
    const double angle = std::acos(static_cast<double>(x)), shift = kind == U ? 1 : kind == V || kind == W ? 0.5 : 0;
    if (kind == U || kind == W) return std::sin((n + shift) * angle) / std::sin(shift * angle);
    return std::cos((n + shift) * angle) / std::cos(shift * angle);
  }
  const double first = kind == U ? 2.0 * x : kind == V ? 2.0 * x - 1 : kind == W ? 2.0 * x + 1 : x;
  return climb<Real>(n, first,
                     [x]<class T>(T, T current, T before) { return product_less<T>(2 * x, current, before); });
}

template <class T>
T hermite(T weight, T x, T degree) {
  const int64_t n = whole(degree);
  if (n > (sizeof(T) == 4 ? 128 : 512)) return NAN;  // PyTorch's limits, past which nearly all values overflow
  return climb<T>(n, weight * x, [=]<class U>(U k, U current, U before) {
    return product_less<U>(weight * x, current, weight * k * before);
  });
}

template <class T>
T laguerre(T x, T degree) {
  const int64_t n = whole(degree);
  if (n >= 0 && x == 0) return 1;
  return climb<T>(n, 1.0 - x, [x]<class U>(U k, U current, U before) {
    return product_less<U>(2 * k + 1 - x, current, k * before) / (k + 1);
  });
}

template <class T>
T legendre(T x, T degree) {
  const int64_t n = whole(degree);
  if (n >= 0 && std::abs(x) == 1) return n % 2 ? x : 1;
  return climb<T>(n, x, [x]<class U>(U k, U current, U before) {
    return product_less<U>((2 * k + 1) * x, current, k * before) / (k + 1);
  });
}

template float chebyshev(Chebyshev, float, float);
template double chebyshev(Chebyshev, double, double);
template float hermite(float, float, float);
template double hermite(double, double, double);
template float laguerre(float, float);
template double laguerre(double, double);
template float legendre(float, float);
template double legendre(double, double);

}  // namespace tt::special
