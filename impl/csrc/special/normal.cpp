// Tails and inverses of the error function.
#include <cmath>
#include <numbers>

#include "special/functions.h"

namespace tt::special {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// Winitzki's approximation to the inverse of erf, good to about 0.2%, from log(1 − y²).
double first_guess(double log_complement) {
  constexpr double kShape = 0.147;
  const double middle = 2 / (std::numbers::pi * kShape) + log_complement / 2;
  return std::sqrt(std::sqrt(middle * middle - log_complement / kShape) - middle);
}

// For |y| ≤ 1/2, by Halley's method from the start of the Maclaurin series.
double central_inverse(double y) {
  const double u = y / (2 * inv_sqrtpi);
  double x = u * (1 + u * u * (1.0 / 3 + u * u * 7 / 30));
  for (int step = 0; step < 2; ++step) {
    const double newton = (std::erf(x) - y) * std::exp(x * x) / (2 * inv_sqrtpi);
    x -= newton / (1 + x * newton);
  }
  return x;
}

// Solves erfc(x) = y for y ≤ 1/2, by Halley's method on the logarithms, which do not underflow.
double tail_inverse(double y) {
  if (y <= 0) return y == 0 ? INFINITY : NAN;
  const double target = std::log(y);
  double x = first_guess(target + std::log(2 - y));
  for (int step = 0; step < 2; ++step) {
    const double scaled = scaled_erfc(x), rate = 2 * inv_sqrtpi / scaled;
    const double newton = (target + x * x - std::log(scaled)) / rate;
    x -= newton / (1 - newton * (rate / 2 - x));
  }
  return x;
}

}  // namespace

double erf_inverse(double y) {
  return std::copysign(std::abs(y) <= 0.5 ? central_inverse(y) : tail_inverse(1 - std::abs(y)), y);
}

double scaled_erfc(double x) {
  if (x < -27) return INFINITY;
  if (x < 25) {
    // The square's rounding error would be magnified by the exponential.
    const double square = x * x;
    return std::exp(square) * (1 + std::fma(x, x, -square)) * std::erfc(x);
  }
  const double z = -0.5 / (x * x);
  double series = 1;
  for (int k = 7; k > 0; --k) series = 1 + (2 * k - 1) * z * series;
  return series * inv_sqrtpi / x;
}

double normal_quantile(double p) {
  return sqrt2 * (p < 0.25 ? -tail_inverse(2 * p) : p > 0.75 ? tail_inverse(2 * (1 - p)) : central_inverse(2 * p - 1));
}

double log_normal_cdf(double x) {
  const double t = x / sqrt2;
  return x < -1 ? std::log(scaled_erfc(-t) / 2) - t * t : std::log1p(-std::erfc(t) / 2);
}

}  // namespace tt::special
