// Rounding, signs and the other ops that take a number apart.
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

// An integer is its own rounding.
Pointwise rounding(const char* signature) {
  Pointwise op = pointwise<kReals>(signature, Promotion::Common, [](auto x) { return x; });
  for (DType dtype : {DType::Float32, DType::Float64})
    op.kernels[static_cast<int>(dtype)].loop = nullptr;  // tuned alone
  return op.slope(kNothing, flat);
}

const Pointwise to_decimals =
    tuned_pointwise("round_decimals(input, up: Scalar, down: Scalar)", 3).slope(kNothing, flat).node("RoundBackward1");

Tensor round_to_decimals(const Tensor& input, int64_t decimals, const Into& into) {
  require_dtype("round", input.dtype(), kFloats);
  require_out_dtype("round", into, input.dtype());
  // Negative powers of ten are inexact, so those divide by the positive one.
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return to_decimals({input, decimals < 0 ? 1 : unit, decimals < 0 ? unit : 1}, into);
}

template <class T>
T sign_of(T x) {
  if constexpr (is_complex_v<T>) {
    const auto radius = std::hypot(x.real(), x.imag());
    return radius == 0 ? T(0) : T(x.real() / radius, x.imag() / radius);
  } else if constexpr (std::is_unsigned_v<T>) {
    return x != 0;
  } else {
    return x > 0 ? T(1) : x < 0 ? T(-1) : T(0);
  }
}

template <class T>
Real<T> magnitude(T x) {
  if constexpr (std::is_unsigned_v<T>)
    return x;
  else if constexpr (std::is_integral_v<T>)
    return x < 0 ? -x : x;
  else
    return std::abs(x);
}

// Only a turn about zero moves a complex number's sign.
Tensor sgn_slope(const Point& p) {
  if (!is_complex(p.result.dtype())) return flat(p);
  const Tensor radius = apply("abs", p.x[0]);
  return where(eq(radius, 0), 0, (p.grad - p.result * p.result * conj(p.grad)) / (2 * radius));
}

const Pointwise absolute = pointwise<kNumbers | kComplex32 | kFloat8>("abs(input)", Promotion::Common, [](auto x) {
                             return magnitude(x);
                           }).slope(kX0, [](const Point& p) { return p.grad * apply("sgn", p.x[0]); });

Tensor abs(const Tensor& input, const Into& into) {
  if (!is_complex(input.dtype()))
    require_out_dtype("abs", into, input.dtype());
  else
    require(!into.inplace, "abs_: the result is real, so it cannot replace a tensor of ", input.dtype());
  return absolute({input}, into);
}

const Family family([] {
  constexpr uint32_t kRounds = kExactForms | kInplaceFunction;
  def(rounding("floor(input)"), kRounds);
  def(rounding("ceil(input)"), kRounds);
  def(rounding("trunc(input)"), kRounds).alias("fix");
  def(rounding("round(input)"), kRounds).alias("special.round");
  def("round(input, *, decimals)", round_to_decimals, kRounds | kAnyTensor).kind("composite");
  def(tuned_pointwise("frac(input)", 1).slope(kNothing, unchanged), kRounds);

  constexpr auto sign = [](auto x) { return sign_of(x); };
  def("abs(input)", abs, kRounds | kAnyTensor).kind("composite").as_operator("__abs__");
  def("absolute(input)", abs, kExactForms | kAnyTensor).kind("composite");
  def(pointwise<kBool | kReals>("sign(input)", Promotion::Common, sign).slope(kNothing, flat), kExactForms);
  def(pointwise<kAll | kComplex32>("sgn(input)", Promotion::Common, sign).slope(kX0 | kResult, sgn_slope), kExactForms);
  def(pointwise<kFloats>("copysign(input, other)", Promotion::IntToFloat,
                         [](auto a, auto b) { return std::copysign(a, b); })
          .slope(kX0 | kResult, [](const Point& p) { return p.grad * where(eq(p.x[0], 0), 0, p.result / p.x[0]); })
          .slope(kNothing, flat),
      kAllForms);

  def(tuned_pointwise("_nextafter(input, other)", 2), kFunction);
  def(pointwise<kFloats>(
          "_ldexp(input, other: Mask)", Promotion::Common,
          []<class T>(T x, T n) { return std::ldexp(x, static_cast<int>(std::clamp<T>(n, -9999, 9999))); }),
      kFunction);
  def(pointwise<kFloats>("_binary_exponent(input)", Promotion::Common,
                         []<class T>(T x) { return x == 0 || !std::isfinite(x) ? T(0) : std::logb(x) + 1; }),
      kFunction);
});

}  // namespace
}  // namespace tt
