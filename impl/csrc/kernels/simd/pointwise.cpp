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
    narrow_entry_in_halves(
        "gelu", [](auto x) { return log_of_both_tails(x); },
        [](auto tails, auto x) { return x * normal_cdf(x, tails); }),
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
