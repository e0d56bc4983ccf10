// Orthogonal polynomials of floats. All lanes climb their recurrence together, in double, and each stops at its degree.
#include "kernels/simd/formulas.h"
#include "kernels/simd/whole.h"
#include "special/functions.h"

namespace tt::TT_ISA {
namespace {

using V = Vec<float>;
using Wide = Vec<double>;
using special::Chebyshev;

constexpr float kHighestDegree = 32;

// next(k, x, pₖ, pₖ₋₁) gives pₖ₊₁. Higher degrees, and results that are not finite, are left to `scalar`.
template <class Next, class Scalar>
TT_INLINE V climb(V points, V degrees, Next next, Scalar scalar) {
  const auto is_low = abs(degrees) <= kHighestDegree;
  const V result = in_double(
      [next](Wide x, Wide n) {
        Wide before = {}, current = constant<Wide>(1), reached = n < 0 ? Wide{} : current;
        for (double k = 0, highest = max_lane(n); k < highest; ++k) {
          const Wide after = next(k, x, current, before);
          before = current, current = after, reached = n > k ? after : reached;
        }
        return reached;
      },
      points, is_low ? trunc(degrees) : V{});
  return mend_lanes(result, ~(is_low & (abs(result) < kInfinity<float>)), scalar, points, degrees);
}

template <Chebyshev kind>
TT_INLINE V chebyshev(V points, V degrees) {
  constexpr double kShift = kind == Chebyshev::V ? -1 : kind == Chebyshev::W ? 1 : 0;
  return climb(
      points, degrees,
      [](double k, Wide x, Wide current, Wide before) {
        if (k == 0) return kind == Chebyshev::T ? x : 2 * x + kShift;
        return 2 * x * current - before;
      },
      [](float x, float n) { return special::chebyshev(kind, x, n); });
}

template <int Weight>
TT_INLINE V hermite(V points, V degrees) {
  return climb(
      points, degrees, [](double k, Wide x, Wide current, Wide before) { return Weight * (x * current - k * before); },
      [](float x, float n) { return special::hermite<float>(Weight, x, n); });
}

constexpr LoopTable::Entry kEntries[] = {
    float_entry("chebyshev_polynomial_t", [](V x, V n) { return chebyshev<Chebyshev::T>(x, n); }),
    float_entry("chebyshev_polynomial_u", [](V x, V n) { return chebyshev<Chebyshev::U>(x, n); }),
    float_entry("chebyshev_polynomial_v", [](V x, V n) { return chebyshev<Chebyshev::V>(x, n); }),
    float_entry("chebyshev_polynomial_w", [](V x, V n) { return chebyshev<Chebyshev::W>(x, n); }),
    float_entry("shifted_chebyshev_polynomial_t", [](V x, V n) { return chebyshev<Chebyshev::T>(2 * x - 1, n); }),
    float_entry("shifted_chebyshev_polynomial_u", [](V x, V n) { return chebyshev<Chebyshev::U>(2 * x - 1, n); }),
    float_entry("shifted_chebyshev_polynomial_v", [](V x, V n) { return chebyshev<Chebyshev::V>(2 * x - 1, n); }),
    float_entry("shifted_chebyshev_polynomial_w", [](V x, V n) { return chebyshev<Chebyshev::W>(2 * x - 1, n); }),
    float_entry("hermite_polynomial_h", [](V x, V n) { return hermite<2>(x, n); }),
    float_entry("hermite_polynomial_he", [](V x, V n) { return hermite<1>(x, n); }),
    float_entry("laguerre_polynomial_l",
                [](V points, V degrees) {
                  const auto next = [](double k, Wide x, Wide current, Wide before) {
                    return ((2 * k + 1 - x) * current - k * before) / (k + 1);
                  };
                  return climb(points, degrees, next, special::laguerre<float>);
                }),
    float_entry("legendre_polynomial_p",
                [](V points, V degrees) {
                  const auto next = [](double k, Wide x, Wide current, Wide before) {
                    return ((2 * k + 1) * x * current - k * before) / (k + 1);
                  };
                  return climb(points, degrees, next, special::legendre<float>);
                }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(PolynomialKernels)
