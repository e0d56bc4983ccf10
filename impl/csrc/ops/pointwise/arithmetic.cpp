// Addition, subtraction, multiplication and true division.
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

constexpr DTypeSet kWithComplex32 = kAll | kComplex32;

template <class T>
T over(T a, T b) {
  if constexpr (is_complex_v<T>) {
    // Smith's method: dividing through by the divisor's larger part avoids squaring it.
    const auto c = b.real(), d = b.imag();
    if (c == 0 && d == 0) return T(a.real() / std::abs(c), a.imag() / std::abs(d));
    const bool wide = std::abs(c) >= std::abs(d);
    const auto ratio = wide ? d / c : c / d, scale = 1 / (wide ? c + d * ratio : d + c * ratio);
    if (wide) return T((a.real() + a.imag() * ratio) * scale, (a.imag() - a.real() * ratio) * scale);
    return T((a.real() * ratio + a.imag()) * scale, (a.imag() * ratio - a.real()) * scale);
  } else {
    return a / b;
  }
}

Tensor same_grad(const Point& p) { return p.grad; }
Tensor opposite_grad(const Point& p) { return -p.grad; }

const Pointwise add_op =
    pointwise<kWithComplex32>("add(input, other)", Promotion::Common, [](auto a, auto b) { return a + b; })
        .slope(kNothing, same_grad)
        .slope(kNothing, same_grad);

const Pointwise sub_op =
    pointwise<kNumbers | kComplex32>("sub(input, other)", Promotion::Common, [](auto a, auto b) { return a - b; })
        .slope(kNothing, same_grad)
        .slope(kNothing, opposite_grad);

const Pointwise rsub_op = Pointwise(sub_op).node("RsubBackward1");

const Pointwise add_scaled_op =
    pointwise<kWithComplex32>("add_scaled(input, other, alpha: Scalar)", Promotion::Common,
                              [](auto a, auto b, auto alpha) { return a + times(alpha, b); })
        .node("AddBackward0")
        .slope(kNothing, same_grad)
        .slope(kX2, [](const Point& p) { return p.grad * conj(p.x[2]); });

const Pointwise mul_op = pointwise<kWithComplex32 | kWideUnsigned>("mul(input: Operand, other)", Promotion::Common,
                                                                   [](auto a, auto b) { return times(a, b); })
                             .wide_scalar()
                             .slope(kX1, [](const Point& p) { return p.grad * conj(p.x[1]); })
                             .slope(kX0, [](const Point& p) { return p.grad * conj(p.x[0]); });

const Pointwise div_op =
    pointwise<kInexact>("div(input: Operand, other)", Promotion::IntToFloat, [](auto a, auto b) { return over(a, b); })
        .wide_scalar()
        .slope(kX1, [](const Point& p) { return p.grad / conj(p.x[1]); })
        .slope(kX0 | kX1, [](const Point& p) { return -p.grad * conj(p.x[0] / p.x[1] / p.x[1]); });

const Pointwise neg_op = pointwise<kNumbers | kComplex32>("neg(input)", Promotion::Common, [](auto x) {
                           return -x;
                         }).slope(kNothing, opposite_grad);

const Pointwise reciprocal_op = pointwise<kInexact>("reciprocal(input)", Promotion::IntToFloat, []<class T>(T x) {
                                  return over(T(1), x);
                                }).slope(kResult, [](const Point& p) { return -p.grad * conj(p.result * p.result); });

void check_alpha(const char* op, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  const DType dtype = result_type({a, b});
  require(!alpha.is_bool() || dtype == DType::Bool, op, ": a bool alpha needs bool operands, got ", dtype);
  require(!alpha.is_inexact() || is_inexact(dtype), op, ": alpha must be an integer for operands of ", dtype);
  require(!alpha.is_complex() || is_complex(dtype), op, ": alpha must be real for operands of ", dtype);
  alpha.require_fits(op, dtype);
}

bool is_plain_one(const Scalar& alpha) { return alpha.dtype() == DType::Int64 && alpha == 1; }

Tensor add(const Operand& a, const Operand& b, const Scalar& alpha, const Into& into) {
  if (is_plain_one(alpha)) return add_op({a, b}, into);
  check_alpha("add", a, b, alpha);
  return add_scaled_op({a, b, alpha}, into);
}

Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha, const Into& into) {
  require(a.dtype() != DType::Bool && b.dtype() != DType::Bool, "sub: not defined for bool; use ^ or logical_not()");
  if (is_plain_one(alpha)) return sub_op({a, b}, into);
  check_alpha("sub", a, b, alpha);
  const Scalar negated = alpha.is_complex()   ? Scalar(-alpha.to<Complex128>())
                         : alpha.is_inexact() ? Scalar(-alpha.to<double>())
                                              : Scalar(-alpha.to<int64_t>());
  return add_scaled_op({a, b, negated}, into);
}

// Old optimizers still write `x.add_(alpha, other)`.
template <Tensor (*op)(const Operand&, const Operand&, const Scalar&, const Into&)>
Tensor alpha_first(const Tensor& a, const Scalar& alpha, const Operand& b, const Into& into) {
  warn({"giving alpha before the other tensor is deprecated; pass it by keyword"});
  return op(a, b, alpha, into);
}

const Family family([] {
  constexpr uint32_t kReflected = kMethod | kAnyTensor;
  def("add(input, other, *, alpha=1)", add, kAllForms | kAnyTensor)
      .kind("composite")
      .as_operator("__add__", "__iadd__")
      .as_operator("__radd__");
  def("sub(input, other, *, alpha=1)", sub, kAllForms | kAnyTensor)
      .kind("composite")
      .alias("subtract")
      .as_operator("__sub__", "__isub__");
  def("add(input, alpha, other)", alpha_first<add>, kAllForms | kAnyTensor).kind("composite");
  def("sub(input, alpha, other)", alpha_first<sub>, kAllForms | kAnyTensor).kind("composite");
  def(
      "rsub(input, other, *, alpha=1)",
      [](const Tensor& a, const Operand& b, const Scalar& alpha) {
        const bool is_plain = is_plain_one(alpha) && a.dtype() != DType::Bool && b.dtype() != DType::Bool;
        return is_plain ? rsub_op({b, a}) : sub(b, a, alpha, {});
      },
      kFunction | kAnyTensor)
      .kind("composite")
      .as_operator("__rsub__");
  def(mul_op, kAllForms).alias("multiply").as_operator("__mul__", "__imul__").as_operator("__rmul__");
  def(div_op, kAllForms)
      .alias("divide")
      .alias("true_divide")
      .as_operator("__truediv__", "__itruediv__")
      .as_operator("__div__", "__idiv__");
  def(
      "__rdiv__(input, other)", [](const Tensor& a, const Operand& b) { return reciprocal_op({a}) * b; }, kReflected)
      .kind("composite")
      .as_operator("__rtruediv__");
  def(neg_op, kAllForms | kInplaceFunction).alias("negative").as_operator("__neg__");
  def(
      "positive(input)",
      [](const Tensor& input) {
        return require(input.dtype() != DType::Bool, "positive: not defined for bool"), input;
      },
      kCommon | kAnyTensor)
      .kind("composite")
      .as_operator("__pos__");
  def(reciprocal_op, kAllForms | kInplaceFunction);
});

}  // namespace

Tensor operator+(const Tensor& a, const Operand& b) { return add_op({a, b}); }
Tensor operator-(const Tensor& a, const Operand& b) { return sub_op({a, b}); }
Tensor operator*(const Tensor& a, const Operand& b) { return mul_op({a, b}); }
Tensor operator/(const Tensor& a, const Operand& b) { return div_op({a, b}); }
Tensor operator+(const Scalar& a, const Tensor& b) { return add_op({b, a}); }
Tensor operator-(const Scalar& a, const Tensor& b) { return sub_op({a, b}); }
Tensor operator*(const Scalar& a, const Tensor& b) { return mul_op({b, a}); }
Tensor operator/(const Scalar& a, const Tensor& b) { return div_op({a, b}); }
Tensor operator-(const Tensor& a) { return neg_op({a}); }
Tensor add_(const Tensor& input, const Operand& other) { return add_op({input, other}, {input, true}); }
Tensor mul_(const Tensor& input, const Operand& other) { return mul_op({input, other}, {input, true}); }

}  // namespace tt
