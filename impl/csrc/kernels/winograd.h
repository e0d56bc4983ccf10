// The transforms of Winograd's F(2 × 2, 3 × 3), as in Lavin and Gray, "Fast algorithms for convolutional neural
// networks" (2016). A tile of 2 × 2 outputs takes 16 products for each pair of channels, where the definition takes 36.
//
// Larger tiles would save more, but this one needs only sums and halves. Its rounding is that of the plain sum, and an
// output depends on no input outside its own 3 × 3 window, so equal windows give equal outputs.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// `count` small squares of pixels, whose channels lie across the lanes. Strides are in elements.
struct Squares {
  float* data;
  int64_t column, row, next;
};

// Each reads and writes whole vectors, so the last may reach past `channels`.
struct WinogradKernels {
  using Transform = void (*)(const Squares& to, const Squares& from, int64_t count, int64_t channels);

  // Into the 4 × 4 domain, from inputs of 4 × 4, weights of 3 × 3 and outputs' gradients of 2 × 2.
  Transform from_inputs, from_weights, from_outputs;
  // Out of it, to outputs and to weights' gradients.
  Transform to_outputs, to_weights;

  template <Isa>
  static WinogradKernels build();
};

}  // namespace tt
