// A depthwise layer, a row of the output at a time.
#include <optional>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/layer_methods.h"

namespace tt {
namespace {

int64_t size_of(const Layer& layer) { return layer.taps() * depthwise_weight_row(layer); }

void pack(float* packed, const Layer& layer, const LayerWeight& weight) {
  tuned<LayerKernels>().pack_panel(packed, depthwise_weight_row(layer), weight.data, weight.output, layer.outputs,
                                   layer.taps(), 1);
}

void run(float* output, const Layer& layer, const LayerInput& input, const LayerWeight& weight, const Finish& finish) {
  const float* packed = weight.packed;
  std::optional<Scratch<float>> whole;
  if (!packed) pack(whole.emplace(size_of(layer)).data(), layer, weight), packed = whole->data();
  const int64_t row_size = layer.x.output * layer.outputs;
  const int64_t input_row = (layer.x.input - 1) * input.column + layer.inputs;
  const Scratch<float> zeros(layer.y.padding ? input_row : 0);
  if (layer.y.padding) std::fill_n(zeros.data(), input_row, 0.0f);
  parallel_for(layer.batch * layer.y.output, grain_for(row_size), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const float* rows[kLargestDepthwiseKernel];
      for (int64_t i = 0; i < layer.y.kernel; ++i) {
        const int64_t y = line % layer.y.output * layer.y.stride + i - layer.y.padding;
        const bool is_inside = y >= 0 && y < layer.y.input;
        rows[i] = is_inside ? input.data + line / layer.y.output * input.image + y * input.row : zeros.data();
      }
      tuned<LayerKernels>().depthwise_row({output + line * row_size, layer.outputs, rows, packed,
                                           depthwise_weight_row(layer), layer.outputs, layer.y.kernel, input.column,
                                           layer.x, finish_from(finish, 0, line * row_size)});
    }
  });
}

}  // namespace

bool suits_depthwise_layer(const Layer& layer) {
  const auto &y = layer.y, &x = layer.x;
  return y.kernel <= kLargestDepthwiseKernel && x.kernel >= 3 && x.kernel <= kLargestDepthwiseKernel && x.kernel % 2 &&
         x.stride <= 2 && x.dilation == 1 && y.dilation == 1;
}

const LayerMethod kDepthwiseLayer{size_of, pack, run};

}  // namespace tt
