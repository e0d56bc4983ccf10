// The loops of torch.special. Their derivatives are in torchtwin/_ops/pointwise/special.py.
#include "ops/pointwise/building_blocks.h"
#include "special/functions.h"

namespace tt {
namespace {

using namespace special;

constexpr uint32_t kSpecial = kFunction | kOutCasts;

template <DTypeSet dtypes = kWideFloats, class F>
Declaration def_special(const char* signature, F formula, uint32_t forms = kSpecial) {
  return def(pointwise<dtypes>(signature, Promotion::IntToFloat, formula).costly(), forms);
}

// In the operand's own precision the growth overflows before the result would, and PyTorch's does so.
template <class T>
T growing_bessel(int order, T x) {
  return std::abs(x) > 88 && std::isfinite(x) && std::isinf(std::exp(std::abs(x))) ? (order ? x : 1) * INFINITY
                                                                                   : bessel_i(order, x, false);
}

template <Chebyshev kind>
void def_chebyshev(const char* plain, const char* shifted) {
  def_special(plain, [](auto x, auto n) { return chebyshev(kind, x, n); });
  def_special(shifted, [](auto x, auto n) { return chebyshev(kind, 2 * x - 1, n); });
}

const Family family([] {
  def(pointwise<kFloats>("erf(input)", Promotion::IntToFloat, [](auto x) { return std::erf(x); })
          .slope(kX0, [](const Point& p) { return 1.1283791670955126 * apply("exp", -(p.x[0] * p.x[0])) * p.grad; }),
      kUnaryForms)
      .alias("special.erf");
  def_special<kFloats>("erfc(input)", [](auto x) { return std::erfc(x); }, kUnaryForms).alias("special.erfc");
  def_special<kFloats>("erfinv(input)", [](double x) { return erf_inverse(x); }, kAllForms).alias("special.erfinv");
  def_special("special.erfcx(input)", [](double x) { return scaled_erfc(x); });
  def_special("special.ndtri(input)", [](double x) { return normal_quantile(x); });
  def_special("special.log_ndtr(input)", [](double x) { return log_normal_cdf(x); });

  def_special<kFloats>("lgamma(input)", [](auto x) { return std::lgamma(x); }, kAllForms).alias("special.gammaln");
  def_special<kFloats>(
      "digamma(input)", [](double x) { return digamma(x); }, kAllForms)
      .alias("special.digamma")
      .alias("special.psi");
  def_special<kFloats>(
      "_polygamma(input, n: Scalar)", [](auto x, auto n) { return polygamma(x, n, sizeof x == 4); }, kFunction);
  def_special("special.zeta(input: Either, other)", [](double s, double q) { return zeta(s, q); });
  def(pointwise<kFloats>("igamma(input, other: Tensor)", Promotion::Common,
                         [](double a, double x) { return lower_gamma(a, x); })
          .costly(),
      kAllForms)
      .alias("special.gammainc");
  def(pointwise<kFloats>("igammac(input, other: Tensor)", Promotion::Common,
                         [](double a, double x) { return upper_gamma(a, x); })
          .costly(),
      kAllForms)
      .alias("special.gammaincc");
  def_special(
      "_standard_gamma_grad(input, output: Tensor)", [](double a, double x) { return gamma_sample_slope(a, x); },
      kFunction);
  def_special(
      "_dirichlet_grad(x, alpha: Tensor, total: Tensor)",
      [](double x, double a, double total) { return beta_sample_slope(x, a, total); }, kFunction);

  constexpr auto i0 = [](auto x) { return growing_bessel(0, x); };
  constexpr auto i1 = [](auto x) { return growing_bessel(1, x); };
  def_special<kFloats>("i0(input)", i0, kUnaryForms).alias("special.i0");
  def_special<kFloats>("special.i1(input)", i1);
  def_special<kFloats>("special.i0e(input)", [](double x) { return bessel_i(0, x, true); });
  def_special<kFloats>("special.i1e(input)", [](double x) { return bessel_i(1, x, true); });
  def_special("special.modified_bessel_i0(input)", i0);
  def_special("special.modified_bessel_i1(input)", i1);
  def_special("special.modified_bessel_k0(input)", [](double x) { return bessel_k(0, x, false); });
  def_special("special.modified_bessel_k1(input)", [](double x) { return bessel_k(1, x, false); });
  def_special("special.scaled_modified_bessel_k0(x)", [](double x) { return bessel_k(0, x, true); });
  def_special("special.scaled_modified_bessel_k1(x)", [](double x) { return bessel_k(1, x, true); });
  // PyTorch has NaN at the infinities, where the C library has the limit.
  def_special("special.bessel_j0(input)", [](double x) { return std::isinf(x) ? NAN : ::j0(x); });
  def_special("special.bessel_j1(input)", [](double x) { return std::isinf(x) ? NAN : ::j1(x); });
  def_special("special.bessel_y0(input)", [](double x) { return std::isinf(x) ? NAN : ::y0(x); });
  def_special("special.bessel_y1(input)", [](double x) { return std::isinf(x) ? NAN : ::y1(x); });
  def_special("special.spherical_bessel_j0(x)", [](double x) {
    return x == 0 ? 1 : std::isinf(x) ? 0 : std::sin(x) / x;
  });
  def_special("special.airy_ai(x)", [](double x) { return airy_ai(x); });

  def_chebyshev<Chebyshev::T>("special.chebyshev_polynomial_t(x: Either, n)",
                              "special.shifted_chebyshev_polynomial_t(x: Either, n)");
  def_chebyshev<Chebyshev::U>("special.chebyshev_polynomial_u(x: Either, n)",
                              "special.shifted_chebyshev_polynomial_u(x: Either, n)");
  def_chebyshev<Chebyshev::V>("special.chebyshev_polynomial_v(x: Either, n)",
                              "special.shifted_chebyshev_polynomial_v(x: Either, n)");
  def_chebyshev<Chebyshev::W>("special.chebyshev_polynomial_w(x: Either, n)",
                              "special.shifted_chebyshev_polynomial_w(x: Either, n)");
  def_special("special.hermite_polynomial_h(x: Either, n)", []<class T>(T x, T n) { return hermite<T>(2, x, n); });
  def_special("special.hermite_polynomial_he(x: Either, n)", []<class T>(T x, T n) { return hermite<T>(1, x, n); });
  def_special("special.laguerre_polynomial_l(x: Either, n)", [](auto x, auto n) { return laguerre(x, n); });
  def_special("special.legendre_polynomial_p(x: Either, n)", [](auto x, auto n) { return legendre(x, n); });
});

}  // namespace
}  // namespace tt
