// The inner loop of a depthwise convolution, on pixels that each hold one cache line of channels.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// How far past their ends the kernel may read `starts`, and write pixels of `sums`.
inline constexpr int64_t kDepthwiseSlack = 8;

template <class T>
struct DepthwiseKernels {
  static constexpr int64_t kChannels = 64 / sizeof(T);

  // sums[i] = initial + Σ factors[j] × grid[starts[i] + offsets[j]], for i < count and j < terms. With positions as the
  // starts and taps as the offsets that is the convolution, and the other way round its weight's gradient.
  void (*correlate)(T* sums, const T* initial, const T* factors, const T* grid, const int64_t* starts, int64_t count,
                    const int64_t* offsets, int64_t terms);

  template <Isa>
  static DepthwiseKernels build();
};

}  // namespace tt
