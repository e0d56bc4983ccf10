#include "ops/nn/softmax.h"

#include <cmath>

#include "kernels/softmax.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

// kSafe gives zeros, not NaN, for a row that is −∞ throughout. It works along the last dimension only.
enum Variant { kPlain, kLog, kSafe };

SoftmaxShape shape_around(const Dims& sizes, int64_t dim) {
  SoftmaxShape shape{1, 1, 1};
  for (int64_t d = 0; d < sizes.size(); ++d) (d < dim ? shape.outer : d == dim ? shape.n : shape.inner) *= sizes[d];
  return shape;
}

template <class T>
void clear_masked_rows(T* result, const T* input, SoftmaxShape shape) {
  for (int64_t at = 0; at < shape.outer * shape.n; at += shape.n) {
    if (result[at] != result[at] && std::all_of(input + at, input + at + shape.n, [](T x) { return x == -INFINITY; })) {
      std::fill_n(result + at, shape.n, T(0));
    }
  }
}

// Along the last dimension, PyTorch rounds a row's sum and its logarithm to a 16-bit input's dtype. A sum beyond that
// dtype's range is kept, since it would turn the whole row to −∞.
template <class Narrow, class T>
T rounded_log(T sum) {
  const float rounded = float(Narrow(float(sum)));
  return float(Narrow(std::log(std::isinf(rounded) ? float(sum) : rounded)));
}

template <class T>
LogOfSum<T> log_of_sum_for(DType dtype) {
  if (dtype == DType::Float16) return rounded_log<Half, T>;
  return dtype == DType::BFloat16 ? rounded_log<BFloat16, T> : nullptr;
}

Tensor gradient(const Tensor& grad, const Tensor& result, int64_t dim, bool log) {
  const DType working = compute_dtype(result.dtype());
  if (needs_formula(grad)) {
    const Tensor g = to(grad, working), y = to(result, working);
    return log ? g - call("exp", y) * sum(g, {dim}, true) : (g - sum(g * y, {dim}, true)) * y;
  }
  const Tensor g = dense(grad, result.dtype()), y = dense(result), slope = empty(y.sizes(), y.dtype());
  const SoftmaxShape shape = shape_around(y.sizes(), dim);
  dispatch<kFloats>("softmax", y.dtype(), [&]<class T>() {
    T* to = slope.data<T>();
    const T *grads = g.data<T>(), *results = y.data<T>();
    const Unlocked unlocked(y.numel(), {g, y, slope});
    softmax_backward(to, grads, results, shape, log);
  });
  return slope;
}

Tensor normalize(const Tensor& original, int64_t dim, std::optional<DType> dtype, Variant variant) {
  const bool log = variant == kLog;
  const char* op = log ? "log_softmax" : "softmax";
  dim = wrap_dim(op, dim, original.dim());
  const Tensor input = dtype ? to(original, *dtype) : original;
  Recording recording(log ? "LogSoftmaxBackward0" : "SoftmaxBackward0", {input});
  const Tensor result = empty(input.sizes(), input.dtype());
  if (input.numel()) {
    require_dtype(op, input.dtype(), kFloats);
    const Tensor source = dense(input);
    const SoftmaxShape shape = shape_around(input.sizes(), dim);
    dispatch<kFloats>(op, input.dtype(), [&]<class T>() {
      T* to = result.data<T>();
      const T* from = source.data<T>();
      const Unlocked unlocked(source.numel(), {source, result});
      softmax_forward(to, from, shape, log,
                      log && dim >= input.dim() - 1 ? log_of_sum_for<Compute<T>>(input.dtype()) : nullptr);
      if (variant == kSafe) clear_masked_rows(to, from, shape);
    });
  }
  return recording.save(result).finish(
      result, [dim, log](Backward& b) { b.give(0, gradient(b.grad(), b.saved(0), dim, log)); });
}

// The functional forms still guess a missing dimension, as they did before it could be named.
template <Variant variant, bool kNegates = false>
Tensor functional(const Tensor& input, std::optional<int64_t> dim, int64_t /*stacklevel*/, std::optional<DType> dtype) {
  if (!dim) {
    dim = input.dim() == 2 || input.dim() > 3 ? 1 : 0;
    warn({"softmax: no dim was given, so dimension ", *dim, " is used; pass dim= to choose"});
  }
  return normalize(kNegates ? -input : input, *dim, dtype, variant);
}

}  // namespace

Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return normalize(input, dim, dtype, kPlain);
}

Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return normalize(input, dim, dtype, kLog);
}

static const Family family([] {
  def("softmax(input, dim, dtype=None)", softmax, kCommon | kOut).kind("along").alias("special.softmax");
  def("log_softmax(input, dim, dtype=None)", log_softmax, kCommon | kOut).kind("along").alias("special.log_softmax");
  def("nn.functional.softmax(input, dim=None, _stacklevel=3, dtype=None)", functional<kPlain>, kFunction).kind("along");
  def("nn.functional.softmin(input, dim=None, _stacklevel=3, dtype=None)", functional<kPlain, true>, kFunction)
      .kind("along");
  def("nn.functional.log_softmax(input, dim=None, _stacklevel=3, dtype=None)", functional<kLog>, kFunction)
      .kind("along");
  def(
      "_attention_softmax(input)", [](const Tensor& input) { return normalize(input, -1, {}, kSafe); }, kFunction)
      .kind("leading");
});

}  // namespace tt
