// Layer norm and RMS norm, which normalise the trailing dimensions.
#include "kernels/normalization.h"
#include "ops/nn/normalization.h"

namespace tt {
namespace {

struct Plan {
  int64_t rows, n;
  double eps;
  bool centred;

  // `mean` has two rows, whose sum is each mean: a rounded value and its residual.
  template <class S, class T = Compute<S>>
  RowNorm<S> over(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                  const Tensor& rstd) const {
    T* means = data_if_given<T>(mean);
    return {rows,
            n,
            x.data<S>(),
            data_if_given<T>(weight),
            data_if_given<T>(bias),
            means,
            means ? means + rows : nullptr,
            rstd.data<T>()};
  }
};

Plan plan_for(const char* op, const Tensor& input, const Dims& shape, Tensors parameters, double eps, bool centred) {
  require(!shape.empty(), op, ": normalized_shape needs at least one dimension");
  for (const Tensor& parameter : parameters) {
    if (parameter) {
      require(parameter.sizes() == shape, op, ": the weight and the bias need normalized_shape ", shape, ", got ",
              parameter.sizes());
    }
  }
  const int64_t leading = input.dim() - shape.size();
  require<ValueError>(centred || leading >= 0, op, ": normalized_shape ", shape, " is longer than the input's shape ",
                      input.sizes());
  require(leading >= 0 && Dims(input.sizes().begin() + leading, input.sizes().end()) == shape, op,
          ": the input's shape ", input.sizes(), " must end in normalized_shape ", shape);
  return {count_elements(Dims(input.sizes().begin(), input.sizes().begin() + leading)), count_elements(shape), eps,
          centred};
}

void differentiable_backward(const Plan& plan, Backward& b) {
  const Tensor input = b.saved(0), weight = b.saved(1);
  const DType working = compute_dtype(input.dtype());
  const Standardized x(reshape(to(input, working), {plan.rows, plan.n}), {1}, plan.eps, plan.centred);
  const Tensor grad = reshape(to(b.grad(), working), {plan.rows, plan.n});
  if (b.needs(0))
    b.give(0, reshape(x.pull_back(weight ? grad * reshape(to(weight, working), {plan.n}) : grad), input.sizes()));
  if (b.needs(1)) b.give(1, reshape(sum(grad * x.value, {0}), b.input(1).sizes));
  if (b.needs(2)) b.give(2, reshape(sum(grad, {0}), b.input(2).sizes));
}

void fused_backward(const Plan& plan, Backward& b) {
  const DType working = compute_dtype(b.grad().dtype());
  const Tensor x = dense(b.saved(0)), weight = dense_if_given(b.saved(1), working), grad = dense(b.grad(), x.dtype());
  const Tensor mean = dense_if_given(b.saved(2), working), rstd = dense(b.saved(3), working);
  for (int i = 0; i < 3; ++i) {
    if (b.needs(i)) b.give(i, empty(b.input(i).sizes, i ? working : x.dtype()));
  }
  dispatch<kFloats>("layer_norm", x.dtype(), [&]<class S, class T = Compute<S>>() {
    const RowNorm<S> norm = plan.over<S>(x, weight, {}, mean, rstd);
    S* const grad_input = data_if_given<S>(b.results[0]);
    T *const grad_weight = data_if_given<T>(b.results[1]), *const grad_bias = data_if_given<T>(b.results[2]);
    const S* grads = grad.data<S>();
    const Unlocked unlocked(x.numel(), {x, grad}, weight);
    row_norm_backward(grad_input, grad_weight, grad_bias, grads, norm);
  });
}

struct Normalized {
  Tensor result, mean, rstd;
};

Normalized normalize(const Plan& plan, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  Recording recording(plan.centred ? "NativeLayerNormBackward0" : "RmsNormBackward0", {input, weight, bias});
  const DType working = compute_dtype(input.dtype());
  const Tensor x = dense(input), scale = dense_if_given(weight, working), shift = dense_if_given(bias, working);
  const Tensor result = empty(input.sizes(), x.dtype()), rstd = empty({plan.rows}, working);
  const Tensor mean = plan.centred ? empty({2, plan.rows}, working) : Tensor();
  dispatch<kFloats>("layer_norm", x.dtype(), [&]<class S>() {
    const RowNorm<S> norm = plan.over<S>(x, scale, shift, mean, rstd);
    S* to = result.data<S>();
    const Unlocked unlocked(x.numel(), {x, scale, shift});
    row_norm_forward(to, norm, plan.eps);
    if (plan.n == 0 && norm.mean) std::fill_n(norm.mean, 2 * plan.rows, 0);
  });
  recording.save(input).save(weight).save(mean).save(rstd);
  const auto rule = [plan](Backward& b) {
    needs_formula(b.grad()) ? differentiable_backward(plan, b) : fused_backward(plan, b);
  };
  return {recording.finish(result, rule), mean, rstd};
}

Normalized checked_layer_norm(const Tensor& input, const Dims& shape, const Tensor& weight, const Tensor& bias,
                              double eps) {
  const Plan plan = plan_for("layer_norm", input, shape, {weight, bias}, eps, true);
  parameter_dtype("layer_norm", input, {weight, bias});
  return normalize(plan, input, weight, bias);
}

Tensor layer_norm(const Tensor& input, const Dims& shape, const OptionalTensor& weight, const OptionalTensor& bias,
                  double eps) {
  return checked_layer_norm(input, shape, weight, bias, eps).result;
}

TensorList native_layer_norm(const Tensor& input, const Dims& shape, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps) {
  const auto [result, mean, rstd] = checked_layer_norm(input, shape, weight, bias, eps);
  Dims sizes = input.sizes();
  std::fill(sizes.end() - shape.size(), sizes.end(), 1);
  const DType dtype = parameter_dtype("layer_norm", input, {weight, bias});
  return {result, to(clone(view(sum(mean, {0}), sizes)), dtype), to(clone(view(rstd, sizes)), dtype)};
}

Tensor rms_norm(const Tensor& input, const Dims& shape, const OptionalTensor& weight, std::optional<double> given_eps) {
  const DType working = compute_dtype(input.dtype());
  const double eps = given_eps.value_or(real_dtype(working) == DType::Float64 ? 0x1p-52 : 0x1p-23);
  const Plan plan = plan_for("rms_norm", input, shape, Tensors(&weight, 1), eps, false);
  require_dtype("rms_norm", input.dtype(), kInexact);
  const MemoryFormat format = suggested_format(input.sizes(), input.strides());
  if (!is_complex(working)) return contiguous(normalize(plan, input, weight, {}).result, format);
  const Tensor result =
      reshape(Standardized(reshape(input, {plan.rows, plan.n}), {1}, eps, false).value, input.sizes());
  return clone(weight ? to(result * weight, input.dtype()) : result, format);
}

const Family family([] {
  def("nn.functional.layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)", layer_norm, kFunction);
  def(
      "layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05, cudnn_enable=True)",
      [](const Tensor& input, const Dims& shape, const OptionalTensor& weight, const OptionalTensor& bias, double eps,
         bool) { return layer_norm(input, shape, weight, bias, eps); },
      kFunction);
  def("native_layer_norm(input, normalized_shape, weight, bias, eps)", native_layer_norm, kFunction);
  def("rms_norm(input, normalized_shape, weight=None, eps=None)", rms_norm, kFunction).alias("nn.functional.rms_norm");
});

}  // namespace
}  // namespace tt
