#include <cmath>

#include "base/allocator.h"
#include "core/map.h"
#include "kernels/normalization.h"
#include "ops/nn/normalization.h"

namespace tt {
namespace {

struct Plan {
  ChannelShape shape;
  MemoryFormat format;
  bool training;
  double eps;

  int64_t count() const { return shape.outer * shape.inner; }
  Tensor laid_out(const Tensor& tensor) const { return resolved(contiguous(tensor, format)); }
};

Plan plan_for(const Tensor& input, bool training, double eps) {
  MemoryFormat format = suggested_format(input.sizes(), input.strides());
  // The stride of a dimension of 1 can hide from that guess that the channels come last.
  for (const MemoryFormat last : {MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d})
    if (!input.is_contiguous() && has_format(input.sizes(), input.strides(), last)) format = last;
  const int64_t batch = input.size(0), plane = count_elements(Dims(input.sizes().begin() + 2, input.sizes().end()));
  const bool channels_last = format != MemoryFormat::Contiguous;
  return {{channels_last ? batch * plane : batch, input.size(1), channels_last ? 1 : plane}, format, training, eps};
}

void differentiable_backward(const Plan& plan, Backward& b) {
  const Tensor input = b.saved(0), weight = b.saved(1);
  const DType working = compute_dtype(input.dtype());
  const Dims sizes{input.size(0), input.size(1), count_elements(Dims(input.sizes().begin() + 2, input.sizes().end()))};
  const Tensor x = reshape(to(input, working), sizes), grad = reshape(to(b.grad(), working), sizes);
  const auto per_channel = [&](const Tensor& values) { return reshape(to(values, working), {sizes[1], 1}); };
  const Tensor weighted = weight ? grad * per_channel(weight) : grad;
  Tensor normalized, slope;
  if (plan.training) {
    const Standardized standardized(x, {0, 2}, plan.eps);
    normalized = standardized.value, slope = standardized.pull_back(weighted);
  } else {
    const Tensor rstd = per_channel(b.saved(3));
    normalized = (x - per_channel(b.saved(2))) * rstd, slope = weighted * rstd;
  }
  if (b.needs(0)) b.give(0, reshape(slope, input.sizes()));
  if (b.needs(1)) b.give(1, reshape(sum(grad * normalized, {0, 2}), b.input(1).sizes));
  if (b.needs(2)) b.give(2, reshape(sum(grad, {0, 2}), b.input(2).sizes));
}

void fused_backward(const Plan& plan, Backward& b) {
  const Tensor x = plan.laid_out(b.saved(0)), grad = plan.laid_out(to(b.grad(), x.dtype()));
  const DType working = compute_dtype(x.dtype());
  const int64_t channels = plan.shape.channels;
  const Tensor weights = dense_if_given(b.saved(1), working), means = dense(b.saved(2), working),
               rstds = dense(b.saved(3), working);
  const Tensor grad_weight = empty(b.needs(1) ? b.input(1).sizes : Dims{channels}, working);
  const Tensor grad_bias = empty(b.needs(2) ? b.input(2).sizes : Dims{channels}, working);
  const Tensor grad_input = b.needs(0) ? empty_like(x, x.dtype(), plan.format) : Tensor();
  dispatch<kFloats>("batch_norm", x.dtype(), [&]<class S, class T = Compute<S>>() {
    const S *xs = x.data<S>(), *grads = grad.data<S>();
    const T* weight = data_if_given<T>(weights);
    const T *mean = means.data<T>(), *rstd = rstds.data<T>();
    T *sums = grad_bias.data<T>(), *products = grad_weight.data<T>();
    S* slopes = data_if_given<S>(grad_input);
    const Unlocked unlocked(x.numel(), {x, grad}, weights);
    Scratch<T> gain(channels), scale(channels), shift(channels);
    for_channel_blocks(plan.shape, 1, [&](int64_t first, ChannelShape block) {
      const int64_t at = first * block.inner;
      channel_gradient_sums(sums + first, products + first, grads + at, xs + at, mean + first, block);
      for (int64_t c = first; c < first + block.channels; ++c) {
        products[c] *= rstd[c];
        gain[c] = weight ? weight[c] * rstd[c] : rstd[c];
        // A lone value is its own mean, so the terms below cancel, which a fused multiply-add would not let them do.
        if (plan.training && plan.count() == 1) gain[c] *= 0;
        scale[c] = plan.training ? -gain[c] * (rstd[c] * products[c] / plan.count()) : 0;
        shift[c] = plan.training ? -gain[c] * (sums[c] / plan.count()) : 0;
      }
      if (slopes && plan.training) {
        channel_map<S>(slopes + at, {xs + at, mean + first, &scale[first], &shift[first], grads + at, &gain[first]},
                       block);
      } else if (slopes) {
        // With fixed statistics only the gain is left, and the other two arrays hold zeros.
        channel_map<S>(slopes + at, {grads + at, &scale[first], &gain[first], &shift[first]}, block);
      }
    });
  });
  b.give(0, grad_input);
  if (b.needs(1)) b.give(1, grad_weight);
  if (b.needs(2)) b.give(2, grad_bias);
}

// Gives the result, and the mean and reciprocal deviation that were used.
TensorList normalize(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                     const Tensor& running_var, bool training, double momentum, double eps) {
  require(input.dim() >= 2, "batch_norm: the input needs a batch and channels, got shape ", input.sizes());
  const int64_t channels = input.size(1);
  require(training || input.numel() == 0 || (running_mean && running_var),
          "batch_norm: outside training, running_mean and running_var are needed");
  require<ValueError>(bool(running_mean) == bool(running_var),
                      "batch_norm: give both running_mean and running_var, or neither");
  for (const Tensor& values : {weight, bias, running_mean, running_var}) {
    if (values)
      require(values.numel() == channels, "batch_norm: the input has ", channels,
              " channels, but a parameter or statistic has shape ", values.sizes());
  }
  require(!running_mean || (running_mean.dim() == 1 && running_var.dim() == 1) || input.numel() == 0,
          "batch_norm: the running statistics must be vectors");
  if (input.numel()) parameter_dtype("batch_norm", input, {weight, bias, running_mean, running_var});
  require(!needs_grad({running_mean, running_var}),
          "batch_norm: has no derivative with respect to the running statistics, which require grad");

  Recording recording("NativeBatchNormBackward0", {input, weight, bias});
  const Plan plan = plan_for(input, training && input.numel(), eps);
  const Tensor x = plan.laid_out(input);
  const DType working = compute_dtype(x.dtype());
  const Tensor weights = dense_if_given(weight, working), biases = dense_if_given(bias, working);
  const Tensor averages = dense_if_given(running_mean, working), variances = dense_if_given(running_var, working);
  const Tensor result = empty_like(x, x.dtype(), plan.format), means = zeros({channels}, working),
               rstds = zeros({channels}, working);
  dispatch<kFloats>("batch_norm", x.dtype(), [&]<class S, class T = Compute<S>>() {
    if (x.numel() == 0) return;
    T *mean = means.data<T>(), *rstd = rstds.data<T>();
    S* to = result.data<S>();
    const S* xs = x.data<S>();
    T *average = data_if_given<T>(averages), *variance = data_if_given<T>(variances);
    const T *gamma = data_if_given<T>(weights), *beta = data_if_given<T>(biases);
    const Unlocked unlocked(x.numel(), {x, weights, biases, averages, variances});
    Scratch<T> scale(channels), shift(channels);
    for_channel_blocks(plan.shape, 1, [&](int64_t first, ChannelShape block) {
      const int64_t at = first * block.inner;
      if (training) channel_moments(mean + first, rstd + first, xs + at, block);
      for (int64_t c = first; c < first + block.channels; ++c) {
        if (training) {
          const double squares = rstd[c];
          rstd[c] = squares == 0 && eps == 0 ? 0 : 1 / std::sqrt(squares / plan.count() + eps);
          if (average) {
            average[c] = momentum * mean[c] + (1 - momentum) * average[c];
            variance[c] = momentum * squares / (plan.count() - 1) + (1 - momentum) * variance[c];
          }
        } else {
          mean[c] = average[c], rstd[c] = 1 / std::sqrt(variance[c] + static_cast<T>(eps));
        }
        scale[c] = gamma ? gamma[c] * rstd[c] : rstd[c], shift[c] = beta ? beta[c] : 0;
      }
      channel_map<S>(to + at, {xs + at, mean + first, &scale[first], &shift[first]}, block);
    });
  });
  // As in PyTorch, this write is not counted, so a layer may run twice before one backward.
  if (training && running_mean) {
    if (!averages.is(running_mean)) copy_elements(running_mean, averages);
    if (!variances.is(running_var)) copy_elements(running_var, variances);
  }
  recording.save(input).save(weight).save(means).save(rstds);
  const auto rule = [plan](Backward& b) {
    needs_formula(b.grad()) ? differentiable_backward(plan, b) : fused_backward(plan, b);
  };
  return {recording.finish(result, rule), means, rstds};
}

TensorList native_batch_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                             const OptionalTensor& running_mean, const OptionalTensor& running_var, bool training,
                             double momentum, double eps) {
  require(!training || input.numel(), "native_batch_norm: an input of shape ", input.sizes(), " has no statistics");
  TensorList results = normalize(input, weight, bias, running_mean, running_var, training, momentum, eps);
  const DType dtype = parameter_dtype("batch_norm", input, {weight, bias, running_mean, running_var});
  for (int i : {1, 2}) results[i] = training ? to(results[i], dtype) : empty({0}, dtype);
  return results;
}

Tensor batch_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                  const OptionalTensor& running_mean, const OptionalTensor& running_var, bool training, double momentum,
                  double eps, bool /*cudnn_enabled*/) {
  if (input.numel() == 0 && (input.dim() == 1 || input.size(1) == 0)) {
    require<IndexError>(!weight && !bias, "batch_norm: an input of shape ", input.sizes(),
                        " has no channels to scale or shift");
    return clone(input);
  }
  return normalize(input, weight, bias, running_mean, running_var, training, momentum, eps)[0];
}

Tensor functional(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                  const OptionalTensor& weight, const OptionalTensor& bias, bool training, double momentum,
                  double eps) {
  if (training && input.dim() >= 2) {
    require<ValueError>(input.numel() == 0 || input.numel() != input.size(1),
                        "batch_norm: training needs more than 1 value per channel, got shape ", input.sizes());
  }
  require<ValueError>(training ? !(eps <= 0) : !(eps < 0),
                      "batch_norm: eps must be positive, or zero outside training, got ", eps);
  return batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, false);
}

const Family family([] {
  def("nn.functional.batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, "
      "momentum=0.1, "
      "eps=1e-05)",
      functional, kFunction);
  def("native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)", native_batch_norm,
      kFunction | kOut);
  def("batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, cudnn_enabled)", batch_norm,
      kFunction);
});

}  // namespace
}  // namespace tt
