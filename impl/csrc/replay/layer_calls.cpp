// The fused layers as functions of torchtwin._C, which torchtwin/_graph/layers.py puts into graphs. They record no
// history.
#include <cmath>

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

// A convolution's weight, a matrix of (outputs, inputs) with contiguous rows or columns, or a packed weight.
struct Weight {
  Weight(const Layer& layer, const Tensor& given) : tensor(given) {
    if (given.dim() == 1) {
      require_floats(given, {packed_size(layer)}), require(given.is_contiguous(), "a packed weight must be contiguous");
      view = {nullptr, 0, 0, given.data<float>()};
      return;
    }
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
  require(!weight.view.packed, "the weight is packed already");
  const Tensor packed = empty({packed_size(layer)}, DType::Float32);
  pack_weight(packed.data<float>(), layer, weight.view);
  return packed;
}

int64_t padded(int64_t channels) { return round_up(channels, 16); }

// The rows of a Finish: its offset alone, or its scale and shift too. The bias may be None, and so may the norm, which
// is (mean, variance, weight, bias, eps).
Tensor fold_norm(int64_t channels, PyObject* bias, PyObject* norm) {
  require(channels > 0 && channels < 1 << 30, "a layer's size is out of range");
  const int64_t row = padded(channels);
  const auto read = [&](float* to, PyObject* values, float otherwise) {
    const Tensor tensor = from_python<OptionalTensor>(values);
    if (tensor) require_floats(tensor, {channels}), std::copy_n(row_major(tensor).data<float>(), channels, to);
    std::fill(to + (tensor ? channels : 0), to + row, otherwise);
  };
  const Tensor rows = empty({norm == Py_None ? row : 3 * row}, DType::Float32);
  float* const offset = rows.data<float>();
  read(offset, bias, 0);
  if (norm == Py_None) return rows;
  float *const scale = offset + row, *const shift = scale + row;
  const Span<PyObject*> parts = fields_of(norm, 5);
  const float eps = from_python<double>(parts[4]);
  read(shift, parts[0], 0);
  for (int64_t c = 0; c < row; ++c) offset[c] -= shift[c];
  read(shift, parts[1], 1), read(scale, parts[2], 1);
  for (int64_t c = 0; c < row; ++c) scale[c] *= 1 / std::sqrt(shift[c] + eps);
  read(shift, parts[3], 0);
  return rows;
}

Loop activation_named(std::string_view name) {
  static constexpr std::string_view kNames[] = {"gelu", "gelu_tanh", "silu",        "sigmoid",
                                                "tanh", "hardswish", "hardsigmoid", "mish"};
  static Loop loops[std::size(kNames)];
  const size_t place = std::ranges::find(kNames, name) - kNames;
  require(place < std::size(kNames), "a fused layer has no activation ", name);
  return loops[place] ? loops[place] : loops[place] = tuned_loop(name, false);
}

// A LayerStep and the tensors that it points into. The ending is (bias, norm, bounds, activation), of which any may be
// None. The bias may also be what fold_norm gave, and the activation is the name of a tuned loop.
struct Prepared {
  Prepared(const Layer& layer, const Tensor& given, const Object& ending) : weight(layer, given) {
    step = {layer, weight.view, {}};
    const Span<PyObject*> fields = fields_of(ending.ptr(), 4);
    const int64_t row = padded(layer.outputs);
    rows = from_python<OptionalTensor>(fields[0]);
    const bool is_folded = rows && fields[1] == Py_None && rows.dim() == 1 && rows.is_contiguous() &&
                           (rows.numel() == row || rows.numel() == 3 * row);
    if (is_folded)
      require_floats(rows, rows.sizes());
    else if (rows || fields[1] != Py_None)
      rows = fold_norm(layer.outputs, fields[0], fields[1]);
    Finish& finish = step.finish;
    if (rows) finish.offset = rows.data<float>();
    if (rows && rows.numel() > row) finish.scale = finish.offset + row, finish.shift = finish.scale + row;
    if (fields[2] != Py_None) {
      const Span<PyObject*> bounds = fields_of(fields[2], 2);
      finish.clamps = true, finish.low = from_python<double>(bounds[0]), finish.high = from_python<double>(bounds[1]);
    }
    if (fields[3] != Py_None) finish.activation = activation_named(from_python<std::string_view>(fields[3]));
  }

  // The residual, if there is one, laid out like the result.
  Tensor add(const Tensor& addend, const Tensor& result) {
    if (!addend) return addend;
    require_floats(addend, result.sizes());
    const Tensor residual = laid_out(addend, result.strides());
    return step.finish.residual = residual.data<float>(), residual;
  }

  Weight weight;
  Tensor rows;
  LayerStep step;
};

Tensor run(const Layer& layer, const Tensor& result, const Tensor& source, LayerInput input, const Tensor& weight,
           const Tensor& addend, const Object& ending) {
  Prepared prepared(layer, weight, ending);
  const Tensor residual = prepared.add(addend, result);
  input.data = source.data<float>();
  float* const output = result.data<float>();
  const Unlocked unlocked(result.numel() * (layer.inputs / 16 + 1), {source, prepared.weight.tensor, residual},
                          prepared.rows);
  run_layer(output, layer, input, prepared.step.weight, prepared.step.finish);
  return result;
}

Tensor channels_last(const Tensor& images) {
  return laid_out(images, format_strides(images.sizes(), MemoryFormat::ChannelsLast));
}

Tensor empty_images(const Layer& layer) {
  const Dims sizes{layer.batch, layer.outputs, layer.y.output, layer.x.output};
  return empty_strided(sizes, format_strides(sizes, MemoryFormat::ChannelsLast), DType::Float32);
}

Tensor convolve(const Dims& numbers, const Tensor& input, const Tensor& weight, const Tensor& residual,
                const Object& ending) {
  const Layer layer = read_layer(numbers);
  require_floats(input, {layer.batch, layer.inputs, layer.y.input, layer.x.input});
  // A few channels are gathered by the kernel, as it pads them.
  const bool is_ready = input.stride(1) == 1 || (layer.inputs < 16 && !layer.is_depthwise);
  const Tensor source = is_ready ? input : channels_last(input);
  const Dims& strides = source.strides();
  return run(layer, empty_images(layer), source, {nullptr, strides[0], strides[2], strides[3], strides[1]}, weight,
             residual, ending);
}

Tensor convolve_pair(const Dims& numbers, const Tensor& input, const Tensor& weight, const Object& ending,
                     const Dims& next_numbers, const Tensor& next_weight, const Tensor& addend,
                     const Object& next_ending) {
  const Layer layer = read_layer(numbers), next = read_layer(next_numbers);
  require(suits_layer_pair(layer, next) && weight.dim() != 2, "these two layers cannot run as one");
  require_floats(input, {layer.batch, layer.inputs, layer.y.input, layer.x.input});
  const Tensor source = channels_last(input), result = empty_images(next);
  Prepared first(layer, weight, ending), second(next, next_weight, next_ending);
  const Tensor residual = second.add(addend, result);
  const LayerInput view{source.data<float>(), source.stride(0), source.stride(2), source.stride(3), 1};
  float* const output = result.data<float>();
  const Unlocked unlocked(result.numel() * (layer.inputs / 16 + 1),
                          {source, first.weight.tensor, second.weight.tensor, residual, first.rows}, second.rows);
  run_layer_pair(output, first.step, second.step, view);
  return result;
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
      function("_fused_pair",
               [](const Dims& layer, const Tensor& input, const Tensor& weight, const Object& ending, const Dims& next,
                  const Tensor& next_weight, const OptionalTensor& residual, const Object& next_ending) {
                 return convolve_pair(layer, input, weight, ending, next, next_weight, residual, next_ending);
               }),
      function("_suits_layer_pair",
               [](const Dims& first, const Dims& second) {
                 return suits_layer_pair(read_layer(first), read_layer(second));
               }),
      function("_fold_norm", [](int64_t channels, const Object& bias,
                                const Object& norm) { return fold_norm(channels, bias.ptr(), norm.ptr()); }),
      function("_pack_weight", [](const Dims& layer, const Tensor& weight) { return pack(layer, weight); }),
      function("_laid_out", [](const Tensor& tensor, const Dims& strides) { return laid_out(tensor, strides); }),
      {}};
  add_functions(functions);
});

}  // namespace
}  // namespace tt
