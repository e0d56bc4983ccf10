// Modified Bessel functions of order 0 and 1, and Airy's function (DLMF 9.4, 9.5, 9.7, 10.25, 10.31, 10.32, 10.40).
#include <array>
#include <cmath>
#include <numbers>

#include "special/functions.h"

namespace tt::special {
namespace {

using std::numbers::pi;

constexpr double kPrecision = 1e-17;

// The integral of exp(−s²) f(s) over the real line, for an even, smooth f. The trapezoid rule converges geometrically.
template <class F>
double gaussian_integral(F f) {
  constexpr double kStep = 0.25;
  static const auto weights = [] {
    std::array<double, 25> all;
    for (size_t k = 0; k < all.size(); ++k) all[k] = (k ? 2 : 1) * kStep * std::exp(-(k * kStep) * (k * kStep));
    return all;
  }();
  double sum = 0;
  for (int k = weights.size(); k-- > 0;) sum += weights[k] * f(k * kStep);
  return sum;
}

}  // namespace

double bessel_i(int order, double x, bool scaled) {
  const double a = std::abs(x);
  double sum = 1, term = 1;
  if (a < 20) {
    for (int k = 1; term > kPrecision * sum; ++k) sum += term *= a * a / (4 * k * (k + order));
    sum *= (order ? a / 2 : 1) * (scaled ? std::exp(-a) : 1);
  } else {
    for (int k = 1; std::abs(term) > kPrecision && k < 40; ++k)
      sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * a);
    sum = sum * (scaled ? 1 : std::exp(a)) / (std::sqrt(2 * pi) * std::sqrt(a));
  }
  return order && x < 0 ? -sum : sum;
}

double bessel_k(int order, double x, bool scaled) {
  if (x <= 0) return x == 0 ? INFINITY : NAN;
  if (!(x <= 2))
    return (scaled ? 1 : std::exp(-x)) *
           gaussian_integral([=](double s) { return (1 + order * s * s / x) / std::sqrt(x + s * s / 2); }) /
           std::numbers::sqrt2;
  // `gap` is log(x / 2) less the mean of ψ(k + 1) and ψ(k + 1 + order).
  double gap = std::log(x) - std::numbers::ln2 + std::numbers::egamma - order / 2.0, term = 1, sum = gap;
  for (int k = 1; term > kPrecision; ++k) {
    const double inverse = 1.0 / (k * (k + order));
    gap -= (k + order / 2.0) * inverse;
    term *= x * x / 4 * inverse;
    sum += term * gap;
  }
  return (scaled ? std::exp(x) : 1) * (order ? 1 / x + x / 2 * sum : -sum);
}

double airy_ai(double x) {
  if (!std::isfinite(x)) return NAN;
  const double root = std::sqrt(std::abs(x)), zeta = 2 * std::abs(x) * root / 3;
  if (x > 4) {
    const double quarter = std::sqrt(root), bend = 1 / (3 * root * quarter);
    return std::exp(-zeta) / (2 * pi * quarter) *
           gaussian_integral([=](double s) { return std::cos(s * s * s * bend); });
  }
  if (x >= -7) {
    static const double at_zero = 1 / (std::cbrt(9.0) * std::tgamma(2.0 / 3)),
                        slope = -1 / (std::cbrt(3.0) * std::tgamma(1.0 / 3));
    double even = at_zero, odd = slope * x, sum = even + odd;
    for (int k = 3; std::abs(even) + std::abs(odd) > kPrecision; k += 3) {
      even *= x * x * x / (k * (k - 1));
      odd *= x * x * x / (k * (k + 1));
      sum += even + odd;
    }
    return sum;
  }
  // The terms of the asymptotic series go in turn to the cosine and the sine, and shrink while k < 2ζ.
  double parts[2] = {1, 0}, term = 1;
  for (int k = 1; k < 2 * zeta && term > kPrecision; ++k) {
    term *= (6 * k - 5) * (6 * k - 1) / (72 * k * zeta);
    parts[k % 2] += k & 2 ? -term : term;
  }
  return (parts[0] * std::cos(zeta - pi / 4) + parts[1] * std::sin(zeta - pi / 4)) / std::sqrt(pi * root);
}

}  // namespace tt::special
