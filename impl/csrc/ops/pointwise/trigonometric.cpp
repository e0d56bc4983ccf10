// Circular and hyperbolic functions, and their inverses.
#include <numbers>

#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

template <class T>
T conjugate(T x) {
  if constexpr (is_complex_v<T>)
    return std::conj(x);
  else
    return x;
}

// Linear in `grad`, so it is its own slope there.
const Pointwise tanh_backward =
    pointwise<kInexact>("tanh_backward(grad, result)", Promotion::Common, []<class T>(T grad, T result) {
      return grad * conjugate(T(1) - result * result);
    }).slope(kX1, [](const Point& p) {
        return tanh_backward({p.grad, conj(p.x[1])});
      }).slope(kX0 | kX1, [](const Point& p) { return conj(p.grad) * p.x[0] * conj(p.x[1]) * -2; });

Tensor acosh_slope(const Point& p) {
  const Tensor& x = p.x[0];
  // Two roots keep the branch cut where the function has it.
  if (is_complex(x.dtype())) return p.grad * conj(apply("rsqrt", x + 1) * apply("rsqrt", x - 1));
  return p.grad * apply("rsqrt", x * x - 1);
}

Tensor over_squared_radius(const Point& p, const Tensor& numerator) {
  const Tensor square = p.x[0] * p.x[0] + p.x[1] * p.x[1];
  return p.grad * numerator * where(eq(square, 0), 0, 1 / square);
}

const Family family([] {
  constexpr Promotion kToFloat = Promotion::IntToFloat;
  def(pointwise<kInexact>("sin(input)", kToFloat, [](auto x) { return std::sin(x); })
          .slope(kX0, [](const Point& p) { return p.grad * conj(apply("cos", p.x[0])); }),
      kUnaryForms);
  def(pointwise<kInexact>("cos(input)", kToFloat, [](auto x) { return std::cos(x); })
          .slope(kX0, [](const Point& p) { return p.grad * -conj(apply("sin", p.x[0])); }),
      kUnaryForms);
  def(pointwise<kInexact>("tan(input)", kToFloat, [](auto x) { return std::tan(x); })
          .slope(kResult, [](const Point& p) { return p.grad * conj(1 + p.result * p.result); }),
      kUnaryForms);
  def(pointwise<kInexact>("asin(input)", kToFloat, [](auto x) { return std::asin(x); })
          .slope(kX0, [](const Point& p) { return p.grad * conj(apply("rsqrt", -p.x[0] * p.x[0] + 1)); }),
      kUnaryForms)
      .alias("arcsin");
  def(pointwise<kInexact>("acos(input)", kToFloat, [](auto x) { return std::acos(x); })
          .slope(kX0, [](const Point& p) { return p.grad * -conj(apply("rsqrt", -p.x[0] * p.x[0] + 1)); }),
      kUnaryForms)
      .alias("arccos");
  def(pointwise<kInexact>("atan(input)", kToFloat, [](auto x) { return std::atan(x); })
          .slope(kX0, [](const Point& p) { return p.grad / conj(p.x[0] * p.x[0] + 1); }),
      kUnaryForms)
      .alias("arctan");
  def(pointwise<kInexact>("sinh(input)", kToFloat, [](auto x) { return std::sinh(x); })
          .slope(kX0, [](const Point& p) { return p.grad * conj(apply("cosh", p.x[0])); }),
      kUnaryForms);
  def(pointwise<kInexact>("cosh(input)", kToFloat, [](auto x) { return std::cosh(x); })
          .slope(kX0, [](const Point& p) { return p.grad * conj(apply("sinh", p.x[0])); }),
      kUnaryForms);
  def(pointwise<kInexact>("tanh(input)", kToFloat, [](auto x) { return std::tanh(x); })
          .slope(kResult, through<tanh_backward>),
      kUnaryForms)
      .alias("nn.functional.tanh");
  def(pointwise<kInexact>("asinh(input)", kToFloat, [](auto x) { return std::asinh(x); })
          .slope(kX0, [](const Point& p) { return p.grad * conj(apply("rsqrt", p.x[0] * p.x[0] + 1)); }),
      kUnaryForms)
      .alias("arcsinh");
  def(pointwise<kInexact>("acosh(input)", kToFloat, [](auto x) { return std::acosh(x); }).slope(kX0, acosh_slope),
      kUnaryForms)
      .alias("arccosh");
  def(pointwise<kInexact>("atanh(input)", kToFloat, [](auto x) { return std::atanh(x); })
          .slope(kX0, [](const Point& p) { return p.grad / conj(1 - p.x[0] * p.x[0]); }),
      kUnaryForms)
      .alias("arctanh");
  def(pointwise<kFloats>("atan2(input, other: Tensor)", kToFloat, [](auto y, auto x) { return std::atan2(y, x); })
          .slope(kX0 | kX1, [](const Point& p) { return over_squared_radius(p, p.x[1]); })
          .slope(kX0 | kX1, [](const Point& p) { return over_squared_radius(p, -p.x[0]); })
          .costly(),
      kAllForms)
      .alias("arctan2");
  def(pointwise<kFloats>("hypot(input, other: Tensor)", Promotion::Common,
                         [](auto a, auto b) { return std::hypot(a, b); })
          .slope(kX0 | kResult, [](const Point& p) { return p.grad * (p.x[0] / p.result); })
          .slope(kX1 | kResult, [](const Point& p) { return p.grad * (p.x[1] / p.result); }),
      kAllForms);
  def(pointwise<kInexact>("sinc(input)", kToFloat,
                          []<class T>(T x) {
                            const T angle = x * std::numbers::pi_v<Real<T>>;
                            return x == T(0) ? T(1) : std::sin(angle) / angle;
                          })
          .costly(),
      kUnaryForms)
      .alias("special.sinc");
  def(pointwise<kFloats>("_real_angle(input)", kToFloat,
                         []<class T>(T x) { return is_nan(x) ? x
                                                   : x < 0   ? std::numbers::pi_v<T>
                                                             : 0; }),
      kFunction);
});

}  // namespace
}  // namespace tt
