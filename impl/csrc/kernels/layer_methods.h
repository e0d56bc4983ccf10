// The three methods that kernels/layers.cpp chooses among, by a layer's shape alone.
#pragma once

#include <algorithm>

#include "kernels/layer_tiles.h"
#include "kernels/rounding.h"

namespace tt {

// Multiply-adds that repay handing work to another thread.
inline constexpr double kLayerTask = 1 << 18;
// The most terms of a sum that the direct method takes at a time. With no more, its packed weight is just the panels.
inline constexpr int64_t kDeepestChunk = 576;
inline constexpr int64_t kLargestDepthwiseKernel = 7;

struct LayerMethod {
  int64_t (*packed_size)(const Layer&);
  void (*pack)(float*, const Layer&, const LayerWeight&);
  void (*run)(float*, const Layer&, const LayerInput&, const LayerWeight&, const Finish&);
};

// The last two need contiguous channels.
extern const LayerMethod kDirectLayer, kWinogradLayer, kDepthwiseLayer;

// The width of the panels into which this many outputs are cut most evenly.
inline int64_t panel_width_for(int64_t outputs) {
  const LayerKernels& kernels = tuned<LayerKernels>();
  return even_block(outputs, kernels.widest_panel, kernels.lanes);
}

// A packed depthwise weight has a row of this length for each tap.
inline int64_t depthwise_weight_row(const Layer& layer) { return round_up(layer.outputs, tuned<LayerKernels>().lanes); }

// The finish for the channels from `channel` on, and the output from element `at` on.
inline Finish finish_from(Finish finish, int64_t channel, int64_t at) {
  if (finish.offset) finish.offset += channel;
  if (finish.scale) finish.scale += channel, finish.shift += channel;
  if (finish.residual) finish.residual += at;
  return finish;
}

}  // namespace tt
