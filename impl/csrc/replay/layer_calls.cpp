// The fused layers as functions of torchtwin._C, which torchtwin/_graph/layers.py puts into graphs. They record no
// history.
#include <cmath>

#include "base/allocator.h"
#include "core/map.h"
#include "kernels/layers.h"
#include "kernels/rounding.h"
#include "ops/framework/basic.h"
#include "ops/framework/plain_functions.h"
#include "replay/patterns.h"

namespace tt {
namespace {

using Axis = ConvolutionShape::Axis;

void require_floats(const Tensor& tensor, const Dims& sizes) {
  require(tensor.dtype() == DType::Float32 && !tensor->traits && tensor.sizes() == sizes,
          "a fused layer needs a plain float32 tensor of shape ", sizes, ", got ", tensor.dtype(), " of shape ",
          tensor.sizes());
}

// A tensor with these strides: the same one, or a copy.
Tensor laid_out(const Tensor& tensor, const Dims& strides) {
  require(strides.size() == tensor.dim() && is_dense(tensor.sizes(), strides), "expected dense strides");
  if (tensor.strides() == strides) return tensor;
  bool is_alike = true;
  for (int64_t d = 0; d < tensor.dim(); ++d) is_alike &= tensor.sizes()[d] == 1 || tensor.strides()[d] == strides[d];
  if (is_alike) return shallow_copy(tensor, {tensor.sizes(), strides, tensor.offset()});
  const Tensor copy = empty_strided(tensor.sizes(), strides, tensor.dtype());
  return copy_elements(copy, tensor), copy;
}

Tensor row_major(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : laid_out(tensor, contiguous_strides(tensor.sizes()));
}

// From (batch, inputs, outputs, is depthwise), and then (input, kernel, stride, padding, dilation) for each axis.
Layer read_layer(const Dims& numbers) {
  require(numbers.size() == 14, "a layer is described by 14 numbers");
  for (int64_t i = 0; i < numbers.size(); ++i)
    require(numbers[i] >= (i != 3 && i != 7 && i != 12) && numbers[i] < 1 << 30, "a layer's size is out of range");
  const auto axis = [](const int64_t* given) {
    const int64_t room = given[0] + 2 * given[3] - (given[1] - 1) * given[4] - 1;
    require(room >= 0, "a layer's kernel is larger than its input");
    return Axis{given[0], room / given[2] + 1, given[1], given[2], given[3], given[4]};
  };
  const Layer layer{numbers[0], numbers[1], numbers[2], axis(&numbers[4]), axis(&numbers[9]), numbers[3] != 0};
  require(!layer.is_depthwise || (layer.inputs == layer.outputs && suits_depthwise_layer(layer)),
          "this depthwise layer has no fused kernel");
  return layer;
}

// A convolution's weight, or a matrix of (outputs, inputs) with contiguous rows or columns.
struct Weight {
  Weight(const Layer& layer, const Tensor& given) : tensor(given) {
    const int64_t inputs = layer.is_depthwise ? 1 : layer.inputs;
    const bool is_matrix = given.dim() == 2 && layer.taps() == 1;
    require_floats(
        given, is_matrix ? Dims{layer.outputs, inputs} : Dims{layer.outputs, inputs, layer.y.kernel, layer.x.kernel});
    const bool by_columns = is_matrix && !given.is_contiguous() && given.stride(0) == 1 && given.stride(1) > 1;
    if (!by_columns) tensor = row_major(given);
    view = {tensor.data<float>(), by_columns ? 1 : inputs * layer.taps(), by_columns ? given.stride(1) : 1};
  }

  Tensor tensor;
  LayerWeight view;
};

Tensor pack(const Dims& numbers, const Tensor& given) {
  const Layer layer = read_layer(numbers);
  const Weight weight(layer, given);
  const Tensor packed = empty({packed_size(layer)}, DType::Float32);
  pack_weight(packed.data<float>(), layer, weight.view);
  return packed;
}

// A Finish and the arrays that it points to. It is read from (bias, norm, bounds, activation), of which any may be
// None. The norm is (mean, variance, weight, bias, eps), and the activation is the name of a tuned loop.
class Ending {
 public:
  Ending(PyObject* description, int64_t channels)
      : channels_(channels), row_(round_up(channels, 16)), arrays_(3 * row_) {
    const Span<PyObject*> fields = fields_of(description, 4);
    float *const offset = arrays_.data(), *const scale = offset + row_, *const shift = scale + row_;
    if (fields[0] != Py_None || fields[1] != Py_None) finish.offset = read(offset, fields[0], 0);
    if (fields[1] != Py_None) {
      const Span<PyObject*> norm = fields_of(fields[1], 5);
      const float eps = from_python<double>(norm[4]);
      read(shift, norm[0], 0);
      for (int64_t c = 0; c < channels; ++c) offset[c] -= shift[c];
      read(shift, norm[1], 1), read(scale, norm[2], 1);
      for (int64_t c = 0; c < channels; ++c) scale[c] *= 1 / std::sqrt(shift[c] + eps);
      finish.scale = scale, finish.shift = read(shift, norm[3], 0);
    }
    if (fields[2] != Py_None) {
      const Span<PyObject*> bounds = fields_of(fields[2], 2);
      finish.clamps = true, finish.low = from_python<double>(bounds[0]), finish.high = from_python<double>(bounds[1]);
    }
    if (fields[3] != Py_None) finish.activation = activation_named(from_python<std::string_view>(fields[3]));
  }

  Finish finish;

 private:
  static Loop activation_named(std::string_view name) {
    static constexpr std::string_view kNames[] = {"gelu", "gelu_tanh", "silu",        "sigmoid",
                                                  "tanh", "hardswish", "hardsigmoid", "mish"};
    static Loop loops[std::size(kNames)];
    const size_t place = std::ranges::find(kNames, name) - kNames;
    require(place < std::size(kNames), "a fused layer has no activation ", name);
    return loops[place] ? loops[place] : loops[place] = tuned_loop(name, false);
  }

  const float* read(float* to, PyObject* values, float otherwise) const {
    const Tensor tensor = from_python<OptionalTensor>(values);
    if (tensor) require_floats(tensor, {channels_}), std::copy_n(row_major(tensor).data<float>(), channels_, to);
    std::fill(to + (tensor ? channels_ : 0), to + row_, otherwise);
    return to;
  }

  int64_t channels_, row_;
  Scratch<float> arrays_;
};

// A weight of one dimension is a packed one.
Tensor run(const Layer& layer, const Tensor& result, const Tensor& source, LayerInput input, const Tensor& given,
           const Tensor& addend, const Object& description) {
  std::optional<Weight> weight;
  if (given.dim() == 1)
    require_floats(given, {packed_size(layer)}), require(given.is_contiguous(), "a packed weight must be contiguous");
  else
    weight.emplace(layer, given);
  if (addend) require_floats(addend, result.sizes());
  const Tensor residual = addend ? laid_out(addend, result.strides()) : Tensor();
  Ending ending(description.ptr(), layer.outputs);
  if (residual) ending.finish.residual = residual.data<float>();
  input.data = source.data<float>();
  const LayerWeight view = weight ? weight->view : LayerWeight{nullptr, 0, 0, given.data<float>()};
  float* const output = result.data<float>();
  const Unlocked unlocked(result.numel() * (layer.inputs / 16 + 1), {source, weight ? weight->tensor : given},
                          residual);
  run_layer(output, layer, input, view, ending.finish);
  return result;
}

Tensor convolve(const Dims& numbers, const Tensor& input, const Tensor& weight, const Tensor& residual,
                const Object& ending) {
  const Layer layer = read_layer(numbers);
  require_floats(input, {layer.batch, layer.inputs, layer.y.input, layer.x.input});
  // A few channels are gathered by the kernel, as it pads them.
  const bool is_ready = input.stride(1) == 1 || (layer.inputs < 16 && !layer.is_depthwise);
  const Tensor source = is_ready ? input : laid_out(input, format_strides(input.sizes(), MemoryFormat::ChannelsLast));
  const Dims sizes{layer.batch, layer.outputs, layer.y.output, layer.x.output}, &strides = source.strides();
  const Tensor result = empty_strided(sizes, format_strides(sizes, MemoryFormat::ChannelsLast), DType::Float32);
  return run(layer, result, source, {nullptr, strides[0], strides[2], strides[3], strides[1]}, weight, residual,
             ending);
}

// The input has up to four dimensions, of which all but the last stand for the layer's images, rows and columns.
Tensor multiply(const Dims& numbers, const Tensor& input, const Tensor& weight, const Tensor& residual,
                const Object& ending) {
  const Layer layer = read_layer(numbers);
  const Dims whole{layer.batch, layer.y.input, layer.x.input, layer.inputs};
  require(input.dim() >= 2 && input.dim() <= 4 && layer.taps() == 1 && layer.pixels() * layer.inputs == input.numel(),
          "the input does not fit the fused product");
  Dims sizes(whole.end() - input.dim(), whole.end());
  require_floats(input, sizes);
  require(count_elements(whole) == input.numel(), "the input does not fit the fused product");
  const Tensor source = input.stride(-1) == 1 ? input : row_major(input);
  const auto stride = [&](int64_t d) { return -d <= source.dim() ? source.stride(d) : 0; };
  sizes.back() = layer.outputs;
  return run(layer, empty(sizes, DType::Float32), source, {nullptr, stride(-4), stride(-3), stride(-2), 1}, weight,
             residual, ending);
}

const Family family([] {
  static PyMethodDef functions[] = {
      function("_fused_convolution",
               [](const Dims& layer, const Tensor& input, const Tensor& weight, const OptionalTensor& residual,
                  const Object& ending) { return convolve(layer, input, weight, residual, ending); }),
      function("_fused_product",
               [](const Dims& layer, const Tensor& input, const Tensor& weight, const OptionalTensor& residual,
                  const Object& ending) { return multiply(layer, input, weight, residual, ending); }),
      function("_pack_weight", [](const Dims& layer, const Tensor& weight) { return pack(layer, weight); }),
      function("_laid_out", [](const Tensor& tensor, const Dims& strides) { return laid_out(tensor, strides); }),
      {}};
  add_functions(functions);
});

}  // namespace
}  // namespace tt
