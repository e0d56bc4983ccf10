// Incomplete gamma and beta functions by their series and continued fractions (DLMF 8.7, 8.9, 8.17), and the
// implicit gradients of samples that follow from differentiating those.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "special/functions.h"

namespace tt::special {
namespace {

constexpr double kPrecision = 1e-16;
// The sums take about as many steps as the root of their parameters; past this a normal law is as good.
constexpr double kNearlyNormal = 1e9;
// Below this Q is proportional to a, whose reciprocal may overflow.
constexpr double kNearlyZero = 1e-100;
constexpr int kMostSteps = 1 << 20;

// A number with its derivative by one parameter.
struct Dual {
  double value, slope;
  Dual(double value, double slope = 0) : value(value), slope(slope) {}
};
Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.slope * b.value + a.value * b.slope}; }
Dual operator/(Dual a, Dual b) {
  const double inverse = 1 / b.value, value = a.value * inverse;
  return {value, (a.slope - value * b.slope) * inverse};
}
double size(double x) { return std::abs(x); }
double size(Dual x) { return std::abs(x.value) + std::abs(x.slope); }

// 1 / (b₀ + a₁ / (b₁ + ...)) by Steed's method, where terms(k, a, b) sets the k-th pair.
template <class T, class Terms>
T reciprocal_fraction(T first, Terms terms) {
  T ratio = T(1) / first, step = ratio, sum = step, a = 0, b = 0;
  for (int k = 1; k < kMostSteps && size(step) > kPrecision * size(sum); ++k) {
    terms(k, a, b);
    const T next = T(1) / (b + a * ratio);
    step = T(0) - a * ratio * next * step;
    ratio = next;
    sum = sum + step;
  }
  return sum;
}

// P and Q, each divided by xᵃ e⁻ˣ / Γ(a). The first converges quickly for x < a + 1, the second otherwise.
template <class T>
T lower_series(T a, double x) {
  T term = T(1) / a, sum = term;
  for (int k = 1; k < kMostSteps && size(term) > kPrecision * size(sum); ++k) sum = sum + (term = term * (x / (a + k)));
  return sum;
}

template <class T>
T upper_fraction(T a, double x) {
  return reciprocal_fraction<T>(x + 1 - a,
                                [&](int k, T& above, T& beside) { above = k * (a - k), beside = x + (2 * k + 1) - a; });
}

// xᵃ e⁻ˣ / Γ(a). For large a the logarithms nearly cancel, so Stirling's series takes that out first.
double gamma_weight(double a, double x) {
  if (a < 100) return std::exp(a * std::log(x) - x - std::lgamma(a));
  const double excess = (x - a) / a, z = 1 / (a * a), stirling = (1.0 / 12 - (1.0 / 360 - z / 1260) * z) / a;
  return std::sqrt(a / (2 * std::numbers::pi)) * std::exp(a * (std::log1p(excess) - excess) - stirling);
}

// log Γ(1 + a), also where 1 + a would round most of a away (DLMF 5.7.3).
double log_gamma_beside_one(double a) {
  if (a > 1e-2) return std::lgamma(1 + a);
  double sum = 0;
  for (int k = 9; k > 1; --k) sum = (zeta(k, 1) / k - sum) * a;
  return (sum - std::numbers::egamma) * a;
}

// Q for a small a and x < 2, where P is too near 1 to be subtracted from it (DLMF 8.7.3).
double upper_series(double a, double x) {
  const double exponent = a * std::log(x) - log_gamma_beside_one(a);
  double term = 1, sum = 0;
  for (int k = 1; k < 30; ++k) sum += (term *= -x / k) / (a + k);
  return -std::expm1(exponent) - std::exp(exponent) * a * sum;
}

double incomplete_gamma(double a, double x, bool upper) {
  if (a < 0 || x < 0) return NAN;
  if (a == 0) return x > 0 ? !upper : NAN;
  if (x == 0) return upper;
  if (std::isinf(a)) return std::isinf(x) ? NAN : upper;
  if (std::isinf(x)) return !upper;
  if (a < kNearlyZero) return upper ? a / kNearlyZero * incomplete_gamma(kNearlyZero, x, true) : 1 + 0 * x;
  if (a > kNearlyNormal) {
    // Wilson and Hilferty: the cube root is close to normal.
    const double z = (std::cbrt(x / a) - 1 + 1 / (9 * a)) * std::sqrt(4.5) * std::sqrt(a);
    return std::erfc(upper ? z : -z) / 2;
  }
  const bool is_lower = x < a + 1;
  if (upper && is_lower && a < 0.1) return std::min(upper_series(a, x), 1.0);
  const double part = gamma_weight(a, x) * (is_lower ? lower_series(a, x) : upper_fraction(a, x));
  return std::clamp(is_lower == upper ? 1 - part : part, 0.0, 1.0);
}

// Iₓ(a, b), divided by xᵃ (1 − x)ᵇ / B(a, b).
Dual beta_fraction(Dual a, Dual b, double x) {
  const auto terms = [&](int k, Dual& above, Dual& beside) {
    const int m = k / 2;
    above = (k % 2 ? 0 - (a + m) * (a + b + m) : m * (b - m)) * x / ((a + (k - 1)) * (a + k));
    beside = 1;
  };
  return reciprocal_fraction<Dual>(1, terms) / a;
}

}  // namespace

double lower_gamma(double a, double x) { return incomplete_gamma(a, x, false); }

double upper_gamma(double a, double x) { return incomplete_gamma(a, x, true); }

// −(∂P/∂a) / density, in which the weight cancels.
double gamma_sample_slope(double shape, double x) {
  if (x == 0) return 0;
  if (shape > kNearlyNormal) return (1 + x / shape) / 2;
  const Dual a(shape, 1), part = x < shape + 1 ? 0 - lower_series(a, x) : upper_fraction(a, x);
  return x * (part.value * (std::log(x) - digamma(shape)) + part.slope);
}

double beta_sample_slope(double x, double a, double total) {
  if (x == 0) return 0;
  const Dual varied(a, 1), b = total - a;
  const Dual part = x < (a + 1) / (total + 2) ? 0 - beta_fraction(varied, b, x) : beta_fraction(b, varied, 1 - x);
  return x * (part.value * (std::log(x) - digamma(a) + digamma(total)) + part.slope);
}

}  // namespace tt::special
