// Classical orthogonal polynomials, by their three-term recurrences (DLMF 18.9).
#include <cmath>

#include "base/error.h"
#include "special/functions.h"

namespace tt::special {
namespace {

// Negative for a degree that no integer holds.
int64_t whole(double degree) { return std::abs(degree) < 0x1p63 ? static_cast<int64_t>(degree) : -1; }

// pₖ₊₁ = (a pₖ − b pₖ₋₁) / c. A rule gives these for each k.
template <class T>
struct Step {
  T a, b, c = 1;
};

template <class T, class Rule>
[[gnu::noinline]] T climb_carefully(int64_t n, T first, Rule rule) {
  T before = 1, current = first;
  for (int64_t k = 1; k < n && !std::isnan(current); ++k) {
    require(k < 1 << 26, "a polynomial of degree ", n, " would take too long to evaluate");
    const auto [a, b, c] = rule(static_cast<T>(k));
    T next = a * current - b * before;
    // PyTorch fuses the two, which tells an infinity from NaN where the product overflows.
    if (!std::isfinite(next)) next = std::fma(a, current, -(b * before));
    before = std::exchange(current, next / c);
  }
  return current;
}

// In double, unless the result is too large for T: then T's own steps tell an infinity from NaN.
template <class T, class Rule>
T climb(int64_t n, double first, Rule rule) {
  if (n <= 1) return n == 1 ? first : n == 0;
  if (n <= 64) {
    double before = 1, current = first;
    for (double k = 1; k < n; ++k) {
      const auto [a, b, c] = rule(k);
      before = std::exchange(current, (a * current - b * before) / c);
    }
    if (std::isfinite(static_cast<T>(current))) return current;
  }
  const T result = climb_carefully(n, first, rule);
  return std::isfinite(result) ? result : climb_carefully<T>(n, first, rule);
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
  return climb<Real>(n, first, [x]<class T>(T) { return Step<T>{2 * x, 1}; });
}

template <class T>
T hermite(T weight, T x, T degree) {
  const int64_t n = whole(degree);
  if (n > (sizeof(T) == 4 ? 128 : 512)) return NAN;  // PyTorch's limits, past which nearly all values overflow
  return climb<T>(n, weight * x, [=]<class U>(U k) { return Step<U>{weight * x, weight * k}; });
}

template <class T>
T laguerre(T x, T degree) {
  const int64_t n = whole(degree);
  if (n >= 0 && x == 0) return 1;
  return climb<T>(n, 1.0 - x, [x]<class U>(U k) { return Step<U>{2 * k + 1 - x, k, k + 1}; });
}

template <class T>
T legendre(T x, T degree) {
  const int64_t n = whole(degree);
  if (n >= 0 && std::abs(x) == 1) return n % 2 ? x : 1;
  return climb<T>(n, x, [x]<class U>(U k) { return Step<U>{(2 * k + 1) * x, k, k + 1}; });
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
