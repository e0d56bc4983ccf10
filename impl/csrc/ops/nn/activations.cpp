// Activations. Each gradient is one fused op, `NAME_backward(grad, ...)`. That is linear in `grad`, so it is its own
// slope there, and its other slope holds the second derivative. kernels/simd has the formulas for floats.
#include "base/limits.h"
#include "ops/pointwise/building_blocks.h"
#include "ops/pointwise/clamping.h"

namespace tt {
namespace {

constexpr int kTwo = kX0 | kX1, kThree = kTwo | kX2, kFour = kThree | kX3;

// For the second derivatives: both gradients' product.
Tensor both_grads(const Point& p) { return p.grad * p.x[0]; }

Tensor logistic_slope(const Tensor& gate) { return gate * (1 - gate); }

// The result comes first, so that the gradient takes its layout.
const Pointwise relu_backward =
    tuned_pointwise("relu_backward(result, grad)", 2).slope(kNothing, flat).slope(kX0, [](const Point& p) {
      return relu_backward({p.x[0], p.grad});
    });
const Pointwise relu = pointwise<kReals>("relu(input)", Promotion::Common, []<class T>(T x) {
                         return std::max(x, T(0));
                       }).slope(kResult, [](const Point& p) { return relu_backward({p.result, p.grad}); });

Tensor rectify(const Tensor& input, const Into& into) {
  require(input.dtype() != DType::Bool, "relu: not defined for bools");
  return relu({input}, into);
}

const Pointwise sigmoid_backward =
    pointwise<kInexact>("sigmoid_backward(grad, result)", Promotion::Common, []<class T>(T grad, T result) {
      if constexpr (is_complex_v<T>) result = std::conj(result);
      return grad * (T(1) - result) * result;
    }).slope(kX1, [](const Point& p) {
        return sigmoid_backward({p.grad, conj(p.x[1])});
      }).slope(kTwo, [](const Point& p) { return conj(p.grad) * p.x[0] * (1 - 2 * conj(p.x[1])); });

const Pointwise gelu_backward =
    tuned_pointwise("gelu_backward(grad, input)", 2).slope(kX1, itself<gelu_backward>).slope(kTwo, [](const Point& p) {
      const Tensor square = p.x[1] * p.x[1];
      return both_grads(p) * apply("exp", square * -0.5) * (2 - square) * 0.3989422804014327;
    });
const Pointwise gelu_tanh_backward =
    tuned_pointwise("gelu_tanh_backward(grad, input)", 2)
        .slope(kX1, itself<gelu_tanh_backward>)
        .slope(kTwo, [](const Point& p) {
          constexpr double kLinear = 1.5957691216057308, kCubic = kLinear * 0.044715;
          const Tensor &x = p.x[1], square = x * x, rate = kLinear + 3 * kCubic * square;
          // One less the gate would have few digits left where that is near 1.
          const Tensor logit = x * (kLinear + kCubic * square);
          const Tensor gate = apply("sigmoid", logit), rest = apply("sigmoid", -1 * logit);
          return both_grads(p) * gate * rest * (2 * rate + x * rate * rate * (rest - gate) + 6 * kCubic * square);
        });
const Pointwise exact_gelu = tuned_pointwise("gelu(input)", 1).slope(kX0, through<gelu_backward>);
const Pointwise tanh_gelu =
    tuned_pointwise("gelu_tanh(input)", 1).slope(kX0, through<gelu_tanh_backward>).node("GeluBackward0");

Tensor gelu(const Tensor& input, std::string_view approximate, const Into& into) {
  require(approximate == "none" || approximate == "tanh", "gelu: approximate must be \"none\" or \"tanh\", got \"",
          approximate, "\"");
  require_out_dtype("gelu", into, input.dtype());
  return (approximate == "none" ? exact_gelu : tanh_gelu)({input}, into);
}

const Pointwise silu_backward =
    tuned_pointwise("silu_backward(grad, input)", 2).slope(kX1, itself<silu_backward>).slope(kTwo, [](const Point& p) {
      const Tensor gate = apply("sigmoid", p.x[1]);
      return both_grads(p) * logistic_slope(gate) * (2 + p.x[1] * (1 - 2 * gate));
    });
const Pointwise silu = pointwise<kInexact>("silu(input)", Promotion::Common, []<class T>(T x) {
                         return x / (T(1) + std::exp(-x));
                       }).slope(kX0, through<silu_backward>);

const Pointwise mish_backward =
    tuned_pointwise("mish_backward(grad, input)", 2).slope(kX1, itself<mish_backward>).slope(kTwo, [](const Point& p) {
      const Tensor &x = p.x[1], gate = apply("sigmoid", x), t = apply("tanh", apply("nn.functional.softplus", x));
      return both_grads(p) * (1 - t * t) * gate * (2 + x * (1 - gate - 2 * t * gate));
    });
const Pointwise mish = tuned_pointwise("mish(input)", 1).slope(kX0, through<mish_backward>);

const Pointwise softplus_backward =
    tuned_pointwise("softplus_backward(grad, input, beta: Scalar, threshold: Scalar)", 4)
        .slope(kFour & ~kX0, itself<softplus_backward>)
        .slope(kFour, [](const Point& p) {
          const Tensor scaled = p.x[1] * p.x[2];
          return both_grads(p) * logistic_slope(apply("sigmoid", scaled)) * lt(scaled, p.x[3]) * p.x[2];
        });

const Pointwise log_sigmoid_backward =
    tuned_pointwise("log_sigmoid_backward(grad, input)", 2)
        .slope(kX1, itself<log_sigmoid_backward>)
        .slope(kTwo,
               [](const Point& p) { return -both_grads(p) * logistic_slope(apply("sigmoid", -apply("abs", p.x[1]))); });

const Pointwise logsigmoid =
    tuned_pointwise("logsigmoid(input)", 1).slope(kX0, through<log_sigmoid_backward>).node("LogSigmoidBackward0");

// scale x above zero, and depth (exp(rate x) - 1) below.
const Pointwise elu_backward =
    tuned_pointwise("elu_backward(grad, input, depth: Scalar, scale: Scalar, rate: Scalar)", 5)
        .slope((kFour | kX4) & ~kX0, itself<elu_backward>)
        .slope(kFour | kX4,
               [](const Point& p) { return elu_backward({both_grads(p) * p.x[4], p.x[1], p.x[2], 0, p.x[4]}); });
const Pointwise elu =
    tuned_pointwise("elu(input, depth: Scalar, scale: Scalar, rate: Scalar)", 4).slope(kFour, through<elu_backward>);
const Pointwise continuous_elu = Pointwise(elu).node("CeluBackward0");

Tensor celu(const Tensor& input, double alpha, const Into& into) {
  require(alpha != 0, "celu: alpha must not be zero, as the input is divided by it");
  return continuous_elu({input, alpha, 1, 1 / alpha}, into);
}

// The constants of Klambauer et al., "Self-normalizing neural networks" (2017).
Tensor selu(const Tensor& input, const Into& into) {
  constexpr double kAlpha = 1.6732632423543772, kScale = 1.0507009873554805;
  return elu({input, kAlpha * kScale, kScale, 1}, into);
}

const Pointwise leaky_relu_backward =
    tuned_pointwise("leaky_relu_backward(grad, input, slope: Scalar)", 3)
        .slope(kX1 | kX2, itself<leaky_relu_backward>)
        .slope(kNothing, flat)
        .slope(kTwo, [](const Point& p) { return where(gt(p.x[1], 0), 0, both_grads(p)); });
const Pointwise leaky_relu = tuned_pointwise("leaky_relu(input, slope: Scalar)", 2)
                                 .slope(kTwo, through<leaky_relu_backward>)
                                 .slope(kX0, [](const Point& p) { return where(gt(p.x[0], 0), 0, both_grads(p)); });

const Pointwise hardtanh_backward = tuned_pointwise("hardtanh_backward(grad, input, low: Scalar, high: Scalar)", 4)
                                        .slope(kFour & ~kX0, itself<hardtanh_backward>)
                                        .slope(kNothing, flat);
const Pointwise clamped = clamping("clamp(input, low: Scalar, high: Scalar)")
                              .slope(kThree, through<hardtanh_backward>)
                              .node("HardtanhBackward0");

Tensor hardtanh(const Tensor& input, const Scalar& low, const Scalar& high, const Into& into) {
  const DType dtype = input.dtype();
  require(dtype != DType::Bool, "hardtanh: not defined for bools");
  if (!is_integer(dtype)) {
    for (const Scalar& bound : {low, high}) bound.require_fits("hardtanh", dtype);
    return clamped({input, low, high}, into);
  }
  const Scalar bounds[] = {low.to<int64_t>(), high.to<int64_t>()};
  for (const Scalar& bound : bounds) {
    require(dtype != DType::UInt8 || bound.to<int64_t>() >= 0, "hardtanh: a tensor of uint8 cannot have the bound ",
            bound.to<int64_t>());
    bound.require_fits("hardtanh", dtype);
  }
  return clamped({input, bounds[0], bounds[1]}, into);
}

const Pointwise hardsigmoid_backward = tuned_pointwise("hardsigmoid_backward(grad, input)", 2)
                                           .slope(kX1, itself<hardsigmoid_backward>)
                                           .slope(kNothing, flat);
const Pointwise hardsigmoid = tuned_pointwise("hardsigmoid(input)", 1).slope(kX0, through<hardsigmoid_backward>);

const Pointwise hardswish_backward =
    tuned_pointwise("hardswish_backward(grad, input)", 2)
        .slope(kX1, itself<hardswish_backward>)
        .slope(kTwo, [](const Point& p) { return hardtanh_backward({both_grads(p) / 3, p.x[1], -3, 3}); });
const Pointwise hardswish = tuned_pointwise("hardswish(input)", 1).slope(kX0, through<hardswish_backward>);

Tensor outside_band(const Point& p) { return where(le(apply("abs", p.x[0]), p.x[1]), 0, p.grad); }

const Pointwise hardshrink = tuned_pointwise("hardshrink(input, lambd)", 2).slope(kTwo, outside_band);
const Pointwise softly_shrunk = tuned_pointwise("softshrink(input, lambd: Scalar)", 2).slope(kTwo, outside_band);

Tensor softshrink(const Tensor& input, double lambd, const Into& into) {
  require_dtype("softshrink", input.dtype(), kFloats);
  require(lambd >= 0 && lambd <= largest(input.dtype()), "softshrink: lambd must be from 0 to the largest ",
          input.dtype(), ", got ", lambd);
  return softly_shrunk({input, lambd}, into);
}

// It compares as the op does: with a threshold that is not rounded to a 16-bit float.
const Pointwise threshold_backward =
    pointwise<kFloats>("threshold_backward(grad, input, threshold: Scalar)", Promotion::Common,
                       []<class T>(T grad, T x, T limit) { return x <= limit ? T(0) : grad; })
        .slope(kX1 | kX2, itself<threshold_backward>)
        .slope(kNothing, flat);
const Pointwise threshold = pointwise<kReals>("threshold(input, threshold: Scalar, value: Scalar)", Promotion::Common,
                                              [](auto x, auto limit, auto value) { return x <= limit ? value : x; })
                                .slope(kTwo, through<threshold_backward>)
                                .check([](Tensors x, DType dtype) {
                                  for (int i : {1, 2}) item(x[i]).require_fits("threshold", compute_dtype(dtype));
                                });

// A second application changes nothing, so an expanded tensor may be written: once for each element that it repeats.
Tensor apply_threshold(const Tensor& input, const Scalar& limit, const Scalar& value, const Into& into) {
  require_out_dtype("threshold", into, input.dtype());
  value.require_fits("threshold", input.dtype());
  Tensor distinct = input;
  for (int64_t d = 0; into.inplace && d < input.dim(); ++d)
    if (input.strides()[d] == 0 && input.sizes()[d] > 1) distinct = narrow(distinct, d, 0, 1);
  if (distinct.is(input)) return threshold({input, limit, value}, into);
  return threshold({distinct, limit, value}, {distinct, true}), input;
}

template <const Pointwise& op>
Tensor maybe_in_place(const Tensor& input, const Object& inplace) {
  return op({input}, into_input_if(inplace, input));
}

const Family family([] {
  constexpr uint32_t kPlain = kFunction | kAnyTensor, kWrites = kInplaceFunction | kAnyTensor;
  def("relu(input)", rectify, kCommon | kInplace | kWrites).kind("composite");
  def(
      "nn.functional.relu(input, inplace=False)",
      [](const Tensor& input, const Object& inplace) { return rectify(input, into_input_if(inplace, input)); }, kPlain)
      .kind("composite");
  def(pointwise<kInexact>("sigmoid(input)", Promotion::IntToFloat,
                          []<class T>(T x) { return T(1) / (T(1) + std::exp(-x)); })
          .slope(kResult, through<sigmoid_backward>),
      kUnaryForms)
      .alias("special.expit")
      .alias("nn.functional.sigmoid");
  def("nn.functional.gelu(input, *, approximate='none')", gelu, kPlain | kOut).kind("composite");
  def("nn.functional.silu(input, inplace=False)", maybe_in_place<silu>, kPlain).kind("composite");
  def("nn.functional.mish(input, inplace=False)", maybe_in_place<mish>, kPlain).kind("composite");
  def("nn.functional.hardsigmoid(input, inplace=False)", maybe_in_place<hardsigmoid>, kPlain).kind("composite");
  def("nn.functional.hardswish(input, inplace=False)", maybe_in_place<hardswish>, kPlain).kind("composite");
  def(tuned_pointwise("nn.functional.softplus(input, beta: Scalar=1, threshold: Scalar=20)", 3)
          .slope(kThree, through<softplus_backward>),
      kFunction | kOut);
  def(
      "nn.functional.logsigmoid(input)", [](const Tensor& input) { return logsigmoid({contiguous(input)}); },
      kPlain | kOut)
      .kind("composite");
  def(
      "hardshrink(input, lambd=0.5)",
      [](const Tensor& input, double lambd, const Into& into) {
        return require_dtype("hardshrink", input.dtype(), kFloats), hardshrink({input, lambd}, into);
      },
      kPlain | kMethod | kOut)
      .kind("composite")
      .alias("nn.functional.hardshrink");
  def("nn.functional.softshrink(input, lambd=0.5)", softshrink, kPlain | kOut).kind("composite");

  // Their forms with an `inplace` flag are in Python.
  def("celu(input, alpha=1)", celu, kPlain | kWrites).kind("composite");
  def("selu(input)", selu, kPlain | kWrites).kind("composite");
  def("threshold(input, threshold, value)", apply_threshold, kPlain | kWrites | kOut).kind("composite");
  def("_hardtanh(input, min_val=-1, max_val=1)", hardtanh, kPlain | kWrites).kind("composite");
  def(
      "_elu(input, alpha=1, scale=1, input_scale=1)",
      [](const Tensor& input, double alpha, double scale, double rate, const Into& into) {
        return elu({input, alpha * scale, scale, rate}, into);
      },
      kPlain | kWrites)
      .kind("composite");
  def(
      "_leaky_relu(input, negative_slope=0.01)",
      [](const Tensor& input, const Operand& slope, const Into& into) { return leaky_relu({input, slope}, into); },
      kPlain | kWrites)
      .kind("composite");
});

}  // namespace
}  // namespace tt
