#include "kernels/normalization.h"

#include <algorithm>
#include <cmath>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/rounding.h"
#include "kernels/runs.h"

namespace tt {
namespace {

template <class T>
void spread(T* per_column, const T* per_channel, ChannelShape shape) {
  if (shape.inner == 1) return void(std::copy_n(per_channel, shape.channels, per_column));
  for (int64_t c = 0; c < shape.channels; ++c) std::fill_n(per_column + c * shape.inner, shape.inner, per_channel[c]);
}

// totals[0 .. width) = the sum over fixed blocks of rows of what add(subtotals, begin, end) adds for each.
template <class T, class F>
void sum_over_row_blocks(T* totals, int64_t rows, int64_t width, F add) {
  std::fill_n(totals, width, T{0});
  const int64_t block = std::clamp<int64_t>(grain_for(width), 32, 256), blocks = divide_up(rows, block);
  if (blocks <= 1) return add(totals, 0, rows);
  Scratch<T> subtotals(blocks * width);
  parallel_for(blocks, grain_for(block * width / 2), [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      std::fill_n(&subtotals[b * width], width, T{0});
      add(&subtotals[b * width], b * block, std::min((b + 1) * block, rows));
    }
  });
  tuned<RunKernels<T>>().add_rows(totals, subtotals.data(), blocks, width, width);
}

template <class S, class T>
void sums_by_columns(T* sums, T* products, const S* grad, const S* x, const T* centres, ChannelShape shape) {
  const int64_t n = shape.channels * shape.inner;
  Scratch<T> totals(2 * n), column_centres(n);
  spread(column_centres.data(), centres, shape);
  sum_over_row_blocks(totals.data(), shape.outer, 2 * n, [&](T* subtotals, int64_t begin, int64_t end) {
    tuned<NormalizationKernels<S>>().column_sums(subtotals, subtotals + n, grad ? grad + begin * n : nullptr,
                                                 x + begin * n, column_centres.data(), end - begin, n);
  });
  for (int64_t c = 0, j = 0; c < shape.channels; ++c) {
    sums[c] = products[c] = 0;
    for (int64_t i = 0; i < shape.inner; ++i, ++j) sums[c] += totals[j], products[c] += totals[n + j];
  }
}

template <class S, class T>
void sums_of_channel(T* sum, T* product, const S* grad, const S* x, T centre, ChannelShape shape, int64_t c) {
  tuned<NormalizationKernels<S>>().run_sums(sum, product, grad ? grad + c * shape.inner : nullptr, x + c * shape.inner,
                                            centre, shape.outer, shape.inner, shape.outer_stride);
}

// Takes out of a sum of squared deviations what the rounding of the mean put in. `sum` is that of the deviations.
template <class T>
void correct(T& squares, T sum, T count) {
  if (std::isfinite(squares)) squares = std::max<T>(squares - sum * (sum / count), 0);
}

}  // namespace

template <class S, class T>
void channel_moments(T* mean, T* squares, const S* x, ChannelShape shape) {
  const T count = shape.outer * shape.inner;
  if (shape.as_columns()) {
    Scratch<T> sums(shape.channels);
    std::fill_n(mean, shape.channels, T{0});
    sums_by_columns<S, T>(mean, squares, nullptr, x, mean, shape);
    for (int64_t c = 0; c < shape.channels; ++c) mean[c] /= count;
    sums_by_columns<S, T>(sums.data(), squares, nullptr, x, mean, shape);
    for (int64_t c = 0; c < shape.channels; ++c) correct(squares[c], sums[c], count);
    return;
  }
  for (int64_t c = 0; c < shape.channels; ++c) {
    T sum;
    sums_of_channel<S, T>(&sum, squares + c, nullptr, x, 0, shape, c);
    mean[c] = sum / count;
    sums_of_channel<S, T>(&sum, squares + c, nullptr, x, mean[c], shape, c);
    correct(squares[c], sum, count);
  }
}

template <class S, class T>
void channel_gradient_sums(T* sums, T* products, const S* grad, const S* x, const T* mean, ChannelShape shape) {
  if (shape.as_columns()) return sums_by_columns(sums, products, grad, x, mean, shape);
  for (int64_t c = 0; c < shape.channels; ++c) sums_of_channel(sums + c, products + c, grad, x, mean[c], shape, c);
}

template <class S, class T>
void channel_map(S* result, const ChannelMap<S>& map, ChannelShape shape) {
  const auto& kernels = tuned<NormalizationKernels<S>>();
  if (shape.as_columns()) {
    const int64_t n = shape.channels * shape.inner;
    Scratch<T> columns(4 * n);
    const T* coefficients[] = {map.mean, map.scale, map.shift, map.grad_scale};
    for (int i = 0; i < (map.grad ? 4 : 3); ++i) spread(&columns[i * n], coefficients[i], shape);
    return parallel_for(shape.outer, grain_for(n), [&](int64_t begin, int64_t end) {
      const S* grad = map.grad ? map.grad + begin * n : nullptr;
      kernels.map_columns(result + begin * n,
                          {map.x + begin * n, &columns[0], &columns[n], &columns[2 * n], grad, &columns[3 * n]},
                          end - begin, n);
    });
  }
  for (int64_t i = 0, at = 0; i < shape.outer; ++i, at += shape.outer_stride) {
    const S* grad = map.grad ? map.grad + at : nullptr;
    kernels.map_runs(result + at, {map.x + at, map.mean, map.scale, map.shift, grad, map.grad_scale}, shape.channels,
                     shape.inner);
  }
}

template <class S, class T>
void row_norm_forward(S* result, const RowNorm<S>& norm, std::type_identity_t<T> epsilon) {
  parallel_for(norm.rows, grain_for(norm.n + 64), [&](int64_t begin, int64_t end) {
    tuned<NormalizationKernels<S>>().rows(result + begin * norm.n, norm.part(begin, end), epsilon);
  });
}

template <class S, class T>
void row_norm_backward(S* grad_input, T* grad_weight, T* grad_bias, const S* grad, const RowNorm<S>& norm) {
  const int64_t n = norm.n;
  const auto run = [&](T* sums, int64_t begin, int64_t end) {
    tuned<NormalizationKernels<S>>().rows_backward(grad_input ? grad_input + begin * n : nullptr, sums,
                                                   sums ? sums + n : nullptr, grad + begin * n, norm.part(begin, end));
  };
  if (!grad_weight && !grad_bias) {
    return parallel_for(norm.rows, grain_for(n + 64), [&](int64_t begin, int64_t end) { run(nullptr, begin, end); });
  }
  Scratch<T> totals(2 * n);
  sum_over_row_blocks(totals.data(), norm.rows, 2 * n, run);
  if (grad_weight) std::copy_n(totals.data(), n, grad_weight);
  if (grad_bias) std::copy_n(totals.data() + n, n, grad_bias);
}

#define INSTANTIATE(S, T)                                                                  \
  template void channel_moments(T*, T*, const S*, ChannelShape);                           \
  template void channel_gradient_sums(T*, T*, const S*, const S*, const T*, ChannelShape); \
  template void channel_map<S, T>(S*, const ChannelMap<S>&, ChannelShape);                 \
  template void row_norm_forward<S, T>(S*, const RowNorm<S>&, T);                          \
  template void row_norm_backward(S*, T*, T*, const S*, const RowNorm<S>&)
INSTANTIATE(float, float);
INSTANTIATE(double, double);
INSTANTIATE(Half, float);
INSTANTIATE(BFloat16, float);

}  // namespace tt
