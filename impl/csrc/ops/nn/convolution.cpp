// Convolution and its transpose, in one to three dimensions.
//
// Σ output × conv(input, weight) is linear in each of its three tensors. Leaving one out and contracting the other two
// gives the convolution, its transpose or the weight's gradient, so one function is all three and their derivatives.
#include "kernels/convolution.h"

#include <array>

#include "kernels/isa.h"
#include "ops/framework/basic.h"
#include "ops/framework/batches.h"
#include "ops/nn/spatial.h"

namespace tt {
namespace {

enum Role { kInput, kWeight, kOutput };  // in the order of ConvolutionResult
using Operands = std::array<Tensor, 3>;

struct Plan {
  ConvolutionShape shape;
  int64_t rank;
  MemoryFormat format;
  int64_t filters;  // the weight's first size, which the result lacks if the input has no channels

  Dims sizes(Role role) const {
    Dims sizes{role == kWeight ? filters : shape.batch,
               role == kWeight ? shape.inputs : shape.groups * (role == kInput ? shape.inputs : shape.outputs)};
    for (const auto& axis : Span(shape.axes + 3 - rank, rank)) {
      sizes.push_back(role == kInput ? axis.input : role == kWeight ? axis.kernel : axis.output);
    }
    return sizes;
  }
};

Tensor per_channel(const Tensor& bias, int64_t rank) {
  Dims sizes(rank + 1, 1);
  sizes[0] = bias.numel();
  return reshape(bias, sizes);
}

Tensor compute(const Plan& plan, Role missing, Operands operands, const Tensor& bias) {
  const Role first = missing == kInput ? kWeight : kInput, second = missing == kOutput ? kWeight : kOutput;
  const Tensor a = operands[first], b = operands[second];
  const DType dtype = a.dtype();
  const bool stays_narrow = missing == kWeight ? dtype == DType::BFloat16 && has_bfloat16_weight_gradient(plan.shape)
                                               : is_in(dtype, kHalves) && (!bias || bias.dtype() == dtype);
  const DType working = is_integer(dtype) ? DType::Int64 : stays_narrow ? dtype : compute_dtype(dtype);
  const Dims sizes = plan.sizes(missing);
  const bool is_empty = count_elements(sizes) == 0 || a.numel() == 0 || b.numel() == 0;
  ConvolutionShape shape = plan.shape;
  if (plan.format != MemoryFormat::Contiguous && !is_empty && is_in(working, kFloats)) {
    dispatch<kFloats>("convolution", working, [&]<class T>() {
      shape.channels_last = takes_channels_last<T>(shape, static_cast<ConvolutionResult>(missing));
    });
  }
  shape.weight_channels_last = shape.channels_last && missing == kOutput && working == DType::BFloat16 &&
                               !b.is_contiguous() && takes_channels_last_weight(shape);
  const auto format = [&](Role role) {
    return (role == kWeight ? shape.weight_channels_last : shape.channels_last) ? plan.format
                                                                                : MemoryFormat::Contiguous;
  };
  const Tensor result = empty_strided(sizes, format_strides(sizes, format(missing)), working);
  if (is_empty) {
    return to(copy_(result, bias && result.numel() ? Operand(per_channel(bias, plan.rank)) : Operand(0)), dtype);
  }
  if (is_complex(dtype)) {
    const Tensor x = dense(a, working), y = dense(b, working);
    const auto part = [&](const Tensor& u, const Tensor& v) {
      operands[first] = u, operands[second] = v;
      return compute(plan, missing, operands, {});
    };
    copy_(real(result), part(real(x), real(y)) - part(imag(x), imag(y)));
    copy_(imag(result), part(real(x), imag(y)) + part(imag(x), real(y)));
    return to(bias ? add_(result, per_channel(bias, plan.rank)) : result, dtype);
  }
  for (const Role role : {first, second})
    operands[role] = contiguous(resolved(to(operands[role], working)), format(role));
  operands[missing] = result;
  const Tensor biases = bias ? dense(bias, working) : Tensor();
  dispatch<kFloats | set_of(DType::Int64)>("convolution", working, [&]<class T>() {
    T *input = operands[kInput].data<T>(), *weight = operands[kWeight].data<T>(), *output = operands[kOutput].data<T>();
    const T* addend = biases ? biases.data<T>() : nullptr;
    const Unlocked unlocked(operands[kOutput].numel() * shape.inputs, operands, biases);
    if (missing == kOutput) {
      convolve<T>(output, input, weight, addend, shape);
    } else if (missing == kInput) {
      convolve_transposed<T>(input, output, weight, addend, shape);
    } else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, BFloat16>) {
      convolution_weight_gradient<T>(weight, input, output, shape);
    }
  });
  return to(result, dtype);
}

Tensor contract(const Plan& plan, Role missing, const Operands& operands, const Tensor& bias = {}) {
  Recording recording("ConvolutionBackward0", {operands[kInput], operands[kWeight], operands[kOutput], bias});
  const Tensor result = contiguous(compute(plan, missing, operands, bias), plan.format);
  for (const Tensor& operand : operands) recording.save(operand);
  return recording.finish(result, [plan, missing](Backward& b) {
    for (Role role : {kInput, kWeight, kOutput}) {
      if (!b.needs(role)) continue;
      const int other = kInput + kWeight + kOutput - missing - role;
      Operands rest;
      rest[missing] = b.grad(), rest[other] = conj(b.saved(other));
      if (role == kWeight || missing == kWeight) {
        b.give(role, contract(plan, role, rest));
        continue;
      }
      b.give(role, on_joined_samples(
                       b.grad(),
                       [&](const Tensor& grad, int64_t count) {
                         Plan wider = plan;
                         wider.shape.batch *= count, rest[missing] = grad;
                         return contract(wider, role, rest);
                       },
                       rest[other].requires_grad()));
    }
    if (b.needs(3)) {
      Dims dims{0};
      for (int64_t d = 0; d < plan.rank; ++d) dims.push_back(d + 2);
      b.give(3, plan.shape.outputs ? sum(b.grad(), dims) : zeros({plan.filters}, b.grad().dtype()));
    }
  });
}

struct Options {
  const Dims &stride, &padding, &dilation, &output_padding;
  int64_t groups;
  bool transposed;
  bool by_mode = false;  // the padding was given as a word
  bool same = false;     // pads so as to keep the size, with any odd element at the end
};

// Whether PyTorch hands the call to oneDNN, which shows in the result's layout and in what is refused.
bool goes_to_onednn(const Tensor& input, const Tensor& weight, const Options& options) {
  const int64_t rank = input.dim() - 2;
  const Dims stride = per_dimension("convolution", "stride", options.stride, rank, 1);
  const Dims extra = per_dimension("convolution", "output_padding", options.output_padding, rank, 0);
  for (int64_t d = 0; d < rank; ++d) {
    if (extra[d] >= stride[d]) return false;
  }
  const DType dtype = real_dtype(input.dtype());
  if (dtype != DType::Float32) return dtype == DType::BFloat16 && widest_isa() >= Isa::avx512;
  return options.groups > 1 || input.size(0) > 1 || (rank > 1 && std::min(weight.size(-1), weight.size(-2)) > 3) ||
         input.numel() > 20480 * (rank == 3 ? input.size(4) : 1);
}

// PyTorch's own kernels cast the bias: the transposed ones for lines and planes, and any after a padding mode.
bool casts_bias(const Tensor& input, const Tensor& weight, const Tensor& bias, const Options& options) {
  return (options.by_mode || (options.transposed && input.dim() < 5)) && !is_complex(input.dtype()) &&
         can_cast(bias.dtype(), input.dtype()) && !goes_to_onednn(input, weight, options);
}

void plan_channels(std::string_view op, ConvolutionShape& shape, const Tensor& input, const Tensor& weight,
                   const Tensor& bias, const Options& options) {
  const int64_t groups = options.groups;
  require(groups > 0, op, ": groups must be positive, got ", groups);
  require(weight.size(0) >= groups && weight.size(0) % groups == 0, op, ": the first size of a weight of shape ",
          weight.sizes(), " must be a positive multiple of groups, ", groups);
  shape.batch = input.size(0), shape.groups = groups, shape.inputs = weight.size(1),
  shape.outputs = weight.size(0) / groups;
  const int64_t takes = groups * (options.transposed ? shape.outputs : shape.inputs);
  const int64_t gives = groups * (options.transposed ? shape.inputs : shape.outputs);
  require(input.size(1) == takes, op, ": with groups=", groups, ", a weight of shape ", weight.sizes(), " takes ",
          takes, " channels, but the input of shape ", input.sizes(), " has ", input.size(1));
  require(weight.dtype() == input.dtype(), op, ": the input is ", input.dtype(), ", but the weight is ",
          weight.dtype());
  if (bias) {
    require(bias.sizes() == Dims{gives}, op, ": the bias needs shape (", gives, ",), got ", bias.sizes());
    require(bias.dtype() == input.dtype() || casts_bias(input, weight, bias, options), op, ": the input is ",
            input.dtype(), ", but the bias is ", bias.dtype());
  }
  require_dtype(op, input.dtype(), kNumbers | kComplex32);
  // PyTorch turns no channels into no channels.
  if (takes == 0) shape.outputs = 0;
}

void plan_axes(std::string_view op, Plan& plan, const Tensor& input, const Tensor& weight, const Options& options) {
  const int64_t rank = plan.rank;
  const Dims stride = per_dimension(op, "stride", options.stride, rank, 1);
  const Dims padding = per_dimension(op, "padding", options.padding, rank, 0);
  const Dims dilation = per_dimension(op, "dilation", options.dilation, rank, 1);
  const Dims extra = per_dimension(op, "output_padding", options.output_padding, rank, 0);
  const bool has_channels = input.size(1) > 0, is_empty = input.size(0) == 0 || !has_channels;
  const Dims kernel(weight.sizes().begin() + 2, weight.sizes().end());
  if (has_channels && is_empty)
    require<IndexError>(count_elements(kernel) > 0, op, ": the kernel is empty, of size ", kernel);
  per_dimension(op, "the kernel's size", kernel, rank, has_channels ? 1 : 0);
  for (int64_t d = 0; d < rank; ++d) {
    auto& axis = plan.shape.axes[3 - rank + d];
    const int64_t size = input.size(d + 2), span = (kernel[d] - 1) * dilation[d] + 1;
    require(size > 0 || is_empty, op, ": only the batch or the channels may be empty, got shape ", input.sizes());
    axis = {size, size, kernel[d], stride[d], padding[d], dilation[d]};
    if (options.same) {
      require(stride[d] == 1, op, ": padding='same' needs a stride of 1, got ", stride);
      axis.padding = (span - 1) / 2;
    } else if (options.transposed) {
      require(extra[d] < std::max(stride[d], dilation[d]), op, ": output_padding ", extra,
              " must be smaller than the stride or the dilation");
      axis.input = count_elements({size, stride[d]}) - stride[d] - 2 * padding[d] + span + extra[d];
      const bool may_be_empty = is_empty || (axis.input == 0 && goes_to_onednn(input, weight, options));
      require(axis.input >= !may_be_empty, op, ": padding ", padding, " leaves no output for an input of shape ",
              input.sizes());
    } else {
      require(size + 2 * padding[d] >= span, op, ": a kernel of size ", kernel, " with dilation ", dilation,
              " is larger than the input of shape ", input.sizes(), " with padding ", padding);
      axis.output = (size + 2 * padding[d] - span) / stride[d] + 1;
    }
  }
}

MemoryFormat result_format(const Tensor& input, const Tensor& weight, const Options& options) {
  if (input.dim() == 5 && !goes_to_onednn(input, weight, options)) return MemoryFormat::Contiguous;
  const MemoryFormat format = suggested_format(input.sizes(), input.strides());
  return format != MemoryFormat::Contiguous ? format : suggested_format(weight.sizes(), weight.strides());
}

// PyTorch convolves a signal as an image of one row, whose layout the result then takes.
bool is_channels_last_row(const Tensor& x) {
  const Dims sizes{x.size(0), x.size(1), 1, x.size(2)};
  const Dims strides{x.stride(0), x.stride(1), x.size(2) * x.stride(2), x.stride(2)};
  return suggested_format(sizes, strides) != MemoryFormat::Contiguous;
}

Tensor convolve_any(std::string_view op, int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                    const Options& options) {
  require(weight.dim() == rank + 2, op, ": the weight needs ", rank + 2, " dimensions, got shape ", weight.sizes());
  if (input.dim() == rank + 1) return squeeze(convolve_any(op, rank, unsqueeze(input, 0), weight, bias, options), 0);
  require(input.dim() == rank + 2, op, ": the input needs ", rank + 1, " dimensions, or ", rank + 2,
          " with a batch, got shape ", input.sizes());
  Plan plan{{}, rank, result_format(input, weight, options), weight.size(0)};
  plan_channels(op, plan.shape, input, weight, bias, options);
  plan_axes(op, plan, input, weight, options);
  const Tensor result = options.transposed ? contract(plan, kInput, {Tensor(), weight, input}, bias)
                                           : contract(plan, kOutput, {input, weight, Tensor()}, bias);
  const bool channels_last =
      rank == 1 && (is_channels_last_row(weight) || (input.is_contiguous() && is_channels_last_row(input)));
  return channels_last ? transpose(contiguous(transpose(result, 1, 2)), 1, 2) : result;
}

constexpr const char* kNames[][2] = {
    {"conv1d", "conv_transpose1d"}, {"conv2d", "conv_transpose2d"}, {"conv3d", "conv_transpose3d"}};

template <int kRank>
Tensor conv(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, const Dims& stride,
            const Dims& padding, const Dims& dilation, int64_t groups) {
  return convolve_any(kNames[kRank - 1][0], kRank, input, weight, bias,
                      {stride, padding, dilation, {0}, groups, false});
}

template <int kRank>
Tensor conv_by_mode(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, const Dims& stride,
                    std::string_view padding, const Dims& dilation, int64_t groups) {
  const char* op = kNames[kRank - 1][0];
  require(padding == "same" || padding == "valid", op, ": padding must be 'same', 'valid' or sizes, got '", padding,
          "'");
  return convolve_any(op, kRank, input, weight, bias,
                      {stride, {0}, dilation, {0}, groups, false, true, padding == "same"});
}

template <int kRank>
Tensor conv_transpose(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, const Dims& stride,
                      const Dims& padding, const Dims& output_padding, int64_t groups, const Dims& dilation) {
  return convolve_any(kNames[kRank - 1][1], kRank, input, weight, bias,
                      {stride, padding, dilation, output_padding, groups, true});
}

Tensor convolution(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, const Dims& stride,
                   const Dims& padding, const Dims& dilation, bool transposed, const Dims& output_padding,
                   int64_t groups) {
  require(weight.dim() >= 3 && weight.dim() <= 5 && input.dim() == weight.dim(),
          "convolution: the input and the weight need the same 3 to 5 dimensions, got shapes ", input.sizes(), " and ",
          weight.sizes());
  return convolve_any("convolution", weight.dim() - 2, input, weight, bias,
                      {stride, padding, dilation, output_padding, groups, transposed});
}

#define TT_DECLARE(rank)                                                                                               \
  def("conv" #rank "d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", conv<rank>, kFunction)    \
      .kind("bilinear")                                                                                                \
      .alias("nn.functional.conv" #rank "d");                                                                          \
  def("conv" #rank "d(input, weight, bias=None, stride=1, padding='valid', dilation=1, groups=1)", conv_by_mode<rank>, \
      kFunction)                                                                                                       \
      .kind("bilinear");                                                                                               \
  def("conv_transpose" #rank                                                                                           \
      "d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",                      \
      conv_transpose<rank>, kFunction)                                                                                 \
      .kind("bilinear")                                                                                                \
      .alias("nn.functional.conv_transpose" #rank "d")

const Family family([] {
  TT_DECLARE(1);
  TT_DECLARE(2);
  TT_DECLARE(3);
  def("convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)", convolution,
      kFunction)
      .kind("bilinear");
});

}  // namespace
}  // namespace tt
