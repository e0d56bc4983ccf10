#include <cmath>

#include "base/allocator.h"
#include "kernels/normalization.h"
#include "ops/nn/normalization.h"

namespace tt {
namespace {

// The input is (batch, groups, members, plane).
struct Plan {
  int64_t batch, groups, members, plane;
  double eps;
  MemoryFormat format;

  int64_t channels() const { return groups * members; }
  // Every channel of every image has coefficients of its own.
  ChannelShape runs() const { return {1, batch * channels(), plane}; }
};

void differentiable_backward(const Plan& plan, Backward& b) {
  const Tensor input = b.saved(0), weight = b.saved(1);
  const DType working = compute_dtype(input.dtype());
  const Dims sizes{plan.batch, plan.groups, plan.members, plan.plane};
  const Standardized x(reshape(to(input, working), sizes), {2, 3}, plan.eps);
  const Tensor grad = reshape(to(b.grad(), working), sizes);
  const Tensor weighted = weight ? grad * reshape(to(weight, working), {plan.groups, plan.members, 1}) : grad;
  if (b.needs(0)) b.give(0, reshape(x.pull_back(weighted), input.sizes()));
  if (b.needs(1)) b.give(1, reshape(sum(grad * x.value, {0, 3}), {plan.channels()}));
  if (b.needs(2)) b.give(2, reshape(sum(grad, {0, 3}), {plan.channels()}));
}

void fused_backward(const Plan& plan, Backward& b) {
  const DType working = compute_dtype(b.grad().dtype());
  const int64_t channels = plan.channels(), runs = plan.runs().channels;
  const Tensor x = dense(b.saved(0)), grad = dense(b.grad(), x.dtype()), weights = dense_if_given(b.saved(1), working);
  const Tensor means = dense(b.saved(2), working), rstds = dense(b.saved(3), working);
  const Tensor grad_weight = empty({plan.batch, channels}, working), grad_bias = empty({plan.batch, channels}, working);
  const Tensor grad_input = b.needs(0) ? empty(x.sizes(), x.dtype()) : Tensor();
  dispatch<kFloats>("group_norm", x.dtype(), [&]<class S, class T = Compute<S>>() {
    const S *xs = x.data<S>(), *grads = grad.data<S>();
    const T* weight = data_if_given<T>(weights);
    const T *mean = means.data<T>(), *rstd = rstds.data<T>();
    T *sums = grad_bias.data<T>(), *products = grad_weight.data<T>();
    S* slopes = data_if_given<S>(grad_input);
    const Unlocked unlocked(x.numel(), {x, grad}, weights);
    Scratch<T> centre(runs), gain(runs), scale(runs), shift(runs);
    if (runs == 0) return;
    for_channel_blocks(plan.runs(), plan.members, [&](int64_t first, ChannelShape block) {
      const int64_t at = first * plan.plane, end = first + block.channels, count = plan.members * plan.plane;
      for (int64_t i = first; i < end; ++i) centre[i] = mean[i / plan.members];
      channel_gradient_sums(sums + first, products + first, grads + at, xs + at, &centre[first], block);
      for (int64_t start = first, group = first / plan.members; start < end; start += plan.members, ++group) {
        double sum = 0, product = 0, residual = 0;
        // A few values may lie so close together that the rounding of their mean shows.
        for (int64_t i = 0; count <= 16 && i < count; ++i) residual += (xs[group * count + i] - mean[group]) / count;
        if (!std::isfinite(residual)) residual = 0;
        for (int64_t i = start, c = start % channels; i < start + plan.members; ++i, ++c) {
          if (residual) products[i] -= residual * sums[i];
          products[i] *= rstd[group];
          gain[i] = weight ? weight[c] * rstd[group] : rstd[group];
          if (count == 1) gain[i] *= 0;  // a lone value is its own mean
          sum += gain[i] * sums[i], product += gain[i] * products[i];
        }
        const double slope = -product * rstd[group] / count;
        std::fill_n(&scale[start], plan.members, slope);
        std::fill_n(&shift[start], plan.members, -sum / count - (residual ? residual * slope : 0));
      }
      if (!slopes) return;
      channel_map<S>(slopes + at, {xs + at, &centre[first], &scale[first], &shift[first], grads + at, &gain[first]},
                     block);
    });
  });
  if (grad_input) b.give(0, contiguous(grad_input, plan.format));
  if (b.needs(1)) b.give(1, sum(grad_weight, {0}));
  if (b.needs(2)) b.give(2, sum(grad_bias, {0}));
}

// The forward pass on channels-last images, as they lie. A group's moments are merged from those of its channels.
template <class S, class T>
void normalize_pixels(const Plan& plan, S* result, T* means, T* rstds, const S* x, const T* weight, const T* bias) {
  const int64_t channels = plan.channels(), size = plan.plane * channels;
  const ChannelShape shape{plan.plane, channels, 1};
  // With few images, threads share the pixels of each instead.
  const int64_t grain = plan.batch >= 2 * num_threads() ? grain_for(size) : plan.batch;
  parallel_for(plan.batch, grain, [&](int64_t begin, int64_t end) {
    Scratch<T> centre(channels), scale(channels), shift(channels);
    for (int64_t image = begin; image < end; ++image) {
      channel_moments(centre.data(), scale.data(), x + image * size, shape);
      for (int64_t first = 0, group = image * plan.groups; first < channels; first += plan.members, ++group) {
        double mean = 0, variance = 0;
        for (int64_t c = first; c < first + plan.members; ++c) mean += centre[c];
        mean /= plan.members;
        for (int64_t c = first; c < first + plan.members; ++c)
          variance += scale[c] / plan.plane + (centre[c] - mean) * (centre[c] - mean);
        means[group] = mean, rstds[group] = 1 / std::sqrt(static_cast<T>(variance / plan.members + plan.eps));
        for (int64_t c = first; c < first + plan.members; ++c)
          centre[c] = mean, scale[c] = weight ? weight[c] * rstds[group] : rstds[group], shift[c] = bias ? bias[c] : 0;
      }
      channel_map<S>(result + image * size, {x + image * size, centre.data(), scale.data(), shift.data()}, shape);
    }
  });
}

Tensor group_norm(const Tensor& input, int64_t groups, const OptionalTensor& weight, const OptionalTensor& bias,
                  double eps, bool /*cudnn_enabled*/) {
  require(input.dim() >= 2, "group_norm: the input needs a batch and channels, got shape ", input.sizes());
  const int64_t channels = input.size(1);
  require(groups > 0 && channels % groups == 0, "group_norm: ", channels, " channels cannot be split into ", groups,
          " equal groups");
  for (const Tensor& parameter : {weight, bias}) {
    if (parameter)
      require(parameter.sizes() == Dims{channels}, "group_norm: the weight and the bias need shape (", channels,
              ",), got ", parameter.sizes());
  }
  parameter_dtype("group_norm", input, {weight, bias});

  // The kernel works channel by channel, which single values do not repay.
  if (input.dim() == 2 && channels / groups >= 64 && is_in(input.dtype(), kWideFloats)) {
    const Tensor rows = reshape(input, {input.size(0) * groups, channels / groups});
    Tensor result =
        reshape(call("nn.functional.layer_norm", rows, Dims{rows.size(1)}, Tensor(), Tensor(), eps), input.sizes());
    if (weight) result = result * Tensor(weight);
    return bias ? result + Tensor(bias) : result;
  }

  Recording recording("NativeGroupNormBackward0", {input, weight, bias});
  const Plan plan{input.size(0),
                  groups,
                  channels / groups,
                  count_elements(Dims(input.sizes().begin() + 2, input.sizes().end())),
                  eps,
                  suggested_format(input.sizes(), input.strides())};
  const DType working = compute_dtype(input.dtype());
  const bool by_pixel = plan.format != MemoryFormat::Contiguous && channels >= 16 && plan.plane >= 16;
  const MemoryFormat format = by_pixel ? plan.format : MemoryFormat::Contiguous;
  const Tensor x = contiguous(resolved(input), format), weights = dense_if_given(weight, working),
               biases = dense_if_given(bias, working);
  const Tensor result = empty_strided(x.sizes(), format_strides(x.sizes(), format), x.dtype()),
               means = zeros({plan.batch, groups}, working), rstds = zeros(means.sizes(), working);
  dispatch<kFloats>("group_norm", x.dtype(), [&]<class S, class T = Compute<S>>() {
    if (x.numel() == 0) return;
    const S* xs = x.data<S>();
    const T *gamma = data_if_given<T>(weights), *beta = data_if_given<T>(biases);
    T *mean = means.data<T>(), *rstd = rstds.data<T>();
    S* to = result.data<S>();
    const int64_t runs = plan.runs().channels, count = plan.members * plan.plane;
    const Unlocked unlocked(x.numel(), {x, weights, biases});
    if (by_pixel) return normalize_pixels(plan, to, mean, rstd, xs, gamma, beta);
    Scratch<T> centre(runs), scale(runs), shift(runs);
    for_channel_blocks(plan.runs(), plan.members, [&](int64_t first, ChannelShape block) {
      const int64_t at = first * plan.plane;
      int64_t group = first / plan.members;
      channel_moments(mean + group, rstd + group, xs + at, {1, block.channels / plan.members, count});
      for (int64_t i = first; i < first + block.channels; ++group) {
        rstd[group] = 1 / std::sqrt(rstd[group] / count + static_cast<T>(eps));
        for (int64_t c = group % groups * plan.members, end = i + plan.members; i < end; ++i, ++c) {
          centre[i] = mean[group], scale[i] = gamma ? gamma[c] * rstd[group] : rstd[group],
          shift[i] = beta ? beta[c] : 0;
        }
      }
      channel_map<S>(to + at, {xs + at, &centre[first], &scale[first], &shift[first]}, block);
    });
  });
  recording.save(input).save(weight).save(means).save(rstds);
  const auto rule = [plan](Backward& b) {
    needs_formula(b.grad()) ? differentiable_backward(plan, b) : fused_backward(plan, b);
  };
  return recording.finish(contiguous(result, plan.format), rule);
}

// The mean and the reciprocal deviation of each row of `length` elements. The derivative is in Python.
TensorList row_statistics(const Tensor& input, const Dims& rows, int64_t length, double eps) {
  NoGrad unrecorded;
  const int64_t count = count_elements(rows);
  require(count_elements({count, length}) == input.numel(), "group_norm: ", input.sizes(), " has no such groups");
  const Tensor x = dense(input), means = full(rows, NAN, compute_dtype(x.dtype())), rstds = clone(means);
  dispatch<kFloats>("group_norm", x.dtype(), [&]<class S, class T = Compute<S>>() {
    if (x.numel() == 0) return;
    const S* const xs = x.data<S>();
    T *const mean = means.data<T>(), *const rstd = rstds.data<T>();
    const Unlocked unlocked(x.numel(), {x});
    channel_moments(mean, rstd, xs, {1, count, length});
    for (int64_t i = 0; i < count; ++i) rstd[i] = 1 / std::sqrt(rstd[i] / length + static_cast<T>(eps));
  });
  return {means, rstds};
}

const Family family([] {
  def("_row_statistics(input, rows, length, eps)", row_statistics, kFunction);
  def("group_norm(input, num_groups, weight=None, bias=None, eps=1e-05, cudnn_enabled=True)", group_norm, kFunction);
});

}  // namespace
}  // namespace tt
