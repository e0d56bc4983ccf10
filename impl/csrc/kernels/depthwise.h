// The inner loops of a depthwise convolution, which put the channels across the lanes.
#pragma once

#include "base/dtype.h"
#include "kernels/convolution.h"
#include "kernels/isa.h"

namespace tt {

// How far past their ends the kernel may read `starts`, and write pixels of `sums`.
inline constexpr int64_t kDepthwiseSlack = 8;

template <class T>
struct DepthwiseKernels {
  static constexpr int64_t kChannels = 64 / sizeof(T);

  // On pixels that each hold one cache line of channels,
  // sums[i] = initial + Σ factors[j] × grid[starts[i] + offsets[j]], for i < count and j < terms. With positions as the
  // starts and taps as the offsets that is the convolution, and the other way round its weight's gradient.
  void (*correlate)(T* sums, const T* initial, const T* factors, const T* grid, const int64_t* starts, int64_t count,
                    const int64_t* offsets, int64_t terms);

  // One row of a channels-last convolution, read and written where it lies. `factors` has a cache line of channels for
  // each tap, then the next line's. `bias` is padded to whole lines.
  struct Row {
    void* output;
    const void* const* inputs;  // a row for each row of the kernel
    DType dtype;                // of both: that of T, or for float a 16-bit one
    const T *factors, *bias;
    int64_t channels, kernel_rows;
    ConvolutionShape::Axis x;
  };
  void (*convolve_row)(const Row& row);

  template <Isa>
  static DepthwiseKernels build();
};

}  // namespace tt
