// Whole layers for inference in float32: a convolution or a product on channels-last images, with what follows it done
// while the sums are still in registers. Compiled graphs use them; see docs/compile-inside.md.
#pragma once

#include <cstdint>

#include "kernels/convolution.h"
#include "kernels/loops.h"

namespace tt {

// What is done to each sum, in this order. The arrays for each channel are readable up to a whole vector past the last.
struct Finish {
  const float* offset = nullptr;                   // added, for each channel
  const float *scale = nullptr, *shift = nullptr;  // for each channel, and given together
  const float* residual = nullptr;                 // added; laid out like the output
  bool clamps = false;
  float low = 0, high = 0;
  Loop activation = nullptr;  // of one input
};

// A product of rows by a weight's transpose is a layer with a kernel of one pixel.
struct Layer {
  int64_t batch, inputs, outputs;
  ConvolutionShape::Axis y, x;
  bool is_depthwise = false;  // each channel has a kernel of its own; otherwise there is one group

  int64_t taps() const { return y.kernel * x.kernel; }
  int64_t pixels() const { return batch * y.output * x.output; }
};

// Element (image, row, column, channel) lies at the sum of each index times its stride.
struct LayerInput {
  const float* data;
  int64_t image, row, column, channel;
};

// Element (output, input × taps + tap) likewise; one of the two strides is 1, and with several taps it is the second.
// If `packed` is given, it is read instead.
struct LayerWeight {
  const float* data;
  int64_t output, step;
  const float* packed = nullptr;
};

// The kernels and strides that a depthwise layer may have.
bool suits_depthwise_layer(const Layer& layer);

// A packed weight serves layers of this one shape, on this instruction set.
int64_t packed_size(const Layer& layer);
void pack_weight(float* packed, const Layer& layer, const LayerWeight& weight);

// The output is contiguous, with its channels last. Uses the thread pool; the result does not depend on its size.
void run_layer(float* output, const Layer& layer, const LayerInput& input, const LayerWeight& weight,
               const Finish& finish);

struct LayerStep {
  Layer layer;
  LayerWeight weight;
  Finish finish;
};

// Whether a 1 × 1 layer and a depthwise one after it can run as one.
bool suits_layer_pair(const Layer& first, const Layer& second);
// Gives every bit that the two would give in turn. The first has a contiguous weight and no residual. The input's
// channels are contiguous, and its pixels evenly spaced.
void run_layer_pair(float* output, const LayerStep& first, const LayerStep& second, const LayerInput& input);

}  // namespace tt
