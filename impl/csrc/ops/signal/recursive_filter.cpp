#include "ops/framework/basic.h"

namespace tt {
namespace {

// y[t] = x[t] - Σ feedback[k] · y[t - order + k] along each row, where `start` holds the outputs before the first.
// It has no derivative: torchaudio, which it serves, brings its own.
Tensor recursive_filter(const Tensor& input, const Tensor& feedback, const Tensor& start) {
  require(
      input.dim() == 2 && feedback.dim() == 2 && feedback.size(0) == input.size(0) && start.sizes() == feedback.sizes(),
      "recursive_filter: needs rows of samples, and for each as many coefficients as earlier outputs");
  const int64_t rows = input.size(0), length = input.size(1), order = feedback.size(1);
  const Tensor source = dense(input), weights = dense(feedback, input.dtype()), earlier = dense(start, input.dtype());
  const Tensor result = empty(input.sizes(), input.dtype());
  dispatch<kWideFloats>("recursive_filter", input.dtype(), [&]<class T>() {
    const T *xs = source.data<T>(), *as = weights.data<T>(), *starts = earlier.data<T>();
    T* ys = result.data<T>();
    Unlocked unlocked(input.numel(), {source, weights, earlier, result});
    for (int64_t row = 0; row < rows; ++row) {
      const T *x = xs + row * length, *a = as + row * order, *before = starts + row * order;
      T* y = ys + row * length;
      for (int64_t t = 0; t < length; ++t) {
        T sum = x[t];
        for (int64_t k = 0; k < order; ++k) sum -= a[k] * (t + k < order ? before[t + k] : y[t + k - order]);
        y[t] = sum;
      }
    }
  });
  return result;
}

const Family family([] { def("_recursive_filter(input, feedback, start)", recursive_filter, kFunction); });

}  // namespace
}  // namespace tt
