// Picks a method from a convolution's shape. The choice never depends on the number of threads.
#include "kernels/convolution.h"

#include <type_traits>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/cast.h"
#include "kernels/convolution_methods.h"
#include "kernels/gemm.h"
#include "kernels/runs.h"
#include "kernels/tiles.h"
#include "kernels/words.h"

namespace tt {
namespace {

using Axis = ConvolutionShape::Axis;

enum class Method { patches, product, pixels, pairs, winograd, depthwise };

template <class F>
bool on_every_axis(const ConvolutionShape& shape, F holds) {
  return std::all_of(shape.axes, shape.axes + 3, holds);
}

bool is_pointwise(const Axis& axis) { return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output; }

int64_t plane_of(const ConvolutionShape& shape) { return volume(shape, &Axis::output); }

// Costs are in the time of a multiply-add, for each pair of channels.
bool suits_winograd(const ConvolutionShape& shape) {
  const Axis &y = shape.axes[1], &x = shape.axes[2];
  for (const Axis& axis : {y, x})
    if (axis.kernel != 3 || axis.stride != 1 || axis.dilation != 1) return false;
  const double transforms = 160.0 / shape.inputs + 160.0 / shape.outputs;
  const double idle_lanes = 1.0 * round_up(shape.outputs, tuned<TileKernels<float>>().lanes) / shape.outputs;
  const double tiles = 1.0 * shape.batch * divide_up(y.output, 2) * divide_up(x.output, 2);
  return tiles * (16 * idle_lanes + transforms) + 400 < 9.0 * shape.batch * y.output * x.output;
}

template <class T>
Method method_for(const ConvolutionShape& shape) {
  if constexpr (std::is_integral_v<T>) {
    return Method::patches;
  } else {
    const Axis &y = shape.axes[1], &x = shape.axes[2];
    if (shape.groups == 1 && on_every_axis(shape, is_pointwise) && (shape.channels_last || plane_of(shape) >= 192))
      return Method::product;
    // These methods copy all that lies between the taps, which a long step would make costly.
    const auto is_compact = [](const Axis& axis) {
      return axis.stride <= std::max<int64_t>(axis.kernel, 2) && axis.dilation <= 8;
    };
    if (shape.axes[0].input > 1 || !is_pointwise(shape.axes[0]) || !on_every_axis(shape, is_compact))
      return Method::patches;
    if (std::is_same_v<T, BFloat16> && tuned<WordKernels>().multiply_pairs && shape.outputs >= 8 &&
        (shape.groups == 1 || (shape.channels_last && shape.inputs % 2 == 0)))
      return Method::pairs;
    if (shape.groups > 1)
      return shape.inputs * shape.outputs == 1 && shape.groups >= 12 ? Method::depthwise : Method::patches;
    if (std::is_same_v<Compute<T>, float> && suits_winograd(shape)) return Method::winograd;
    const auto& tiles = tuned<TileKernels<Compute<T>>>();
    if (round_up(shape.outputs, tiles.lanes) * 8 > shape.outputs * 9 || 2 * shape.outputs < tiles.panel_width)
      return Method::patches;
    // Packing the weight takes many pixels to repay, and turning the images a long sum.
    const int64_t taps = y.kernel * x.kernel;
    const bool repays = shape.batch * y.output * x.output >= 192 && taps > 1 && shape.inputs * taps >= 128;
    return repays || shape.channels_last ? Method::pixels : Method::patches;
  }
}

// The transpose as a convolution of the output, by the weight mirrored and with its channels exchanged.
ConvolutionShape reversed(ConvolutionShape shape) {
  std::swap(shape.inputs, shape.outputs);
  for (Axis& axis : shape.axes) {
    std::swap(axis.input, axis.output);
    axis.padding = (axis.kernel - 1) * axis.dilation - axis.padding;
  }
  return shape;
}

template <class T>
Method method_for(const ConvolutionShape& shape, ConvolutionResult result) {
  const Method method = method_for<T>(result == ConvolutionResult::input ? reversed(shape) : shape);
  if (method == Method::pairs && result != ConvolutionResult::output &&
      (result == ConvolutionResult::weight || shape.groups > 1))
    return Method::patches;
  if (result == ConvolutionResult::weight)
    return method == Method::pixels || (method == Method::product && !shape.channels_last) ? Method::patches : method;
  const bool has_stride = !on_every_axis(shape, [](const Axis& axis) { return axis.stride == 1; });
  return result == ConvolutionResult::input && has_stride && method != Method::depthwise ? Method::patches : method;
}

// A pointwise convolution by a matrix of `outputs` rows and `inputs` columns.
template <class T>
void mix_channels(T* result, const T* source, Matrix<const T> weight, const T* bias, int64_t inputs, int64_t outputs,
                  const ConvolutionShape& shape, Epilogue epilogue = {}, PackedWeight* packed = nullptr) {
  const int64_t plane = plane_of(shape);
  const Compute<T> beta = bias != nullptr;
  if (shape.channels_last)
    return gemm<T>({shape.batch * plane,
                    outputs,
                    inputs,
                    {source, inputs, 1},
                    weight.transposed(),
                    {result, outputs, 1},
                    1,
                    beta,
                    bias,
                    epilogue,
                    packed});
  // Images are shared among the threads if they come out even, and otherwise each product is.
  const bool by_image = shape.batch >= 4 * num_threads() || shape.batch % num_threads() == 0;
  const int64_t grain = by_image ? kConvolutionTask / (plane * inputs * outputs) : shape.batch;
  parallel_for(shape.batch, grain, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      T* const to = result + image * outputs * plane;
      for (int64_t i = 0; bias && i < outputs; ++i) std::fill_n(to + i * plane, plane, bias[i]);
      gemm<T>({outputs,
               plane,
               inputs,
               weight,
               {source + image * inputs * plane, plane, 1},
               {to, plane, 1},
               1,
               beta,
               nullptr,
               epilogue});
    }
  });
}

// 16-bit floats as floats. Null stays null.
class Widened {
 public:
  template <class S>
  Widened(const S* from, int64_t count) : memory_(from ? count : 0), data(from ? memory_.data() : nullptr) {
    if (from) cast_run(memory_.data(), DType::Float32, sizeof(float), from, dtype_of<S>, sizeof(S), count);
  }

 private:
  Scratch<float> memory_;

 public:
  const float* const data;
};

template <class S, class T = Compute<S>>
void convolve_images(Method method, const ImageConvolution<T>& c, const S* weight, const S* bias, bool transposed) {
  if constexpr (is_half_v<S>) {
    const Widened biases(bias, c.output.channels);
    if constexpr (std::is_same_v<S, BFloat16>) {
      if (method == Method::pairs) return convolve_pairs(c, weight, biases.data);
    }
    const Widened weights(weight, c.output.channels * (method == Method::depthwise ? 1 : c.input.channels) * c.taps());
    convolve_images<float>(method, c, weights.data, biases.data, transposed);
  } else {
    if (method == Method::depthwise) return convolve_depthwise(c, weight, bias, transposed);
    if constexpr (std::is_same_v<T, float>) {
      if (method == Method::winograd) return convolve_winograd(c, weight, bias);
    }
    convolve_pixels(c, weight, bias);
  }
}

template <class S>
void convolve_any_patches(S* result, const S* source, const S* weight, const S* bias, const ConvolutionShape& shape,
                          bool transposed) {
  if constexpr (is_half_v<S>) {
    convolve_narrow_patches(result, source, weight, bias, shape, transposed);
  } else {
    (transposed ? convolve_patches_transposed<S> : convolve_patches<S>)(result, source, weight, bias, shape, false);
  }
}

}  // namespace

template <class T>
bool takes_channels_last(ConvolutionShape shape, ConvolutionResult result) {
  shape.channels_last = true;
  return method_for<T>(shape, result) != Method::patches;
}

bool takes_channels_last_weight(const ConvolutionShape& shape) {
  return method_for<BFloat16>(shape, ConvolutionResult::output) == Method::pairs;
}

bool has_bfloat16_weight_gradient(const ConvolutionShape& shape) {
  const auto& tiles = tuned<WordKernels>();
  return tiles.multiply_pairs && shape.batch > 1 && 2 * shape.outputs >= tiles.lanes;
}

template <class T>
void convolve(T* output, const T* input, const T* weight, const T* bias, const ConvolutionShape& shape,
              Epilogue epilogue, PackedWeight* packed) {
  const Method method = method_for<T>(shape, ConvolutionResult::output);
  if (method == Method::patches) {
    convolve_any_patches(output, input, weight, bias, shape, false);
    // Its boxes are scattered over the result, so the epilogue takes a pass of its own.
    const int64_t plane = plane_of(shape), planes = shape.batch * shape.groups * shape.outputs;
    return parallel_for(epilogue ? planes : 0, grain_for(plane), [&](int64_t begin, int64_t end) {
      epilogue({output + begin * plane, end - begin, plane, plane});
    });
  }
  if constexpr (!std::is_integral_v<T>) {
    if (method != Method::product)
      return convolve_images<T>(method, {input, output, shape, epilogue, packed}, weight, bias, false);
    mix_channels<T>(output, input, {weight, shape.inputs, 1}, bias, shape.inputs, shape.outputs, shape, epilogue,
                    packed);
  }
}

template <class T>
void convolve_transposed(T* input, const T* output, const T* weight, const T* bias, const ConvolutionShape& shape) {
  const Method method = method_for<T>(shape, ConvolutionResult::input);
  if (method == Method::patches) return convolve_any_patches(input, output, weight, bias, shape, true);
  if constexpr (!std::is_integral_v<T>) {
    const int64_t k = shape.groups * shape.outputs, n = shape.inputs,
                  taps = shape.axes[1].kernel * shape.axes[2].kernel;
    if (method == Method::product) return mix_channels<T>(input, output, {weight, 1, n}, bias, k, n, shape);
    Scratch<T> mirrored(n * k * taps);
    constexpr int64_t kBand = 16;
    parallel_for(divide_up(n, kBand), grain_for(kBand * k * taps), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kBand; first < end * kBand; first += kBand) {
        for (int64_t i = 0; i < k; ++i) {
          for (int64_t j = first; j < std::min(first + kBand, n); ++j)
            std::reverse_copy(weight + (i * n + j) * taps, weight + (i * n + j + 1) * taps,
                              &mirrored[(j * k + i) * taps]);
        }
      }
    });
    convolve_images<T>(method, {output, input, reversed(shape)}, mirrored.data(), bias, true);
  }
}

template <class T>
void convolution_weight_gradient(T* weight, const T* input, const T* output, const ConvolutionShape& shape) {
  const Method method = method_for<T>(shape, ConvolutionResult::weight);
  const int64_t m = shape.outputs, n = shape.inputs;
  if (method == Method::product)
    return gemm<T>({m, n, shape.batch * plane_of(shape), {output, 1, m}, {input, n, 1}, {weight, n, 1}});
  if constexpr (std::is_same_v<T, BFloat16>) {
    pair_weight_gradient(weight, input, output, shape);
  } else {
    if (method == Method::depthwise) return depthwise_weight_gradient<T>(weight, {input, output, shape});
    if constexpr (std::is_same_v<T, float>) {
      if (method == Method::winograd) return winograd_weight_gradient(weight, {input, output, shape});
    }
    patch_weight_gradient(weight, input, output, shape);
  }
}

template <class T>
void add_gradient_parts(T* first, const T* others, int64_t count, int64_t size) {
  parallel_for(count ? size : 0, grain_for(count) * 4, [&](int64_t begin, int64_t end) {
    tuned<RunKernels<T>>().add_rows(first + begin, others + begin, count, end - begin, size);
  });
}

#define INSTANTIATE(T)                                                                                        \
  template bool takes_channels_last<T>(ConvolutionShape, ConvolutionResult);                                  \
  template void convolve(T*, const T*, const T*, const T*, const ConvolutionShape&, Epilogue, PackedWeight*); \
  template void convolve_transposed(T*, const T*, const T*, const T*, const ConvolutionShape&)
#define INSTANTIATE_FLOAT(T)                                                                  \
  INSTANTIATE(T);                                                                             \
  template void convolution_weight_gradient(T*, const T*, const T*, const ConvolutionShape&); \
  template void add_gradient_parts(T*, const T*, int64_t, int64_t)
INSTANTIATE_FLOAT(float);
INSTANTIATE_FLOAT(double);
INSTANTIATE(int64_t);
INSTANTIATE(Half);
INSTANTIATE(BFloat16);
template void convolution_weight_gradient(BFloat16*, const BFloat16*, const BFloat16*, const ConvolutionShape&);

}  // namespace tt
