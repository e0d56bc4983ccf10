#include "kernels/variates.h"

#include <cmath>
#include <numbers>

namespace tt {
namespace {

// What Stirling's formula lacks of log k!.
double stirling_error(double k) {
  const double n = k + 1;
  if (k < 10) return std::lgamma(n) - ((k + 0.5) * std::log(n) - n + 0.5 * std::log(2 * std::numbers::pi));
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / (n * n)) / (n * n)) / n;
}

// Hörmann's transformed rejection, which both discrete laws share: a candidate, and the height that it is judged by.
struct Hat {
  double a, b, centre;

  struct Candidate {
    double k, margin, height;
  };
  Candidate propose(RandomEngine& engine) const {
    const double u = engine.uniform() - 0.5, margin = 0.5 - std::abs(u);
    return {std::floor((2 * a / margin + b) * u + centre), margin, engine.uniform()};
  }
  double density(const Candidate& candidate) const { return a / (candidate.margin * candidate.margin) + b; }
};

double rounded(double x, bool is_float32) { return is_float32 ? static_cast<float>(x) : x; }

// Hörmann, "The generation of binomial random variates" (1993), algorithm BTRS.
double binomial_by_rejection(RandomEngine& engine, double n, double p, bool is_float32) {
  const auto held = [=](double x) { return rounded(x, is_float32); };
  const double deviation = std::sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * deviation;
  const Hat hat{-0.0873 + 0.0248 * b + 0.01 * p, b, held(n * p) + 0.5};
  const double odds = p / (1 - p), scale = (2.83 + 5.1 / b) * deviation, mode = std::floor((n + 1) * p);
  while (true) {
    const Hat::Candidate candidate = hat.propose(engine);
    const double k = held(candidate.k);
    if (k < 0 || k > n) continue;
    if (candidate.margin >= 0.07 && candidate.height <= 0.92 - 4.2 / b) return k;
    const double past_mode = n - mode + 1, past_k = held(held(n - k) + 1);
    const double log_ratio = (mode + 0.5) * std::log((mode + 1) / (odds * past_mode)) +
                             (n + 1) * std::log(past_mode / past_k) +
                             (k + 0.5) * std::log(odds * past_k / held(k + 1)) + stirling_error(mode) +
                             stirling_error(n - mode) - stirling_error(k) - stirling_error(n - k);
    if (std::log(candidate.height * scale / hat.density(candidate)) <= log_ratio) return k;
  }
}

// Counts the geometric waits that fit into n trials.
double binomial_by_waiting(RandomEngine& engine, double n, double p) {
  const double log_miss = std::log1p(-p);
  double successes = -1;
  for (double trials = 0; trials <= n; ++successes) trials += std::ceil(std::log(engine.uniform()) / log_miss);
  return successes;
}

}  // namespace

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double gamma_variate(RandomEngine& engine, double shape) {
  if (shape == 0) return 0;
  double boost = 1;
  if (shape < 1) boost = std::pow(1 - engine.uniform(), 1 / shape++);
  // PyTorch's third has float's precision.
  const double d = shape - 1.0f / 3, c = 1 / std::sqrt(9 * d);
  while (true) {
    const double x = engine.normal(), root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root, u = 1 - engine.uniform(), square = x * x;
    if (u < 1 - 0.0331 * square * square || std::log(u) < square / 2 + d * (1 - v + std::log(v))) return boost * d * v;
  }
}

double poisson_variate(RandomEngine& engine, double rate) {
  if (rate == 0) return 0;
  if (rate < 10) {
    const double bound = std::exp(-rate);
    double count = 0;
    for (double product = engine.uniform(); product > bound; product *= engine.uniform()) ++count;
    return count;
  }
  // Hörmann, "The transformed rejection method for generating Poisson random variables" (1993), algorithm PTRS.
  const double b = 0.931 + 2.53 * std::sqrt(rate), scale = 1.1239 + 1.1328 / (b - 3.4);
  const Hat hat{-0.059 + 0.02483 * b, b, rate + 0.43};
  while (true) {
    const Hat::Candidate candidate = hat.propose(engine);
    const double k = candidate.k;
    if (candidate.margin >= 0.07 && candidate.height <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (candidate.margin < 0.013 && candidate.height > candidate.margin)) continue;
    if (std::log(candidate.height * scale / hat.density(candidate)) <= k * std::log(rate) - rate - std::lgamma(k + 1))
      return k;
  }
}

double binomial_variate(RandomEngine& engine, double count, double p, bool is_float32) {
  if (count <= 0 || p <= 0) return 0;
  if (p >= 1) return count;
  if (!std::isfinite(count + p)) return count + p;
  if (p > 0.5) return count - binomial_variate(engine, count, 1 - p, is_float32);
  if (rounded(count * p, is_float32) < 10) return binomial_by_waiting(engine, count, p);
  return binomial_by_rejection(engine, count, p, is_float32);
}

}  // namespace tt
