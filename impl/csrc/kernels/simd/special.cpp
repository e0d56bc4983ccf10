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

constexpr LoopTable::Entry kEntries[] = {
    float_entry("erfc",
                [](V x) {
                  const V tail = in_double([](auto a) { return coarse_erfc(coarse_log_erfc(a)); }, abs(x));
                  return mend_lanes(x < 0 ? 2 - tail : tail, x > 4, [](float a) { return __builtin_erfcf(a); }, x);
                }),
    float_entry("erfinv", [](V y) { return y * inverse_ratio(-log((1 - y) * (1 + y))); }),
    float_entry("ndtri",
                [](V p) {
                  const V w = -log(4 * p * (1 - p));
                  return mend_lanes((2 * p - 1) * 1.4142135f * inverse_ratio(w), w > 16, special::normal_quantile, p);
                }),
    float_entry("i0e",
                [](V x) {
                  // exp(−x) I₀(x) √(x + 1)
                  return polynomial(folded(abs(x)), 0.46287027f, -0.13507439f, 0.1578967f, -0.18550701f, 0.16667415f,
                                    -0.043711122f, -0.1123463f, 0.11115354f, 0.039869603f, -0.08177463f, -0.024075368f,
                                    0.051456098f, 0.011183024f, -0.021266619f, -0.0026010452f, 0.0041953493f) /
                         sqrt(abs(x) + 1);
                }),
    float_entry("i1e",
                [](V x) {
                  // exp(−x) I₁(x) √(x + 1) (x + 1) / x
                  const V a = abs(x), share = a < 0x1p30f ? a / (a + 1) : constant<V>(1);
                  return times_sign_of(
                      polynomial(folded(a), 0.49962386f, -0.1676852f, 0.07529456f, 0.057748843f, -0.16522838f,
                                 0.12873684f, 0.04307844f, -0.12090899f, -0.004502981f, 0.08806432f, 0.0031847467f,
                                 -0.05474205f, -0.0028477411f, 0.02261029f, 0.0008686618f, -0.0043529468f) *
                          share / sqrt(a + 1),
                      x);
                }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(SpecialKernels)
