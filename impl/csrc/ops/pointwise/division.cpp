// Division that rounds, and what it leaves over.
#include <numeric>

#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

template <class T>
void require_divisor(T divisor) {
  require(divisor != 0, "ZeroDivisionError: an integer cannot be divided by zero");
}

// The most negative integer over -1 would trap, so that divisor never reaches the CPU's division.
template <class T>
T truncated_quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return require_divisor(b), std::cmp_equal(b, -1) ? -a : a / b;
  else
    return std::trunc(a / b);
}

// Has the dividend's sign.
template <class T>
T truncated_rest(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return require_divisor(b), std::cmp_equal(b, -1) ? 0 : a % b;
  else
    return std::fmod(a, b);
}

template <class T>
bool passes_zero(T rest, T b) {
  if constexpr (std::is_unsigned_v<T>)
    return false;
  else
    return rest != 0 && (rest < 0) != (b < 0);
}

// Has the divisor's sign.
template <class T>
T floored_rest(T a, T b) {
  const T rest = truncated_rest(a, b);
  return passes_zero(rest, b) ? rest + b : rest;
}

// For floats it starts from the exact remainder, as Python does: a / b may have rounded up to a whole number.
template <class T>
T floored_quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return truncated_quotient(a, b) - passes_zero(truncated_rest(a, b), b);
  } else {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b), nearly_whole = (a - rest) / b - passes_zero(rest, b);
    if (nearly_whole == 0) return std::copysign(T(0), a / b);
    const T below = std::floor(nearly_whole);
    return nearly_whole - below > T(0.5) ? below + 1 : below;
  }
}

constexpr auto floor_formula = [](auto a, auto b) { return floored_quotient(a, b); };

const Pointwise floored = pointwise<kReals>("floor_divide(input, other)", Promotion::Common, floor_formula)
                              .slope(kNothing, flat)
                              .slope(kNothing, flat)
                              .wide_scalar()
                              .node("DivBackward2");
const Pointwise truncated = pointwise<kReals>("trunc_divide(input, other)", Promotion::Common,
                                              [](auto a, auto b) { return truncated_quotient(a, b); })
                                .slope(kNothing, flat)
                                .slope(kNothing, flat)
                                .wide_scalar()
                                .node("DivBackward2");

Tensor no_slope(const Point&) {
  fail("floor_divide has no derivative; div with rounding_mode=\"floor\" has one, which is zero");
}

const Pointwise floor_divide =
    pointwise<kReals>("floor_divide(input: Operand, other)", Promotion::Common, floor_formula)
        .slope(kNothing, no_slope)
        .slope(kNothing, no_slope)
        .wide_scalar()
        .node("NotImplemented");

const Pointwise remainder = pointwise<kReals>("remainder(input: Either, other)", Promotion::Common,
                                              [](auto a, auto b) { return floored_rest(a, b); })
                                .slope(kNothing, unchanged)
                                .slope(kX0 | kX1, [](const Point& p) { return -p.grad * floored({p.x[0], p.x[1]}); });

Tensor div(const Operand& input, const Operand& other, std::optional<std::string_view> mode, const Into& into) {
  // Backward reads the dividend, which a write in place would have replaced.
  if (!mode && into.inplace && needs_grad({input, other})) return deliver("div", clone(input) / other, into);
  if (!mode) return deliver("div", input / other, into);
  if (*mode == "floor") return floored({input, other}, into);
  require(*mode == "trunc", "div: rounding_mode must be None, \"trunc\" or \"floor\", got \"", *mode, "\"");
  // Between two tensors of 16-bit floats, PyTorch rounds the quotient before it cuts it.
  if (other.numel() == 1 || is_intercepted(input->traits | other->traits) ||
      !is_in(result_type({input, other}), kHalves))
    return truncated({input, other}, into);
  Recording recording("DivBackward2", {input, other});
  const Tensor whole = recording.finish(truncated({input / other, 1}), [](Backward& b) {
    for (int i : {0, 1})
      if (b.needs(i)) b.give(i, zeros_like(b.grad()));
  });
  return deliver("div", whole, into);
}

// As in PyTorch, the lowest number keeps its sign, and may pass it on to the result.
template <class T>
T greatest_divisor(T a, T b) {
  for (T* x : {&a, &b}) *x = std::cmp_less(*x, 0) ? -*x : *x;
  while (a != 0) b = std::exchange(a, std::cmp_equal(a, -1) ? 0 : b % a);
  return b;
}

template <class T>
T least_multiple(T a, T b) {
  const T divisor = greatest_divisor(a, b);
  const auto product = std::cmp_equal(divisor, -1) ? a * b : divisor ? a / divisor * b : 0;
  return product < 0 ? -product : product;
}

const Family family([] {
  def("div(input, other, *, rounding_mode)", div, kAllForms | kAnyTensor).kind("composite");
  def(floor_divide, kAllForms).as_operator("__floordiv__", "__ifloordiv__");
  def(
      "_rfloordiv(input, other)",
      [](const Tensor& input, const Operand& other) { return floor_divide({other, input}); }, kFunction | kAnyTensor)
      .kind("composite")
      .as_operator("__rfloordiv__");
  def(remainder, kAllForms).as_operator("__mod__", "__imod__");
  def(
      "_rmod(input, other)", [](const Tensor& input, const Operand& other) { return remainder({other, input}); },
      kFunction | kAnyTensor)
      .kind("composite")
      .as_operator("__rmod__");
  def(pointwise<kReals>("fmod(input, other)", Promotion::Common, [](auto a, auto b) { return truncated_rest(a, b); })
          .slope(kNothing, unchanged)
          .slope(kX0 | kX1, [](const Point& p) { return -p.grad * div(p.x[0], p.x[1], "trunc", {}); }),
      kAllForms);
  def(pointwise<kIntegers>("gcd(input, other: Tensor)", Promotion::Common,
                           [](auto a, auto b) { return greatest_divisor(a, b); })
          .costly(),
      kUnaryForms);
  def(pointwise<kIntegers>("lcm(input, other: Tensor)", Promotion::Common,
                           [](auto a, auto b) { return least_multiple(a, b); })
          .costly(),
      kUnaryForms);
});

}  // namespace
}  // namespace tt
