#include "kernels/softmax.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/rounding.h"

namespace tt {
namespace {

// Shares the work among threads, as rows(offset, count) if the axis is innermost and columns(offset, count) if not.
template <class Rows, class Columns>
void for_each_piece(SoftmaxShape shape, Rows rows, Columns columns) {
  const auto [outer, n, inner] = shape;
  if (n == 0) return;
  if (inner == 1) {
    return parallel_for(outer, grain_for(n + 48),
                        [&](int64_t begin, int64_t end) { rows(begin * shape.n, end - begin); });
  }
  // Wide strips stream best, but there must be enough of them to share.
  const int64_t shares = divide_up(num_threads(), std::max<int64_t>(outer, 1));
  const int64_t width = std::clamp<int64_t>(round_up(divide_up(inner, shares), 16), 16, kSoftmaxStrip),
                strips = divide_up(inner, width);
  parallel_for(outer * strips, grain_for(n * width), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t column = i % strips * width;
      columns(i / strips * shape.n * shape.inner + column, std::min(width, shape.inner - column));
    }
  });
}

}  // namespace

template <class S>
void softmax_forward(S* result, const S* input, SoftmaxShape shape, bool log, LogOfSum<Compute<S>> log_of_sum) {
  const auto& kernels = tuned<SoftmaxKernels<S>>();
  for_each_piece(
      shape, [&](int64_t at, int64_t count) { kernels.rows(result + at, input + at, count, shape.n, log, log_of_sum); },
      [&](int64_t at, int64_t count) { kernels.columns(result + at, input + at, count, shape.n, shape.inner, log); });
}

template <class S>
void softmax_backward(S* grad_input, const S* grad, const S* result, SoftmaxShape shape, bool log) {
  const auto& kernels = tuned<SoftmaxKernels<S>>();
  for_each_piece(
      shape,
      [&](int64_t at, int64_t count) {
        kernels.rows_backward(grad_input + at, grad + at, result + at, count, shape.n, log);
      },
      [&](int64_t at, int64_t count) {
        kernels.columns_backward(grad_input + at, grad + at, result + at, count, shape.n, shape.inner, log);
      });
}

#define INSTANTIATE(S)                                                                   \
  template void softmax_forward(S*, const S*, SoftmaxShape, bool, LogOfSum<Compute<S>>); \
  template void softmax_backward(S*, const S*, const S*, SoftmaxShape, bool)
INSTANTIATE(float);
INSTANTIATE(double);
INSTANTIATE(Half);
INSTANTIATE(BFloat16);

}  // namespace tt
