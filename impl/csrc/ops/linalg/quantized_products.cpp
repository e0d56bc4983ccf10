// Products with 8-bit and 4-bit operands. None has a derivative. torchtwin/ao has the layers over the private ones.
#include "kernels/int8_product.h"
#include "kernels/rounding.h"
#include "kernels/weight_only.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

constexpr DTypeSet kActivations = kHalves | set_of(DType::Float32);

void require_tensor(const char* op, const char* name, const Tensor& tensor, DType dtype, const Dims& sizes) {
  require(tensor.dtype() == dtype && tensor.sizes() == sizes, op, ": ", name, " needs ", dtype, " of shape ", sizes,
          ", but is ", tensor.dtype(), " of shape ", tensor.sizes());
}

// It may have any of the activations' dtypes. Under autocast, that differs from the input's.
void require_floats(const char* op, const char* name, const Tensor& tensor, const Dims& sizes) {
  require_tensor(op, name, tensor, is_in(tensor.dtype(), kActivations) ? tensor.dtype() : DType::Float32, sizes);
}

void require_matrix(const char* op, const char* name, const Tensor& tensor, DType dtype) {
  require(tensor.dim() == 2 && tensor.dtype() == dtype, op, ": ", name, " must be a matrix of ", dtype, ", but is ",
          tensor.dtype(), " of shape ", tensor.sizes());
}

Tensor int_mm(const Tensor& a, const Tensor& b) {
  require_matrix("_int_mm", "input", a, a.dtype() == DType::UInt8 ? DType::UInt8 : DType::Int8);
  require_matrix("_int_mm", "mat2", b, DType::Int8);
  require(a.size(1) == b.size(0), "_int_mm: shapes ", a.sizes(), " and ", b.sizes(), " cannot be multiplied");
  const Tensor result = empty({a.size(0), b.size(1)}, DType::Int32);
  if (sketching()) return result;
  const Tensor left = dense(a), right = b.stride(0) == 1 || b.stride(1) == 1 ? b : dense(b);
  const int64_t m = a.size(0), k = a.size(1), n = b.size(1);
  const Matrix<const int8_t> columns{right.data<int8_t>(), right.stride(0), right.stride(1)};
  const int8_t* const rows = left.data<int8_t>();
  const bool is_unsigned = a.dtype() == DType::UInt8;
  int32_t* const sums = result.data<int32_t>();
  Unlocked unlocked(result.numel() * k, {left, right});
  multiply_int8(m, n, k, rows, is_unsigned, columns, sums);
  return result;
}

// The sides of a linear layer from k features to n, as the kernels want them: contiguous rows of float32.
struct Layer {
  Tensor x, bias, y;
  int64_t rows = 1;

  Layer(const char* op, const Tensor& input, const OptionalTensor& given_bias, int64_t n, int64_t k) {
    require(is_in(input.dtype(), kActivations), op, ": the input must be float32, bfloat16 or float16, but is ",
            input.dtype());
    require(input.dim() > 0 && input.size(-1) == k, op, ": the weight takes ", k, " features, but the input has shape ",
            input.sizes());
    if (given_bias) require_floats(op, "the bias", given_bias, {n});
    Dims sizes = input.sizes();
    sizes[sizes.size() - 1] = n;
    for (int64_t d = 0; d + 1 < sizes.size(); ++d) rows *= sizes[d];
    x = dense(input, DType::Float32), y = empty(sizes, DType::Float32);
    if (given_bias) bias = dense(given_bias, DType::Float32);
  }

  // Calls kernel(x, bias, y), while the two tensors of the weight stay in place.
  template <class F>
  void run(const Tensor& first, const Tensor& second, F kernel) const {
    const float *from = x.data<float>(), *added = bias ? bias.data<float>() : nullptr;
    float* const to = y.data<float>();
    Unlocked unlocked(rows * first.numel(), {x, first, second}, bias);
    kernel(from, added, to);
  }
};

Tensor without_derivative(const char* op, Recording& recording, const Tensor& result) {
  return recording.finish(result, [op](Backward&) {
    fail<NotImplementedError>(op, " has no derivative: quantized weights are for inference");
  });
}

Tensor int8_linear(const char* op, const Tensor& input, const Tensor& weight, const Tensor& scales,
                   const OptionalTensor& bias) {
  require_matrix(op, "the weight", weight, DType::Int8);
  require_floats(op, "scales", scales, {weight.size(0)});
  Recording recording("NotImplemented", {input, scales, bias});
  const Layer layer(op, input, bias, weight.size(0), weight.size(1));
  if (!sketching()) {
    const Tensor levels = dense(weight), steps = dense(scales, DType::Float32);
    const Int8Weights w{weight.size(0), weight.size(1), levels.data<int8_t>(), steps.data<float>()};
    layer.run(levels, steps, [&](auto x, auto added, auto y) { weight_only_linear(layer.rows, x, w, added, y); });
  }
  return without_derivative(op, recording, to(layer.y, input.dtype()));
}

// Only the first n of the weight's outputs are computed.
Tensor int4_linear(const char* op, const Tensor& input, const Tensor& weight, int64_t group, const Tensor& pairs,
                   const OptionalTensor& bias, int64_t n) {
  require_matrix(op, "the packed weight", weight, DType::UInt8);
  const int64_t stored = weight.size(0), k = 2 * weight.size(1);
  require(stored % 2 == 0 && n >= 0 && n <= stored, op, ": a packed weight of ", stored, " rows cannot give ", n);
  require(group == 32 || group == 64 || group == 128 || group == 256, op,
          ": the group size must be 32, 64, 128 or 256, but is ", group);
  require(k % group == 0, op, ": groups of ", group, " do not divide ", k, " features");
  require_floats(op, "the table of scales and zeros", pairs, {k / group, stored, 2});
  Recording recording("NotImplemented", {input, pairs, bias});
  const Layer layer(op, input, bias, n, k);
  if (!sketching()) {
    const bool is_bfloat16 = pairs.dtype() == DType::BFloat16;
    const Tensor levels = dense(weight), table = dense(pairs, is_bfloat16 ? DType::BFloat16 : DType::Float32);
    const Int4Weights w{n, stored, k, group, levels.data<uint8_t>(), table.data(), is_bfloat16};
    layer.run(levels, table, [&](auto x, auto added, auto y) { weight_only_linear(layer.rows, x, w, added, y); });
  }
  return without_derivative(op, recording, to(layer.y, input.dtype()));
}

Tensor weight_int8pack_mm(const Tensor& input, const Tensor& weight, const Tensor& scales) {
  constexpr const char* op = "_weight_int8pack_mm";
  require_matrix(op, "the input", input, scales.dtype());
  return int8_linear(op, input, weight, scales, Tensor());
}

Tensor weight_int4pack_mm(const Tensor& input, const Tensor& weight, int64_t group, const Tensor& pairs) {
  constexpr const char* op = "_weight_int4pack_mm_for_cpu";
  require_matrix(op, "the input", input, pairs.dtype());
  return int4_linear(op, input, weight, group, pairs, Tensor(), weight.size(0));
}

// The number of inner tiles belongs to a GPU's layout. On a CPU it changes nothing, in PyTorch as here.
Tensor convert_to_int4pack(const Tensor& weight, int64_t) {
  constexpr const char* op = "_convert_weight_to_int4pack_for_cpu";
  require_matrix(op, "the weight", weight, DType::Int32);
  const int64_t n = weight.size(0), k = weight.size(1);
  require(n % 16 == 0 && k % 2 == 0, op, ": needs a multiple of 16 rows and of 2 columns, got shape ", weight.sizes());
  const Tensor packed = empty({n, k / 2}, DType::UInt8);
  if (sketching()) return packed;
  const Tensor levels = dense(weight);
  pack_int4(packed.data<uint8_t>(), levels.data<int32_t>(), n, k);
  return packed;
}

void require_dynamic_input(const char* op, const Tensor& input) {
  require(input.dim() >= 2 && input.dtype() == DType::Float32, op,
          ": the input needs float32 and at least 2 dimensions, but is ", input.dtype(), " of shape ", input.sizes());
}

// `columns` has three rows, with an int32 for each column of the panels: its sum, the bits of its scale, and its zero
// point. The last row is left out if it is all 0.
Tensor dynamic_int8_linear(const Tensor& input, const Tensor& panels, const Tensor& columns, const OptionalTensor& bias,
                           int64_t n, int64_t k, bool reduce_range) {
  constexpr const char* op = "linear_dynamic";
  require_dynamic_input(op, input);
  require(n >= 0 && k >= 0 && n <= INT32_MAX && k <= INT32_MAX, op, ": a weight cannot have shape ", Dims{n, k});
  const int64_t count = divide_up(n, kInt8PanelColumns), width = count * kInt8PanelColumns;
  const bool has_zeros = columns.size(0) == 3;
  require_tensor(op, "the packed weight", panels, DType::Int32, {count, divide_up(k, 4), kInt8PanelColumns});
  require_tensor(op, "the table of columns", columns, DType::Int32, {2 + has_zeros, width});
  Recording recording("NotImplemented", {input});
  const Layer layer(op, input, bias, n, k);
  if (!sketching()) {
    const Tensor levels = dense(panels), table = dense(columns);
    const int32_t *const sums = table.data<int32_t>(), *const zeros = has_zeros ? sums + 2 * width : nullptr;
    const PackedInt8 w{n, k, levels.data<int8_t>(), sums, table.data<float>() + width, zeros};
    layer.run(levels, table,
              [&](auto x, auto added, auto y) { dynamic_linear(layer.rows, x, w, added, reduce_range, y); });
  }
  return without_derivative(op, recording, layer.y);
}

Tensor float16_linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  constexpr const char* op = "linear_dynamic_fp16";
  require_dynamic_input(op, input);
  require_matrix(op, "the weight", weight, DType::Float16);
  Recording recording("NotImplemented", {input, weight});
  const Layer layer(op, input, bias, weight.size(0), weight.size(1));
  if (!sketching()) {
    const Tensor values = dense(weight);
    const Float16Weights w{weight.size(0), weight.size(1), values.data<uint16_t>()};
    layer.run(values, values, [&](auto x, auto added, auto y) { weight_only_linear(layer.rows, x, w, added, y); });
  }
  return without_derivative(op, recording, layer.y);
}

// A scale and a zero point, as two float64s.
Tensor choose_scale_and_zero(const Tensor& input, int64_t lowest, int64_t highest) {
  require(lowest < highest && lowest >= INT16_MIN && highest <= INT16_MAX, "there are no levels from ", lowest, " to ",
          highest);
  const Tensor result = empty({2}, DType::Float64);
  if (sketching()) return result;
  NoGrad unrecorded;
  const Tensor values = dense(input, DType::Float32);
  const Quantization chosen = choose_quantization(range_of(values.data<float>(), values.numel()), lowest, highest);
  result.data<double>()[0] = chosen.scale, result.data<double>()[1] = chosen.zero;
  return result;
}

const Family family([] {
  def("_int_mm(input, mat2)", int_mm, kFunction | kOut);
  def("_weight_int8pack_mm(input, mat2, scales)", weight_int8pack_mm, kFunction);
  def("_convert_weight_to_int4pack_for_cpu(input, innerKTiles)", convert_to_int4pack, kFunction);
  def("_weight_int4pack_mm_for_cpu(input, mat2, qGroupSize, qScaleAndZeros)", weight_int4pack_mm, kFunction);
  def(
      "_int8_linear(input, weight, scales, bias)",
      [](const Tensor& input, const Tensor& weight, const Tensor& scales, const OptionalTensor& bias) {
        return int8_linear("int8 linear layer", input, weight, scales, bias);
      },
      kFunction);
  def(
      "_int4_linear(input, weight, group_size, scales_and_zeros, bias, out_features)",
      [](const Tensor& input, const Tensor& weight, int64_t group, const Tensor& pairs, const OptionalTensor& bias,
         int64_t n) { return int4_linear("int4 linear layer", input, weight, group, pairs, bias, n); },
      kFunction);
  def("_dynamic_int8_linear(input, panels, columns, bias, out_features, in_features, reduce_range)",
      dynamic_int8_linear, kFunction);
  def("_float16_linear(input, weight, bias)", float16_linear, kFunction);
  def("_choose_scale_and_zero(input, lowest, highest)", choose_scale_and_zero, kFunction);
});

}  // namespace
}  // namespace tt
