// Special functions of floats, to a few units in the last place. The coefficients are least-squares fits, in relative
// error at Chebyshev nodes, of the function that the comment beside them names.
#include "kernels/simd/formulas.h"
#include "kernels/simd/whole.h"
#include "special/functions.h"

namespace tt::TT_ISA {
namespace {

using V = Vec<float>;

// erfinv(y) / y, for w = −log(1 − y²) up to 16.8. The variable is that of Giles, "Approximating the erfinv function".
TT_INLINE V inverse_ratio(V w) {
  const V near = polynomial(w - 2, 1.3772153f, 0.24976815f, -0.0019681912f, -0.0016924571f, 0.00021598967f,
                            7.868277e-06f, -4.889456e-06f, 2.1615429e-07f, 6.900174e-08f);
  const V far =
      polynomial(sqrt(w) - 3, 2.8329768f, 1.0016748f, 0.009445778f, -0.0076350966f, 0.0056821313f, -0.0036035762f,
                 0.0014997758f, -5.503039e-05f, -0.00032306684f, 0.00012125941f, 2.2225162e-08f);
  return w < 4 ? near : w == kInfinity<float> ? w : far;
}

// Takes the half-line to [−1, 1].
TT_INLINE V folded(V a) { return 1 - 8 / (a + 4); }

// The rest are series from the DLMF, summed in double so that their cancellation does not reach a float.
using Wide = Vec<double>;
constexpr double kPi = 3.141592653589793;

// Past 4 by the continued fraction 7.9.1.
TT_INLINE Wide erfc_of_size(Wide a) {
  const auto is_far = a > 4;
  if (!any(is_far)) return exp_in_range(coarse_log_erfc(a));
  Wide above = a, below = constant<Wide>(1);
  TT_UNROLLED for (int k = 8; k > 0; --k) {
    const Wide next = fma(a, above, below * (0.5 * k));
    below = above, above = next;
  }
  return exp_in_range(is_far ? -a * a : coarse_log_erfc(a)) *
         (is_far ? below / above * 0.5641895835477563 : constant<Wide>(1));
}

// Stirling's series (5.11.1) eight steps up, and the reflection formula (5.5.3) below zero.
[[gnu::noinline]] Wide log_gamma(Wide x) {
  const Wide a = abs(x), up = a + 8, inverse = 1 / up;
  Wide steps = a;
  TT_UNROLLED for (int k = 1; k < 8; ++k) steps *= a + static_cast<double>(k);
  const Wide series = inverse * polynomial(inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188,
                                           -691.0 / 360360);
  const Wide stirling = (up - 0.5) * log(up) - up + 0.9189385332046728 + series;
  const Wide wave = abs(sin((a - round(a)) * kPi));
  const Wide rest = log(x < 0 ? steps / a * kPi / wave : 1 / steps);
  const Wide result = x < 0 ? rest - stirling : rest + stirling;
  return a == kInfinity<double> ? a : ((x == 1) | (x == 2)) ? Wide{} : x > 1e30 ? x * (log(x) - 1) : result;
}

// ψ and ψ′, likewise by their series (5.11.2, 5.15.8) and their reflections (5.5.4, 5.15.6).
[[gnu::noinline]] Wide digamma(Wide x) {
  const Wide a = x < 0 ? 1 - x : x, up = a + 8, inverse = 1 / up, z = inverse * inverse;
  Wide above = {}, below = constant<Wide>(1);
  TT_UNROLLED for (int k = 0; k < 8; ++k) above = fma(above, a + double(k), below), below *= a + double(k);
  const Wide series =
      z * polynomial(z, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760, 1.0 / 12);
  const Wide result = log(up) - 0.5 * inverse - series - above / below, angle = (x - round(x)) * kPi;
  return x < 0 ? result - kPi * cos(angle) / sin(angle) : result;
}

[[gnu::noinline]] Wide trigamma(Wide x, Wide angle) {
  const Wide a = x < 0.5 ? 1 - x : x, inverse = 1 / (a + 8), z = inverse * inverse;
  Wide above = {}, below = constant<Wide>(1);
  TT_UNROLLED for (int k = 0; k < 8; ++k) {
    const Wide square = (a + double(k)) * (a + double(k));
    above = fma(above, square, below), below *= square;
  }
  const Wide series = z * polynomial(z, 1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730);
  const Wide result = above / below + (1 + 0.5 * inverse + series) * inverse, sine = sin(x < 0.5 ? angle : Wide{});
  return x < 0.5 ? kPi * kPi / (sine * sine) - result : result;
}

TT_INLINE V polygamma(V x, float order) {
  const auto scalar = [order](float one) { return special::polygamma(one, order, true); };
  if (order > 1) return mend_lanes(x, ~Bits<V>{}, scalar, x);
  // The angle is rounded as PyTorch's is, which decides the result near a pole.
  const V result = order ? in_double(trigamma, x, x * static_cast<float>(kPi)) : in_double(digamma, x);
  return mend_lanes(result, ~(abs(x) < 1e15f) | ((x <= 0) & (x == round(x))), scalar, x);
}

// K of order 0 or 1: up to 2 by the series 10.31.1, and past it by the trapezoid rule on the integral 10.32.8.
template <int Order, bool IsScaled>
[[gnu::noinline]] Wide bessel_k(Wide x) {
  const auto is_far = x > 2;
  const Wide near = is_far ? constant<Wide>(1) : x, inverse = 1 / x;
  Wide gap = log(near * 0.5) + (0.5772156649015329 - Order / 2.0), term = constant<Wide>(1), series = gap;
  TT_UNROLLED for (int k = 1; k <= 8; ++k) {
    gap -= (k + Order / 2.0) / (k * (k + Order)), term *= near * near * (0.25 / (k * (k + Order)));
    series = fma(term, gap, series);
  }
  Wide integral = {};
  if (any(is_far)) {
    // exp(−s²) at s = k / 2 is the product of the first k odd powers of exp(−1/4).
    constexpr double kRatio = 0.7788007830714049;
    double weight = 1, odd_power = kRatio;
    for (int k = 0; k < 10; ++k, weight *= odd_power, odd_power *= kRatio * kRatio)
      integral += (k ? weight : 0.5) * (1 + Order * 0.25 * k * k * inverse) / sqrt(2 * x + 0.25 * k * k);
  }
  const Wide result = is_far ? integral : Order ? inverse + near * 0.5 * series : -series;
  const Wide exponent = IsScaled ? (is_far ? Wide{} : x) : (is_far ? -x : Wide{});
  return x == 0 ? splat(kInfinity<double>) : result * exp(exponent);
}

// J or Y of order 0 or 1: up to 12 by the power series 10.2.2 and 10.8.1, and past it by Hankel's expansion 10.17.3.
template <int Order, bool IsSecond>
[[gnu::noinline]] Wide bessel(Wide x) {
  const Wide a = abs(x);
  const auto is_far = a > 12;
  Wide result = {};
  if (any(~is_far)) {
    const Wide near = is_far ? constant<Wide>(1) : a, step = near * near * -0.25;
    Wide term = constant<Wide>(1), first = term, second = constant<Wide>(Order);
    double harmonics = Order;
#pragma GCC unroll 28
    for (int k = 1; k <= 28; ++k) {
      term *= step * (1.0 / (k * (k + Order))), harmonics += 1.0 / k + 1.0 / (k + Order);
      first += term, second = fma(term, splat(harmonics), second);
    }
    if constexpr (Order) first *= near * 0.5, second = second * (near * 0.5) + 2 / near;
    result = IsSecond ? (2 * (log(near * 0.5) + 0.5772156649015329) * first - second) * (1 / kPi) : first;
    if constexpr (IsSecond) result = a == 0 ? splat(-kInfinity<double>) : result;
  }
  if (any(is_far)) {
    const Wide far = is_far ? a : constant<Wide>(12), inverse = 1 / far;
    Wide term = constant<Wide>(1), parts[2] = {term, {}};
#pragma GCC unroll 18
    for (int k = 1; k <= 18; ++k) {
      term *= inverse * ((4.0 * Order - (2 * k - 1) * (2 * k - 1)) / (8 * k));
      parts[k % 2] += k & 2 ? -term : term;
    }
    // √2 times the cosine and the sine of x − π/4; each order, and the second kind, turns those back by π/2.
    const Wide c = cos(far), s = sin(far), waves[] = {c + s, s - c, -c - s, c - s};
    const Wide sum = parts[0] * waves[Order + IsSecond] - parts[1] * waves[Order + IsSecond + 1];
    result = is_far ? sum * sqrt(inverse * (1 / kPi)) : result;
  }
  if constexpr (IsSecond) return x < 0 ? constant<Wide>(__builtin_nan("")) : result;
  return Order ? times_sign_of(result, x) : result;
}

// The polynomial is exp(−x) I₀(x) √(x + 1).
TT_INLINE V scaled_i0(V x) {
  return polynomial(folded(abs(x)), 0.46287027f, -0.13507439f, 0.1578967f, -0.18550701f, 0.16667415f, -0.043711122f,
                    -0.1123463f, 0.11115354f, 0.039869603f, -0.08177463f, -0.024075368f, 0.051456098f, 0.011183024f,
                    -0.021266619f, -0.0026010452f, 0.0041953493f) /
         sqrt(abs(x) + 1);
}

// The polynomial is exp(−x) I₁(x) √(x + 1) (x + 1) / x.
TT_INLINE V scaled_i1(V x) {
  const V a = abs(x), share = a < 0x1p30f ? a / (a + 1) : constant<V>(1);
  const V fitted = polynomial(folded(a), 0.49962386f, -0.1676852f, 0.07529456f, 0.057748843f, -0.16522838f, 0.12873684f,
                              0.04307844f, -0.12090899f, -0.004502981f, 0.08806432f, 0.0031847467f, -0.05474205f,
                              -0.0028477411f, 0.02261029f, 0.0008686618f, -0.0043529468f);
  const V size = fitted * share / sqrt(a + 1);
  return x < 0 ? -size : size;
}

constexpr LoopTable::Entry kEntries[] = {
    float_entry("erfc",
                [](V x) {
                  const V tail = in_double([](Wide a) { return erfc_of_size(a); }, min(constant<V>(11), abs(x)));
                  return x < 0 ? 2 - tail : tail;
                }),
    float_entry("lgamma", [](V x) { return in_double([](Wide a) { return log_gamma(a); }, x); }),
    float_entry("digamma", [](V x) { return polygamma(x, 0); }),
    float_entry("_polygamma", [](V x, V order) { return polygamma(x, order[0]); }),
    float_entry("modified_bessel_k0", [](V x) { return in_double(bessel_k<0, false>, x); }),
    float_entry("modified_bessel_k1", [](V x) { return in_double(bessel_k<1, false>, x); }),
    float_entry("scaled_modified_bessel_k0", [](V x) { return in_double(bessel_k<0, true>, x); }),
    float_entry("scaled_modified_bessel_k1", [](V x) { return in_double(bessel_k<1, true>, x); }),
    float_entry("spherical_bessel_j0",
                [](V x) {
                  const V ratio = in_double([](Wide a) { return sin(a) / a; }, x);
                  return x == 0 ? constant<V>(1) : abs(x) == kInfinity<float> ? V{} : ratio;
                }),
    float_entry("bessel_j0", [](V x) { return in_double([](Wide a) { return bessel<0, false>(a); }, x); }),
    float_entry("bessel_j1", [](V x) { return in_double([](Wide a) { return bessel<1, false>(a); }, x); }),
    float_entry("bessel_y0", [](V x) { return in_double([](Wide a) { return bessel<0, true>(a); }, x); }),
    float_entry("bessel_y1", [](V x) { return in_double([](Wide a) { return bessel<1, true>(a); }, x); }),
    float_entry("erfinv", [](V y) { return y * inverse_ratio(-log((1 - y) * (1 + y))); }),
    float_entry("ndtri",
                [](V p) {
                  const V w = -log(4 * p * (1 - p));
                  return mend_lanes((2 * p - 1) * 1.4142135f * inverse_ratio(w), w > 16, special::normal_quantile, p);
                }),
    float_entry("i0e", [](V x) { return scaled_i0(x); }),
    float_entry("i1e", [](V x) { return scaled_i1(x); }),
    float_entry("i1", [](V x) { return scaled_i1(x) * exp(abs(x)); }),
    float_entry("modified_bessel_i1", [](V x) { return scaled_i1(x) * exp(abs(x)); }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(SpecialKernels)
