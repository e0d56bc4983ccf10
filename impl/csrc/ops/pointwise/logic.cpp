// Logical and bitwise ops, and tests of single numbers.
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

constexpr Promotion kCommonType = Promotion::Common;
constexpr DTypeSet kBits = kBool | kIntegers;

template <class T>
constexpr bool holds(T x) {
  return x != T(0);
}

template <class T>
constexpr bool is_infinite(T x) {
  if constexpr (is_complex_v<T>)
    return is_infinite(x.real()) || is_infinite(x.imag());
  else if constexpr (std::is_integral_v<T>)
    return false;
  else
    return std::abs(x) == std::numeric_limits<T>::infinity();
}

// A shift by the width or more, or by a negative count, moves every bit out.
template <class T>
constexpr bool shifts_out(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) >= 8 * sizeof(T);
}

const Pointwise bitwise_not = pointwise<kBits>("bitwise_not(input)", kCommonType, []<class T>(T x) -> T {
  if constexpr (std::is_same_v<T, bool>)
    return !x;
  else
    return ~x;
});
const Pointwise bitwise_and = pointwise<kBits | kWideUnsigned>("bitwise_and(input: Either, other)", kCommonType,
                                                               [](auto a, auto b) { return a & b; });
const Pointwise bitwise_or = pointwise<kBits | kWideUnsigned>("bitwise_or(input: Either, other)", kCommonType,
                                                              [](auto a, auto b) { return a | b; });
const Pointwise bitwise_xor = pointwise<kBits | kWideUnsigned>("bitwise_xor(input: Either, other)", kCommonType,
                                                               [](auto a, auto b) { return a ^ b; });
const Pointwise left_shift =
    pointwise<kIntegers>("bitwise_left_shift(input: Either, other)", kCommonType,
                         []<class T>(T x, T count) -> T { return shifts_out(count) ? 0 : x << count; });
const Pointwise right_shift = pointwise<kIntegers>(
    "bitwise_right_shift(input: Either, other)", kCommonType,
    []<class T>(T x, T count) -> T { return shifts_out(count) ? -std::cmp_less(x, 0) : x >> count; });

template <const Pointwise& op>
Tensor reflected(const Tensor& input, const Operand& other) {
  return op({other, input});
}

Tensor invert(const Tensor& input) {
  require<TypeError>(!is_inexact(input.dtype()), "~ needs a tensor of integers or bools, got ", input.dtype());
  return bitwise_not({input});
}

const Family family([] {
  def(pointwise<kAll>("logical_not(input)", kCommonType, [](auto x) { return !holds(x); }), kAllForms);
  def(pointwise<kAll>("logical_and(input, other: Tensor)", kCommonType,
                      [](auto a, auto b) -> bool { return int{holds(a)} & int{holds(b)}; }),
      kAllForms);
  def(pointwise<kAll>("logical_or(input, other: Tensor)", kCommonType,
                      [](auto a, auto b) -> bool { return int{holds(a)} | int{holds(b)}; }),
      kAllForms);
  def(pointwise<kAll>("logical_xor(input, other: Tensor)", kCommonType,
                      [](auto a, auto b) { return holds(a) != holds(b); }),
      kAllForms);

  constexpr uint32_t kOperator = kFunction | kAnyTensor;
  def(bitwise_not, kExactForms);
  def("_invert(input)", invert, kOperator).kind("composite").as_operator("__invert__");
  def(bitwise_and, kAllForms).as_operator("__and__", "__iand__").as_operator("__rand__");
  def(bitwise_or, kAllForms).as_operator("__or__", "__ior__").as_operator("__ror__");
  def(bitwise_xor, kAllForms).as_operator("__xor__", "__ixor__").as_operator("__rxor__");
  def(left_shift, kAllForms).as_operator("__lshift__", "__ilshift__");
  def(right_shift, kAllForms).as_operator("__rshift__", "__irshift__");
  def("_rlshift(input, other)", reflected<left_shift>, kOperator).kind("composite").as_operator("__rlshift__");
  def("_rrshift(input, other)", reflected<right_shift>, kOperator).kind("composite").as_operator("__rrshift__");

  constexpr DTypeSet kTestable = kAll | kComplex32 | kWideUnsigned | kFloat8, kOrdered = kBool | kReals;
  def(pointwise<kTestable>("isnan(input)", kCommonType, [](auto x) { return is_nan(x); }), kCommon);
  def(pointwise<kTestable>("isinf(input)", kCommonType, [](auto x) { return is_infinite(x); }), kCommon);
  def(pointwise<kTestable>("isfinite(input)", kCommonType, [](auto x) -> bool { return !is_nan(x) & !is_infinite(x); }),
      kCommon);
  def(pointwise<kOrdered>("isposinf(input)", kCommonType,
                          []<class T>(T x) -> bool { return is_infinite(x) & (x > T(0)); })
          .check([](Tensors, DType dtype) { refuse_complex("isposinf", dtype); }),
      kCommon | kOut);
  def(pointwise<kOrdered>("isneginf(input)", kCommonType,
                          []<class T>(T x) -> bool { return is_infinite(x) & !(x > T(0)); })
          .check([](Tensors, DType dtype) { refuse_complex("isneginf", dtype); }),
      kCommon | kOut);
  def(pointwise<kOrdered>("signbit(input)", kCommonType, [](auto x) -> bool { return std::signbit(x); }),
      kCommon | kOut);
});

}  // namespace
}  // namespace tt
