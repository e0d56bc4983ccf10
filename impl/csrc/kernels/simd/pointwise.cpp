#include "kernels/simd/formulas.h"
#include "kernels/simd/whole.h"

namespace tt::TT_ISA {
namespace {

// An `fma` whose product cannot overflow on its own, even on a CPU that rounds it first.
template <class V>
TT_INLINE V fused(V a, V b, V c) {
  const V result = fma(a, b, c);
#if defined(__AVX2__) || defined(__aarch64__)
  return result;
#else
  const auto exact = [](double x, double y, double z) { return __builtin_fma(x, y, z); };
  return mend_lanes(result, result - result != 0, exact, a, b, c);
#endif
}

template <class V>
TT_INLINE V log_of_both_tails(V x) {
  return coarse_log_erfc(abs(x) * constant<V>(0.7071067811865476));
}

template <class V>
TT_INLINE V normal_cdf(V x, V log_of_tails) {
  const V tail = coarse_erfc(log_of_tails) * constant<V>(0.5);
  return x > 0 ? 1 - tail : tail;
}

#if defined(__AVX512F__)
// For floats a register holds a table, so the tail is a polynomial around the nearest of 16 points, 3/8 apart. From the
// last on it is too small to change 1. Each row holds one power's coefficients.
TT_INLINE Floats normal_cdf_by_table(Floats x) {
  static constexpr Floats kTerms[] = {
      {0.5f, 0.35383025f, 0.22662735f, 0.13029452f, 0.0668072f, 0.03039636f, 0.012224473f, 0.0043324484f, 0.001349898f,
       0.00036907845f, 8.8417284e-05f, 1.8536737e-05f, 3.397673e-06f, 5.440423e-07f, 7.60496e-08f},
      {-0.39894226f, -0.3718551f, -0.30113742f, -0.21187663f, -0.1295176f, -0.06878629f, -0.031739667f, -0.012724185f,
       -0.0044318456f, -0.0013411148f, -0.00035259273f, -8.0538994e-05f, -1.598319e-05f, -2.7557758e-06f,
       -4.1280586e-07f},
      {-3.0938028e-07f, 0.06971804f, 0.112925276f, 0.11917999f, 0.09713827f, 0.06448796f, 0.035707563f, 0.016700644f,
       0.0066477163f, 0.0022630433f, 0.0006610525f, 0.00016608486f, 3.5952846e-05f, 6.714614e-06f, 1.0830303e-06f},
      {0.06649733f, 0.053263877f, 0.02195514f, -0.009380556f, -0.026981251f, -0.028837614f, -0.021488708f,
       -0.012491853f, -0.0059095267f, -0.0023230435f, -0.00076799525f, -0.00021516156f, -5.1347684e-05f,
       -1.0476817e-05f, -1.8326472e-06f},
      {-6.5021086e-05f, -0.016384989f, -0.022798505f, -0.017163057f, -0.0060959063f, 0.0027010206f, 0.0060905917f,
       0.0054001207f, 0.0033291467f, 0.0015916117f, 0.0006157411f, 0.00019694549f, 5.274473e-05f, 1.19243505e-05f,
       2.288478e-06f},
      {-0.009739627f, -0.0068159606f, 0.00020349894f, 0.0052669602f, 0.005806438f, 0.0032287515f, 0.00043056998f,
       -0.000969631f, -0.0010955145f, -0.0007072704f, -0.00033428962f, -0.00012432494f, -3.7583566e-05f, -9.401187e-06f,
       -1.9674949e-06f}};
  const Floats size = min(splat(5.625f), abs(x)), rounder = constant<Floats>(kRounder<Floats>);
  const Floats place = fma(size, splat(8.0f / 3), rounder), rest = fma(place - rounder, splat(-0.375f), size);
  const auto term = [&](int power) {
    return _mm512_maskz_permutexvar_ps(0xffff, bit_cast<__m512i>(place), kTerms[power]);
  };
  Floats tail = term(5);
  TT_UNROLLED for (int power = 4; power >= 0; --power) tail = fma<Floats>(tail, rest, term(power));
  return x > 0 ? 1 - tail : tail;
}
#endif

constexpr LoopTable::Entry gelu_entry() {
  constexpr auto first = [](auto x) { return log_of_both_tails(x); };
  constexpr auto second = [](auto tails, auto x) { return x * normal_cdf(x, tails); };
#if defined(__AVX512F__)
  using Formula = decltype([](Floats x) { return x * normal_cdf_by_table(x); });
  return {.name = "gelu",
          .for_float = run<float, Formula, 0>,
          .for_double = run_in_halves<double, decltype(first), decltype(second), 0>,
          .narrow = {{run<Half, Formula, 0>, {}}, {run<BFloat16, Formula, 0>, {}}}};
#else
  return narrow_entry_in_halves("gelu", first, second);
#endif
}

// GELU's tanh form is x sigmoid(x (kGeluLinear + kGeluCubic x²)).
constexpr double kGeluLinear = 1.5957691216057308, kGeluCubic = kGeluLinear * 0.044715;

template <class V>
TT_INLINE V gelu_gate(V x) {
  return sigmoid(x * polynomial(x * x, kGeluLinear, kGeluCubic));
}

constexpr LoopTable::Entry kEntries[] = {
    narrow_holding_entry("add", [](auto a, auto b) { return a + b; }),
    narrow_holding_entry("sub", [](auto a, auto b) { return a - b; }),
    narrow_holding_entry("mul", [](auto a, auto b) { return a * b; }),
    narrow_holding_entry("div", [](auto a, auto b) { return a / b; }),
    entry("add_scaled", [](auto a, auto b, auto factor) { return fused(b, factor, a); }),
    entry("addcmul", [](auto a, auto b, auto c, auto value) { return fused(value * b, c, a); }),
    entry("addcdiv", [](auto a, auto b, auto c, auto value) { return a + value * b / c; }),
    entry("lerp",
          []<class V>(V start, V end, V weight) {
            // Starting from the nearer end makes both ends exact.
            const auto near_start = abs(weight) < constant<V>(0.5);
            return fused(near_start ? weight : weight - 1, end - start, near_start ? start : end);
          }),
    narrow_holding_entry("maximum", [](auto a, auto b) { return a != a ? a : max(a, b); }),
    narrow_holding_entry("minimum", [](auto a, auto b) { return a != a ? a : min(a, b); }),

    narrow_entry("neg", [](auto x) { return -x; }),
    narrow_entry("abs", [](auto x) { return abs(x); }),
    narrow_entry("square", [](auto x) { return x * x; }),
    narrow_entry("sqrt", [](auto x) { return sqrt(x); }),
    narrow_entry("rsqrt", [](auto x) { return 1 / sqrt(x); }),
    entry("reciprocal", [](auto x) { return 1 / x; }),
    narrow_entry("exp", [](auto x) { return exp(x); }),
    entry("expm1", [](auto x) { return expm1(x); }),
    entry("log", [](auto x) { return log(x); }),
    entry("log1p", [](auto x) { return log1p(x); }),
    entry("sin", [](auto x) { return sin(x); }),
    entry("cos", [](auto x) { return cos(x); }),
    narrow_entry("tanh", [](auto x) { return tanh(x); }),
    entry("erf", [](auto x) { return erf(x); }),

    narrow_entry("relu", []<class V>(V x) { return max(V{}, x); }),
    narrow_entry("sigmoid", [](auto x) { return sigmoid(x); }),
    narrow_entry("silu", [](auto x) { return x / (1 + exp(-x)); }),
    gelu_entry(),
    narrow_entry("gelu_tanh", [](auto x) { return x * gelu_gate(x); }),

    entry("relu_backward", []<class V>(V result, V grad) { return result <= 0 ? V{} : grad; }),
    entry("tanh_backward", []<class V>(V grad, V result) { return grad * fma(-result, result, constant<V>(1)); }),
    entry("sigmoid_backward", [](auto grad, auto result) { return grad * (1 - result) * result; }),
    entry("silu_backward",
          []<class V>(V grad, V x) {
            const V gate = sigmoid(x);
            return grad * gate * fma(x, 1 - gate, constant<V>(1));
          }),
    entry_in_halves<0, 1>(
        "gelu_backward", [](auto, auto x) { return log_of_both_tails(x); },
        []<class V>(V tails, V grad, V x) {
          const V density = exp(x * x * constant<V>(-0.5)) * constant<V>(0.3989422804014327);
          return grad * fma(x, density, normal_cdf(x, tails));
        }),
    entry("gelu_tanh_backward",
          []<class V>(V grad, V x) {
            const V gate = gelu_gate(x);
            return grad * fma(x * gate * (1 - gate), polynomial(x * x, kGeluLinear, 3 * kGeluCubic), gate);
          }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(PointwiseKernels)
