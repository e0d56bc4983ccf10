// The passes over memory that the normalisation layers are made of.
//
// The input, the result and their gradients have any float type S. All else has the type T that S is computed in.
#pragma once

#include "base/dtype.h"
#include "base/parallel.h"
#include "kernels/isa.h"

namespace tt {

// Batch, instance and group norm see an array as (outer, channels, inner), with one statistic per channel.
// The functions on it below take one block of for_channel_blocks.
struct ChannelShape {
  int64_t outer, channels, inner;
  int64_t outer_stride = channels * inner;

  // Runs too short for a vector are handled as the columns of a matrix, which must then be contiguous.
  bool as_columns() const { return inner < 8 && outer > 1; }
};

// Calls body(first channel, shape) on several threads, for blocks of whole `unit`s of channels. A block is small, so
// that a second pass over it finds it in the cache.
template <class F>
void for_channel_blocks(ChannelShape shape, int64_t unit, F body) {
  if (shape.as_columns()) return body(0, shape);
  const int64_t block = grain_for(shape.outer * (shape.inner + 8) * unit);
  parallel_for(shape.channels / unit, block, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += block) {
      const int64_t units = end - begin < block ? end - begin : block;
      body(begin * unit, ChannelShape{shape.outer, units * unit, shape.inner, shape.outer_stride});
    }
  });
}

// Each channel's mean, and its sum of squared deviations from it.
template <class S, class T = Compute<S>>
void channel_moments(T* mean, T* squares, const S* x, ChannelShape shape);

// Each channel's Σ grad and Σ grad (x − mean).
template <class S, class T = Compute<S>>
void channel_gradient_sums(T* sums, T* products, const S* grad, const S* x, const T* mean, ChannelShape shape);

// result = (x − mean) scale + shift + grad grad_scale, with coefficients per channel. The last term is optional.
template <class S>
struct ChannelMap {
  using T = Compute<S>;

  const S* x;
  const T *mean, *scale, *shift;
  const S* grad = nullptr;
  const T* grad_scale = nullptr;
};

template <class S, class T = Compute<S>>
void channel_map(S* result, const ChannelMap<S>& map, ChannelShape shape);

// Layer norm: each row of n gets a mean and a reciprocal deviation, each column an optional weight and bias.
// With no array of means it is RMS norm, which does not centre the rows. `residual` is what rounding took from each
// mean, which matters in a row whose spread is small beside its size.
template <class S>
struct RowNorm {
  using T = Compute<S>;

  int64_t rows, n;
  const S* x;
  const T *weight, *bias;
  T *mean, *residual, *rstd;

  RowNorm part(int64_t begin, int64_t end) const {
    const auto from = [begin](T* per_row) { return per_row ? per_row + begin : nullptr; };
    return {end - begin, n, x + begin * n, weight, bias, from(mean), from(residual), from(rstd)};
  }
};

template <class S, class T = Compute<S>>
void row_norm_forward(S* result, const RowNorm<S>& norm, std::type_identity_t<T> epsilon);
// Any of the three gradients may be null.
template <class S, class T = Compute<S>>
void row_norm_backward(S* grad_input, T* grad_weight, T* grad_bias, const S* grad, const RowNorm<S>& norm);

template <class S>
struct NormalizationKernels {
  using T = Compute<S>;

  // With d = x − centre, these give Σ grad and Σ grad d; without a grad, Σ d and Σ d².
  // The first sums over `runs` runs of n, the second adds to one total per column.
  void (*run_sums)(T* sum, T* product, const S* grad, const S* x, T centre, int64_t runs, int64_t n, int64_t stride);
  void (*column_sums)(T* sums, T* products, const S* grad, const S* x, const T* centres, int64_t rows, int64_t n);
  // ChannelMap over consecutive runs of n, with coefficients per run or per column.
  void (*map_runs)(S* result, const ChannelMap<S>& map, int64_t runs, int64_t n);
  void (*map_columns)(S* result, const ChannelMap<S>& map, int64_t rows, int64_t n);

  void (*rows)(S* result, const RowNorm<S>& norm, T epsilon);
  // Adds to the gradients of the weight and the bias, which are both given or both null.
  void (*rows_backward)(S* grad_input, T* grad_weight, T* grad_bias, const S* grad, const RowNorm<S>& norm);

  template <Isa>
  static NormalizationKernels build();
};

}  // namespace tt
