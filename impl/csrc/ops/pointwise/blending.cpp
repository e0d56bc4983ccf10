// Ops that mix several operands into one: interpolation, fused products, masked filling.
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

// Arithmetic on two numbers would give a tensor of the default dtype, and lose digits.
Tensor complement(const Tensor& weight) {
  if (!weight->is_number) return 1 - weight;
  const Scalar number = item(weight);
  return wrap_number(number.is_complex() ? Scalar(1.0 - number.to<Complex128>()) : Scalar(1 - number.to<double>()));
}

const Pointwise interpolated = pointwise<kInexact>("lerp(input, end, weight: Mask)", Promotion::Common,
                                                   []<class T>(T start, T end, T weight) {
                                                     return std::abs(weight) < 0.5
                                                                ? start + weight * (end - start)
                                                                : end - (end - start) * (T(1) - weight);
                                                   })
                                   .slope(kX2, [](const Point& p) { return p.grad * conj(complement(p.x[2])); })
                                   .slope(kX2, [](const Point& p) { return p.grad * conj(p.x[2]); })
                                   .slope(kX0 | kX1, [](const Point& p) { return p.grad * conj(p.x[1] - p.x[0]); });

Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight, const Into& into) {
  const DType dtype = input.dtype();
  require(end.dtype() == dtype, "lerp: end must be of the input's ", dtype, ", got ", end.dtype());
  require(!weight.dim() || weight.dtype() == dtype, "lerp: weight must be of the input's ", dtype, ", got ",
          weight.dtype());
  if (weight->is_number) {
    require_dtype("lerp", dtype, kInexact);
    item(weight).require_fits("lerp", compute_dtype(dtype));
  } else if (const DType common = result_type({input, end, weight}); common != dtype) {
    return deliver("lerp", interpolated({to(input, common), to(end, common), weight}), into);
  }
  return interpolated({input, end, weight}, into);
}

const Pointwise added_product =
    pointwise<kNumbers | kComplex32>("addcmul(input, tensor1, tensor2, value: Scalar)", Promotion::Common,
                                     [](auto x, auto a, auto b, auto value) { return x + value * a * b; })
        .slope(kNothing, unchanged)
        .slope(kX2 | kX3, [](const Point& p) { return p.grad * conj(p.x[2] * p.x[3]); })
        .slope(kX1 | kX3, [](const Point& p) { return p.grad * conj(p.x[1] * p.x[3]); })
        .check([](Tensors x, DType dtype) { item(x[3]).require_fits("addcmul", compute_dtype(dtype)); });

const Pointwise added_quotient =
    pointwise<kInexact>("addcdiv(input, tensor1, tensor2, value: Scalar)", Promotion::Common,
                        [](auto x, auto a, auto b, auto value) { return x + value * a / b; })
        .slope(kNothing, unchanged)
        .slope(kX2 | kX3, [](const Point& p) { return p.grad * conj(p.x[3] / p.x[2]); })
        .slope(kX1 | kX2 | kX3, [](const Point& p) { return -p.grad * conj(p.x[1] * p.x[3] / (p.x[2] * p.x[2])); })
        .check([](Tensors x, DType dtype) { item(x[3]).require_fits("addcdiv", compute_dtype(dtype)); });

Tensor addcmul(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& value, const Into& into) {
  return added_product({input, a, b, value}, into);
}

Tensor addcdiv(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& value, const Into& into) {
  require(is_inexact(a.dtype()) || is_inexact(b.dtype()), "addcdiv: tensor1 and tensor2 cannot both be integers, got ",
          a.dtype(), " and ", b.dtype(), "; cast one, or use div with a rounding mode");
  return added_quotient({input, a, b, value}, into);
}

// The order of arguments that old code still uses.
template <Tensor (*op)(const Tensor&, const Tensor&, const Tensor&, const Scalar&, const Into&)>
Tensor value_first(const Tensor& input, const Scalar& value, const Tensor& a, const Tensor& b, const Into& into) {
  warn({"passing value before the tensors is deprecated; pass it last, as value="});
  return op(input, a, b, value, into);
}

const Pointwise filled =
    pointwise<kAll | kComplex32>("masked_fill(input, mask: Mask, value: Scalar)", Promotion::Common,
                                 []<class T>(T x, T mask, T value) { return mask != T(0) ? value : x; })
        .slope(kX1, [](const Point& p) { return filled({p.grad, p.x[1], 0}); })
        .slope(kNothing, nullptr)
        .slope(kX1, [](const Point& p) { return where(p.x[1], p.grad, 0); });

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value, const Into& into) {
  require(mask.dtype() == DType::Bool, "masked_fill: the mask must be of bool, got ", mask.dtype());
  require(value.dim() == 0, "masked_fill: the value must be a number or a 0-dim tensor, got shape ", value.sizes());
  if (!(value->traits & (kMeta | kHollow))) item(value).require_fits("masked_fill", input.dtype());
  // In an expanded tensor, an element that the mask leaves alone must not be written back over a filled one.
  for (int64_t d = 0; into.inplace && d < input.dim(); ++d)
    if (input.strides()[d] == 0 && input.sizes()[d] > 1)
      return index_put_(input, {expand(mask, input.sizes())}, to(value, input.dtype()));
  if (into.tensor || (input.is_contiguous() && mask.is_contiguous())) return filled({input, mask, value}, into);
  return filled({contiguous(input), contiguous(mask), value});
}

Tensor no_step_slope(const Point&) { fail("heaviside has no derivative"); }

const Family family([] {
  constexpr uint32_t kForms = kAllForms | kAnyTensor;
  def("lerp(input, end, weight)", lerp, kForms).kind("composite");
  def("addcmul(input, tensor1, tensor2, *, value=1)", addcmul, kForms).kind("composite");
  def("addcmul(input, value, tensor1, tensor2)", value_first<addcmul>, kForms).kind("composite");
  def("addcdiv(input, tensor1, tensor2, *, value=1)", addcdiv, kForms).kind("composite");
  def("addcdiv(input, value, tensor1, tensor2)", value_first<addcdiv>, kForms).kind("composite");
  def("masked_fill(input, mask, value)", masked_fill, kCommon | kInplace | kAnyTensor).kind("composite");
  def(pointwise<kBool | kReals>("heaviside(input, values: Tensor)", Promotion::Common,
                                []<class T>(T x, T at_zero) { return x == T(0) ? at_zero : T(x > T(0)); })
          .slope(kNothing, no_step_slope)
          .slope(kNothing, no_step_slope)
          .node("NotImplemented")
          .check([](Tensors x, DType dtype) {
            refuse_complex("heaviside", dtype);
            require(x[0].dtype() == x[1].dtype(), "heaviside: values must be of the input's ", x[0].dtype(), ", got ",
                    x[1].dtype());
          }),
      kExactForms);
  def(tuned_pointwise("_huber_curve(input, width: Scalar, scale: Scalar)", 3), kFunction);
  def(tuned_pointwise("_nan_to_num(input, nan: Scalar, posinf: Scalar, neginf: Scalar)", 4)
          .slope(kX0, [](const Point& p) { return p.grad * apply("isfinite", p.x[0]); })
          .node("NanToNumBackward0"),
      kFunction);
});

}  // namespace
}  // namespace tt
