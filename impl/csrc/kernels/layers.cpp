#include "kernels/layer_methods.h"

namespace tt {
namespace {

// Costs are in the time of a multiply-add, for each pair of channels.
bool suits_winograd(const Layer& layer) {
  for (const ConvolutionShape::Axis& axis : {layer.y, layer.x})
    if (axis.kernel != 3 || axis.stride != 1 || axis.dilation != 1) return false;
  const double transforms = 160.0 / layer.inputs + 160.0 / layer.outputs;
  const double tiles = 1.0 * layer.batch * divide_up(layer.y.output, 2) * divide_up(layer.x.output, 2);
  return layer.inputs >= 16 && tiles * (16 + transforms) + 100 < 9.0 * layer.pixels();
}

const LayerMethod& method_for(const Layer& layer) {
  return layer.is_depthwise ? kDepthwiseLayer : suits_winograd(layer) ? kWinogradLayer : kDirectLayer;
}

}  // namespace

int64_t packed_size(const Layer& layer) { return method_for(layer).packed_size(layer); }

void pack_weight(float* packed, const Layer& layer, const LayerWeight& weight) {
  method_for(layer).pack(packed, layer, weight);
}

void run_layer(float* output, const Layer& layer, const LayerInput& input, const LayerWeight& weight,
               const Finish& finish) {
  method_for(layer).run(output, layer, input, weight, finish);
}

}  // namespace tt
