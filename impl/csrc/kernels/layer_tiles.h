// The register tiles under kernels/layers.h. They run on the calling thread.
#pragma once

#include "kernels/layers.h"

namespace tt {

// c = a b, or c += a b, where each row of a is `segments` runs of `run` contiguous elements.
struct LayerProduct {
  int64_t m, n;
  const float* a;
  int64_t a_row;
  const int64_t* a_rows;  // if given, offsets that replace the multiples of a_row
  int64_t segments, run;
  const int64_t* segment_offsets;
  const float* b;  // panels of (segments × run) rows of `width`
  int64_t width;
  float* c;
  int64_t c_row;
  bool accumulates = false;
  Finish finish = {};  // with its arrays starting where c does
  // Memory to fetch meanwhile, spread over the work.
  const void* ahead = nullptr;
  int64_t ahead_bytes = 0;
};

// One row of a depthwise layer's output.
struct DepthwiseRow {
  float* output;
  int64_t output_stride;     // from pixel to pixel
  const float* const* rows;  // of the input, one for each row of the kernel
  const float* weight;       // as (tap, channel), with rows of `weight_row`
  int64_t weight_row, channels, kernel_rows, column_stride;
  ConvolutionShape::Axis x;
  Finish finish;  // with its residual starting where the output does
};

struct LayerKernels {
  int64_t lanes, widest_panel;

  void (*multiply)(const LayerProduct& product);
  // Transposes `count` rows of `channels` × `taps` elements into a panel, whose rows go by tap and then by channel.
  void (*pack_panel)(float* panel, int64_t width, const float* from, int64_t row_stride, int64_t count,
                     int64_t channels, int64_t taps);
  void (*depthwise_row)(const DepthwiseRow& row);
  // Winograd's F(2 × 2, 3 × 3) for one tile: from its 16 pixels to the 16 points, which lie `point` apart.
  void (*to_points)(float* points, int64_t point, const float* const* pixels, int64_t channels);
  // And from the points to 4 pixels, at these offsets in the output and the residual. A negative one is left out.
  void (*from_points)(float* output, const int64_t* offsets, const float* points, int64_t point, int64_t channels,
                      const Finish& finish);

  template <Isa>
  static LayerKernels build();
};

}  // namespace tt
