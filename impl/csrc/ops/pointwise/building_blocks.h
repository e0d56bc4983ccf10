// What the pointwise ops are built from: their usual forms, tuned loops and slopes.
#pragma once

#include "ops/framework/basic.h"
#include "ops/framework/pointwise.h"

namespace tt {

// Most functions of one operand also have `torch.name_`. The exact ones take an `out` of the result's dtype only.
inline constexpr uint32_t kUnaryForms = kAllForms | kInplaceFunction;
inline constexpr uint32_t kExactForms = kCommon | kInplace | kOut;
inline constexpr uint32_t kPureForms = kCommon | kOutCasts;

// An op on floats whose formula stands in kernels/simd alone.
Pointwise tuned_pointwise(const char* signature, int arity, Promotion promotion = Promotion::Common);

// For an op that takes an `out` of exactly this dtype.
void require_out_dtype(std::string_view op, const Into& into, DType dtype);
// Writes a result that was computed elsewhere to where the caller wanted it.
Tensor deliver(std::string_view op, const Tensor& result, const Into& into);
// Where an op with an `inplace` flag writes.
Into into_input_if(const Object& inplace, const Tensor& input);
// For the ops that refuse complex numbers with a plain RuntimeError.
void refuse_complex(std::string_view op, DType dtype);

// Slopes.
Tensor flat(const Point& p);
Tensor unchanged(const Point& p);
// Gives `backward` the gradient and then what the op saved: its result, and its operands from `first` on.
Tensor apply_backward(const Pointwise& backward, const Point& p, int first);
template <const Pointwise& backward>
Tensor through(const Point& p) {
  return apply_backward(backward, p, 0);
}
// For the first operand of an op that is linear in it.
template <const Pointwise& op>
Tensor itself(const Point& p) {
  return apply_backward(op, p, 1);
}

// Brief names for the formulas of slopes.
Tensor apply(std::string_view op, const Tensor& x);
Tensor apply(std::string_view op, const Tensor& a, const Tensor& b);

// std::complex's own product and quotient are slow library calls that also turn some NaNs into infinities.
template <class T>
auto times(T a, T b) {
  if constexpr (is_complex_v<T>)
    return T(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
  else if constexpr (std::is_same_v<T, bool>)
    return a && b;
  else
    return a * b;
}

template <class T>
constexpr bool is_nan(T x) {
  return x != x;
}

}  // namespace tt
