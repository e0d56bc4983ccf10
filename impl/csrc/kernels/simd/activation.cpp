// The less common activations and their gradients; pointwise.cpp has those of most networks.
#include "kernels/simd/formulas.h"

namespace tt::TT_ISA {
namespace {

// tanh(log(1 + e)), for e = exp(x).
template <class V>
TT_INLINE V mish_gate(V e) {
  const V excess = e * (e + 2);
  return excess / (excess + 2);
}

// Past 20 the gate is 1, and the square of the exponential would soon overflow.
template <class V>
TT_INLINE V capped_exp(V x) {
  return exp(min(constant<V>(20), x));
}

template <class V>
TT_INLINE V ramp_to_six(V x) {
  return min(constant<V>(6), max(V{}, x + 3));
}

constexpr LoopTable::Entry kEntries[] = {
    entry("leaky_relu", [](auto x, auto slope) { return x > 0 ? x : x * slope; }),
    entry("leaky_relu_backward", [](auto grad, auto x, auto slope) { return x > 0 ? grad : grad * slope; }),
    entry("elu",
          [](auto x, auto depth, auto scale, auto rate) { return x <= 0 ? expm1(x * rate) * depth : x * scale; }),
    entry("elu_backward", [](auto grad, auto x, auto depth, auto scale,
                             auto rate) { return x <= 0 ? grad * rate * depth * exp(x * rate) : grad * scale; }),
    entry("softplus",
          [](auto x, auto beta, auto threshold) { return x * beta > threshold ? x : log1p(exp(x * beta)) / beta; }),
    entry("softplus_backward",
          []<class V>(V grad, V x, V beta, V threshold) {
            const V e = exp(x * beta);
            return x * beta > threshold ? grad : grad * e / (e + 1);
          }),
    entry("logsigmoid", []<class V>(V x) { return min(V{}, x) - log1p(exp(-abs(x))); }),
    entry("log_sigmoid_backward",
          []<class V>(V grad, V x) {
            const V e = exp(-abs(x));
            return grad * ((x < 0 ? constant<V>(1) : e) / (1 + e));
          }),
    entry("mish", [](auto x) { return x * mish_gate(capped_exp(x)); }),
    entry("mish_backward",
          []<class V>(V grad, V x) {
            const V e = capped_exp(x), gate = mish_gate(e);
            return grad * (gate + x * (e / (1 + e)) * (1 - gate * gate));
          }),
    entry("hardsigmoid", [](auto x) { return ramp_to_six(x) / 6; }),
    // PyTorch's sixth has float's precision.
    entry("hardsigmoid_backward", []<class V>(V grad, V x) { return abs(x) < 3 ? grad * constant<V>(1.0f / 6) : V{}; }),
    entry("hardswish", [](auto x) { return x * ramp_to_six(x) / 6; }),
    entry("hardswish_backward",
          []<class V>(V grad, V x) { return x <= -3 ? V{}
                                            : x < 3 ? grad * (x / 3 + constant<V>(0.5))
                                                    : grad; }),
    entry("hardtanh_backward",
          []<class V>(V grad, V x, V low, V high) { return x <= low    ? V{}
                                                           : x >= high ? V{}
                                                                       : grad; }),
    entry("threshold", [](auto x, auto limit, auto value) { return x <= limit ? value : x; }),
    entry("hardshrink", []<class V>(V x, V width) { return abs(x) <= width ? V{} : x; }),
    entry("softshrink", [](auto x, auto width) { return x > width    ? x - width
                                                        : x < -width ? x + width
                                                                     : x * 0; }),
    entry("scale_masked", [](auto x, auto mask, auto scale) { return x * (mask * scale); }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(ActivationKernels)
