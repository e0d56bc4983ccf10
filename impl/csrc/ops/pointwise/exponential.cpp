// Exponentials and logarithms.
#include <numbers>

#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

using std::numbers::ln10;
using std::numbers::ln2;

template <class T>
T exp_minus_one(T z) {
  if constexpr (is_complex_v<T>) {
    const auto half_sine = std::sin(z.imag() / 2);
    return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
            std::exp(z.real()) * std::sin(z.imag())};
  } else {
    return std::expm1(z);
  }
}

// Kahan's correction for the rounding of 1 + z.
template <class T>
T log_one_plus(T z) {
  if constexpr (is_complex_v<T>) {
    const T sum = z + T(1), kept = sum - T(1);
    return sum == T(1) ? z : kept == z ? std::log(sum) : std::log(sum) * (z / kept);
  } else {
    return std::log1p(z);
  }
}

template <class T>
T log_add_exp(T a, T b) {
  const bool in_order = std::real(a) >= std::real(b);
  const T high = in_order ? a : b, low = in_order ? b : a;
  if (is_nan(a) || is_nan(b)) return a + b;
  if (std::isinf(std::real(low)) && std::real(low) == std::real(high))
    return std::real(low) < 0 ? low : std::log(std::exp(low) + std::exp(high));
  return high + log_one_plus(std::exp(low - high));
}

template <int i>
Tensor log_add_exp_slope(const Point& p) {
  return p.grad / conj(1 + apply("exp", p.x[1 - i] - p.x[i]));
}

template <int i>
Tensor log_add_exp2_slope(const Point& p) {
  return p.grad / (1 + apply("exp2", p.x[1 - i] - p.x[i]));
}

const Family family([] {
  constexpr Promotion kToFloat = Promotion::IntToFloat;
  def(pointwise<kInexact>("exp(input)", kToFloat, [](auto x) { return std::exp(x); })
          .slope(kResult, [](const Point& p) { return p.grad * conj(p.result); }),
      kUnaryForms);
  def(pointwise<kInexact>("exp2(input)", kToFloat,
                          []<class T>(T x) {
                            if constexpr (is_complex_v<T>)
                              return std::exp(x * Real<T>(ln2));
                            else
                              return std::exp2(x);
                          })
          .slope(kResult, [](const Point& p) { return p.grad * conj(p.result) * ln2; }),
      kUnaryForms)
      .alias("special.exp2");
  def(pointwise<kInexact>("expm1(input)", kToFloat, [](auto x) { return exp_minus_one(x); })
          .slope(kResult, [](const Point& p) { return p.grad * (conj(p.result) + 1); }),
      kUnaryForms)
      .alias("special.expm1");
  def(pointwise<kInexact>("log(input)", kToFloat, [](auto x) { return std::log(x); })
          .slope(kX0, [](const Point& p) { return p.grad / conj(p.x[0]); }),
      kUnaryForms);
  def(pointwise<kInexact>("log2(input)", kToFloat,
                          []<class T>(T x) {
                            if constexpr (is_complex_v<T>)
                              return std::log(x) / Real<T>(ln2);
                            else
                              return std::log2(x);
                          })
          .slope(kX0, [](const Point& p) { return p.grad / (conj(p.x[0]) * ln2); }),
      kUnaryForms);
  def(pointwise<kInexact>("log10(input)", kToFloat, [](auto x) { return std::log10(x); })
          .slope(kX0, [](const Point& p) { return p.grad / (conj(p.x[0]) * ln10); }),
      kUnaryForms);
  def(pointwise<kInexact>("log1p(input)", kToFloat, [](auto x) { return log_one_plus(x); })
          .slope(kX0, [](const Point& p) { return p.grad / conj(p.x[0] + 1); }),
      kUnaryForms)
      .alias("special.log1p");
  def(pointwise<kInexact>("logaddexp(input, other: Tensor)", Promotion::Common,
                          [](auto a, auto b) { return log_add_exp(a, b); })
          .slope(kX0 | kX1, log_add_exp_slope<0>)
          .slope(kX0 | kX1, log_add_exp_slope<1>)
          .costly(),
      kPureForms);
  def(tuned_pointwise("logaddexp2(input, other: Tensor)", 2)
          .slope(kX0 | kX1, log_add_exp2_slope<0>)
          .slope(kX0 | kX1, log_add_exp2_slope<1>)
          .costly(),
      kPureForms);
  def(tuned_pointwise("xlogy(input: Either, other)", 2, kToFloat), kUnaryForms).alias("special.xlogy");
  def(tuned_pointwise("special.xlog1py(input: Either, other)", 2, kToFloat), kFunction | kOutCasts);
  def(tuned_pointwise("special.entr(input)", 1, kToFloat), kFunction | kOutCasts);
  def(tuned_pointwise("_logit(input, low: Scalar, high: Scalar)", 3, kToFloat), kFunction);
});

}  // namespace
}  // namespace tt
