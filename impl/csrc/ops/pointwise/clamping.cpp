// The larger or smaller of two, and clamping. NaN spreads, except through fmax and fmin.
#include "ops/pointwise/clamping.h"

#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

constexpr auto larger = [](auto a, auto b) { return a < b || is_nan(b) ? b : a; };
constexpr auto smaller = [](auto a, auto b) { return a > b || is_nan(b) ? b : a; };
constexpr auto between = [](auto x, auto low, auto high) { return smaller(larger(x, low), high); };

using Comparison = Tensor (*)(const Tensor&, const Operand&);

// A tie shares the gradient.
template <Comparison loses>
Tensor share(const Point& p) {
  return where(loses(p.x[0], p.x[1]), 0, where(eq(p.x[0], p.x[1]), p.grad / 2, p.grad));
}

template <Comparison holds>
Tensor only_where(const Point& p) {
  return where(holds(p.x[0], p.x[1]), p.grad, 0);
}

// The first operand wins ties, and against NaN.
template <Comparison wins, int operand>
Tensor winner_takes(const Point& p) {
  const Tensor first_wins = wins(p.x[0], p.x[1]) + ne(p.x[1], p.x[1]);
  return operand == 0 ? where(first_wins, p.grad, 0) : where(first_wins, 0, p.grad);
}

constexpr int kBoth = kX0 | kX1, kAllThree = kBoth | kX2;
constexpr DTypeSet kOrdered = kBool | kReals;

const Pointwise clamp_min = pointwise<kOrdered>("clamp_min(input, min)", Promotion::Common, larger)
                                .slope(kBoth, only_where<ge>)
                                .slope(kBoth, only_where<lt>);
const Pointwise clamp_max = pointwise<kOrdered>("clamp_max(input, max)", Promotion::Common, smaller)
                                .slope(kBoth, only_where<le>)
                                .slope(kBoth, only_where<gt>);
const Pointwise clamp_both =
    clamping("clamp(input, min, max)")
        .slope(kAllThree, [](const Point& p) { return where(ge(p.x[0], p.x[1]) * le(p.x[0], p.x[2]), p.grad, 0); })
        .slope(kAllThree, [](const Point& p) { return where(lt(p.x[0], p.x[1]) * lt(p.x[1], p.x[2]), p.grad, 0); })
        .slope(kAllThree, [](const Point& p) { return where(gt(p.x[0], p.x[2]) + lt(p.x[2], p.x[1]), p.grad, 0); });

// By which bounds there are: the lower, the upper, or both.
const Pointwise kByNumbers[] = {Pointwise(clamp_min).node("ClampBackward1"),
                                Pointwise(clamp_max).node("ClampBackward1"),
                                Pointwise(clamp_both).node("ClampBackward1")};

Tensor clamp_by_tensors(const Tensor& input, const OptionalTensor& low, const OptionalTensor& high, const Into& into) {
  require(low || high, "clamp: it needs min, max or both");
  if (low && high) return clamp_both({input, Tensor(low), Tensor(high)}, into);
  return low ? clamp_min({input, Tensor(low)}, into) : clamp_max({input, Tensor(high)}, into);
}

Tensor clamp_with(const Pointwise& op, const Tensor& input, Span<Scalar> bounds, const Into& into) {
  require_dtype("clamp", input.dtype(), kOrdered);
  SmallVector<Operand, 3> operands{input};
  DType dtype = input.dtype();
  for (const Scalar& bound : bounds) {
    require(!bound.is_complex(), "clamp: a bound cannot be complex");
    operands.push_back(bound);
    if (!is_floating(dtype)) dtype = promote_types(dtype, result_type({input, operands.back()}));
  }
  require_dtype("clamp", dtype, kReals);
  for (const Scalar& bound : bounds) bound.require_fits("clamp", dtype);
  require_out_dtype("clamp", into, dtype);
  return op(operands, into);
}

Tensor clamp_by_numbers(const Tensor& input, std::optional<Scalar> low, std::optional<Scalar> high, const Into& into) {
  if (low && high) return clamp_with(kByNumbers[2], input, {*low, *high}, into);
  return clamp_with(kByNumbers[!low], input, {low ? *low : *high}, into);
}

template <const Pointwise& op>
void def_one_sided(const char* signature) {
  constexpr uint32_t kForms = kUnaryForms | kAnyTensor;
  def(
      signature, [](const Tensor& input, const Tensor& bound, const Into& into) { return op({input, bound}, into); },
      kForms);
  def(
      signature,
      [](const Tensor& input, const Scalar& bound, const Into& into) { return clamp_with(op, input, {bound}, into); },
      kForms);
}

const Family family([] {
  def(pointwise<kOrdered>("maximum(input, other: Tensor)", Promotion::Common, larger)
          .slope(kBoth, share<lt>)
          .slope(kBoth, share<gt>)
          .check([](Tensors, DType dtype) { refuse_complex("maximum", dtype); }),
      kPureForms);
  def(pointwise<kOrdered>("minimum(input, other: Tensor)", Promotion::Common, smaller)
          .slope(kBoth, share<gt>)
          .slope(kBoth, share<lt>)
          .check([](Tensors, DType dtype) { refuse_complex("minimum", dtype); }),
      kPureForms);
  def(pointwise<kOrdered>("fmax(input, other: Tensor)", Promotion::Common,
                          [](auto a, auto b) { return a < b || is_nan(a) ? b : a; })
          .slope(kBoth, winner_takes<ge, 0>)
          .slope(kBoth, winner_takes<ge, 1>)
          .check([](Tensors, DType dtype) { refuse_complex("fmax", dtype); }),
      kPureForms);
  def(pointwise<kOrdered>("fmin(input, other: Tensor)", Promotion::Common,
                          [](auto a, auto b) { return a > b || is_nan(a) ? b : a; })
          .slope(kBoth, winner_takes<le, 0>)
          .slope(kBoth, winner_takes<le, 1>)
          .check([](Tensors, DType dtype) { refuse_complex("fmin", dtype); }),
      kPureForms);
  def("clamp(input, min=None, max=None)", clamp_by_tensors, kUnaryForms | kAnyTensor).kind("composite").alias("clip");
  def("clamp(input, min=None, max=None)", clamp_by_numbers, kUnaryForms | kAnyTensor).kind("composite");
  def_one_sided<clamp_min>("clamp_min(input, min)");
  def_one_sided<clamp_max>("clamp_max(input, max)");
});

}  // namespace

Pointwise clamping(const char* signature) { return pointwise<kReals>(signature, Promotion::Common, between); }

}  // namespace tt
