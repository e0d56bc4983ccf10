// The methods that kernels/convolution.cpp chooses among. docs/kernels.md says what each is for.
#pragma once

#include <algorithm>

#include "kernels/convolution.h"
#include "kernels/images.h"
#include "kernels/rounding.h"

namespace tt {

// Multiply-adds that repay handing work to another thread.
inline constexpr double kConvolutionTask = 1 << 18;

inline int64_t volume(const ConvolutionShape& shape, int64_t ConvolutionShape::Axis::* size) {
  return shape.axes[0].*size * shape.axes[1].*size * shape.axes[2].*size;
}

// How many channels to sum at a time: they make about 576 pairs with the taps.
inline int64_t channels_at_a_time(int64_t channels, int64_t taps) {
  return even_block(channels, std::clamp<int64_t>(576 / taps, 1, 256));
}

// patch_convolution.cpp: any shape, with the channels first. With `pairs`, each float of the two operands is a
// pair of bfloat16 that are summed over, and the shape counts those pairs.
template <class T>
void convolve_patches(T* output, const T* input, const T* weight, const T* bias, const ConvolutionShape& shape,
                      bool pairs = false);
template <class T>
void convolve_patches_transposed(T* input, const T* output, const T* weight, const T* bias,
                                 const ConvolutionShape& shape, bool pairs = false);
template <class T>
void patch_weight_gradient(T* weight, const T* input, const T* output, const ConvolutionShape& shape,
                           bool pairs = false);

// narrow_patches.cpp: the same for 16-bit floats. The gradient needs a CPU that multiplies pairs.
template <class S>
void convolve_narrow_patches(S* result, const S* source, const S* weight, const S* bias, ConvolutionShape shape,
                             bool transposed);
void pair_weight_gradient(BFloat16* weight, const BFloat16* input, const BFloat16* output, ConvolutionShape shape);

// The others take one or two dimensions in either layout, and any padding, even a negative one.
template <class T>
struct ImageConvolution {
  template <class S>
  ImageConvolution(const S* input, const S* output, const ConvolutionShape& shape, Epilogue epilogue = {},
                   PackedWeight* packed = nullptr)
      : batch(shape.batch),
        y(shape.axes[1]),
        x(shape.axes[2]),
        input{const_cast<S*>(input), dtype_of<S>, shape.groups * shape.inputs, y.input, x.input, shape.channels_last},
        output{const_cast<S*>(output), dtype_of<S>, shape.groups * shape.outputs, y.output, x.output,
               shape.channels_last,    epilogue},
        packed(packed),
        groups(shape.groups),
        weight_channels_last(shape.weight_channels_last) {}

  int64_t taps() const { return y.kernel * x.kernel; }

  // What a box of the output reads of the input.
  ImageBox source_of(const ImageBox& box) const {
    return {box.image,
            box.images,
            box.y * y.stride - y.padding,
            (box.rows - 1) * y.stride + (y.kernel - 1) * y.dilation + 1,
            box.x * x.stride - x.padding,
            (box.columns - 1) * x.stride + (x.kernel - 1) * x.dilation + 1};
  }

  // In a grid of the input: where each of a box's pixels starts to read, and how far from there each tap reads.
  void list_starts(int64_t* starts, const ImageBox& box, const GridStrides& grid) const {
    for (int64_t image = 0; image < box.images; ++image)
      for (int64_t i = 0; i < box.rows; ++i)
        for (int64_t j = 0; j < box.columns; ++j)
          *starts++ = image * grid.image + i * y.stride * grid.row + j * x.stride * grid.pixel;
  }
  void list_taps(int64_t* offsets, const GridStrides& grid) const {
    for (int64_t i = 0; i < y.kernel; ++i)
      for (int64_t j = 0; j < x.kernel; ++j) *offsets++ = i * y.dilation * grid.row + j * x.dilation * grid.pixel;
  }

  int64_t batch;
  ConvolutionShape::Axis y, x;
  Images<T> input, output;
  PackedWeight* packed;
  int64_t groups;
  bool weight_channels_last;
};

// Into how many parts to cut the sum over a weight gradient's boxes, so that there are tasks for several threads. It
// depends on the shape alone, and so do results.
inline int64_t gradient_parts(int64_t pieces, int64_t boxes, double piece_work) {
  const int64_t wanted =
      std::min<double>({1.0 * divide_up(8, pieces), 1.0 * boxes, piece_work / (2 * kConvolutionTask)});
  return wanted > 1 ? wanted / 2 * 2 : 1;
}
// Adds `count` further parts of `size` elements to the first.
template <class T>
void add_gradient_parts(T* first, const T* others, int64_t count, int64_t size);

// pixel_convolution.cpp: one group.
template <class T>
void convolve_pixels(const ImageConvolution<T>& c, const T* weight, const T* bias);

// pair_convolution.cpp: the same for bfloat16, where the CPU multiplies pairs. It takes several groups too, if each
// has an even number of inputs.
void convolve_pairs(const ImageConvolution<float>& c, const BFloat16* weight, const float* bias);

// winograd.cpp: one group, 3 × 3 taps, no stride and no dilation.
void convolve_winograd(const ImageConvolution<float>& c, const float* weight, const float* bias);
void winograd_weight_gradient(float* weight, const ImageConvolution<float>& c);

// depthwise.cpp: one input and one output channel in each group. With `transposed`, a stride spreads the input out
// instead of thinning the output.
template <class T>
void convolve_depthwise(ImageConvolution<T> c, const T* weight, const T* bias, bool transposed);
template <class T>
void depthwise_weight_gradient(T* weight, const ImageConvolution<T>& c);

}  // namespace tt
