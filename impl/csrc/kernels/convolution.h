// Convolution of contiguous (batch, channels, depth, height, width) arrays, and its two adjoints.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"

namespace tt {

class PackedWeight;

struct ConvolutionShape {
  // Output position o reads the input at o × stride + tap × dilation − padding, and zero outside it.
  struct Axis {
    int64_t input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;
  };

  int64_t batch, groups;
  int64_t inputs, outputs;  // Channels in each group.
  Axis axes[3];             // Fewer dimensions leave the first axes at their defaults.
  // Whether the input and the output have their channels last instead, and whether the weight has.
  bool channels_last = false, weight_channels_last = false;
};

// Which of the three arrays is computed from the other two.
enum class ConvolutionResult { input, weight, output };

// Whether the function for that result can be given `channels_last`.
template <class T>
bool takes_channels_last(ConvolutionShape shape, ConvolutionResult result);
// Whether `convolve` of BFloat16 can be given `weight_channels_last`. Nothing else can.
bool takes_channels_last_weight(const ConvolutionShape& shape);
// Whether `convolution_weight_gradient` takes BFloat16 at this shape.
bool has_bfloat16_weight_gradient(const ConvolutionShape& shape);

// The weight is (groups × outputs, inputs, *kernel). The bias, if not null, has a value per channel of the result.
// No size may be zero. T is float or double; the first two also take int64_t, Half and BFloat16.
// `packed`, if given, is where a packed copy of the weight is kept between calls.
template <class T>
void convolve(T* output, const T* input, const T* weight, const T* bias, const ConvolutionShape& shape,
              Epilogue epilogue = {}, PackedWeight* packed = nullptr);
template <class T>
void convolve_transposed(T* input, const T* output, const T* weight, const T* bias, const ConvolutionShape& shape);
template <class T>
void convolution_weight_gradient(T* weight, const T* input, const T* output, const ConvolutionShape& shape);

}  // namespace tt
