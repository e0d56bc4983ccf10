// Derivatives of log Γ. Each steps its argument up until an asymptotic series holds (DLMF 5.11, 5.15, 25.11).
#include <cmath>
#include <numbers>

#include "special/functions.h"

namespace tt::special {
namespace {

using std::numbers::pi;

// B₂, B₄, ...
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
constexpr int kTerms = sizeof kBernoulli / sizeof *kBernoulli;
constexpr double kLarge = 10;

double trigamma(double x, bool is_single) {
  if (x < 0.5) {
    // The angle is rounded as PyTorch's is, which decides the result near a pole.
    const double sine = std::sin(is_single ? static_cast<float>(pi) * static_cast<float>(x) : pi * x);
    return pi * pi / (sine * sine) - trigamma(1 - x, is_single);
  }
  double numerator = 0, denominator = 1, series = 0;
  for (; x < kLarge; ++x) numerator = numerator * (x * x) + denominator, denominator *= x * x;
  const double z = 1 / (x * x);
#pragma GCC unroll 8
  for (int k = kTerms - 1; k >= 0; --k) series = (series + kBernoulli[k]) * z;
  return numerator / denominator + (1 + 0.5 / x + series) / x;
}

}  // namespace

double digamma(double x) {
  if (x == 0) return -1 / x;
  if (x < 0) return x == std::floor(x) ? NAN : digamma(1 - x) - pi / std::tan(pi * (x - std::trunc(x)));
  // The reciprocals are added as one fraction, which saves a division for each.
  double numerator = 0, denominator = 1, series = 0;
  for (; x < kLarge; ++x) numerator = numerator * x + denominator, denominator *= x;
  const double z = 1 / (x * x);
#pragma GCC unroll 8
  for (int k = kTerms - 1; k >= 0; --k) series = (series + kBernoulli[k] / (2 * k + 2)) * z;
  return std::log(x) - 0.5 / x - series - numerator / denominator;
}

double polygamma(double x, double order, bool is_single) {
  if (order < 2) return order == 0 ? digamma(x) : trigamma(x, is_single);
  return (std::fmod(order, 2) ? 1 : -1) * std::tgamma(order + 1) * zeta(order + 1, x);
}

double zeta(double s, double q) {
  if (s <= 1) return s == 1 ? INFINITY : NAN;
  if (q <= 0 && q == std::floor(q)) return INFINITY;
  if ((q < 0 && s != std::floor(s)) || !std::isfinite(q) || std::isnan(s)) return NAN;
  // Terms this far below zero add less than those near it can show.
  if (q < -1e7) q = q - std::ceil(q) - 1e7;
  double sum = 0, term = std::pow(q, -s);
  if (q > 1 && term == 0) return s > 2.52e13 ? NAN : 0;  // as in PyTorch, whose series overflows past that
  for (; q < kLarge + s; term = std::pow(++q, -s)) {
    sum += term;
    if (q > 0 && (term <= std::abs(sum) * 1e-17 || !std::isfinite(sum))) return sum;
  }
  sum += term * (q / (s - 1) + 0.5);
  double factor = term * s / (2 * q);
  for (int k = 0; k < kTerms; ++k) {
    sum += kBernoulli[k] * factor;
    factor *= (s + 2 * k + 1) / q * ((s + 2 * k + 2) / q) / ((2 * k + 3) * (2 * k + 4));
  }
  return sum;
}

}  // namespace tt::special
