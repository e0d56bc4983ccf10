// The six comparisons, and choosing by their results.
#include "ops/framework/basic.h"
#include "ops/framework/pointwise.h"

namespace tt {
namespace {

constexpr DTypeSet kEverything = kAll | kComplex32 | kWideUnsigned | kFloat8, kOrdered = kBool | kReals;

const Pointwise eq_op =
    pointwise<kEverything>("eq(input, other)", Promotion::Common, [](auto a, auto b) { return a == b; });
const Pointwise ne_op =
    pointwise<kEverything>("ne(input, other)", Promotion::Common, [](auto a, auto b) { return a != b; });
const Pointwise lt_op =
    pointwise<kOrdered>("lt(input, other)", Promotion::Common, [](auto a, auto b) { return a < b; });
const Pointwise le_op =
    pointwise<kOrdered>("le(input, other)", Promotion::Common, [](auto a, auto b) { return a <= b; });
const Pointwise gt_op =
    pointwise<kOrdered>("gt(input, other)", Promotion::Common, [](auto a, auto b) { return a > b; });
const Pointwise ge_op =
    pointwise<kOrdered>("ge(input, other)", Promotion::Common, [](auto a, auto b) { return a >= b; });

void check_where(Tensors operands, DType common) {
  const DType condition = operands[0].dtype();
  require(condition == DType::Bool || condition == DType::UInt8, "where: the condition must be of bool, got ",
          condition);
  if (condition == DType::UInt8) warn({"where: a uint8 condition is deprecated; pass a bool one"});
  for (const Tensor& operand : operands)
    if (operand->is_number && !is_in(common, kHalves)) item(operand).require_fits("where", common);
}

const Pointwise where_op = pointwise<kEverything>("where(condition: Mask, input, other)", Promotion::Common,
                                                  []<class T>(T c, T a, T b) { return c != T(0) ? a : b; })
                               .check(check_where)
                               .slope(kNothing, nullptr)
                               .slope(kX0, [](const Point& p) { return where(p.x[0], p.grad, 0); })
                               .slope(kX0, [](const Point& p) { return where(p.x[0], 0, p.grad); });

const Family family([] {
  def(eq_op, kAllForms).as_operator("__eq__");
  def(ne_op, kAllForms).alias("not_equal").as_operator("__ne__");
  def(lt_op, kAllForms).alias("less").as_operator("__lt__");
  def(le_op, kAllForms).alias("less_equal").as_operator("__le__");
  def(gt_op, kAllForms).alias("greater").as_operator("__gt__");
  def(ge_op, kAllForms).alias("greater_equal").as_operator("__ge__");
  def(where_op, kFunction | kOut);
  def(
      "where(condition)", [](const Tensor& condition) { return call<TensorList>("nonzero", condition, true); },
      kFunction)
      .kind("composite");
  def(
      "where(input, condition, other)",
      [](const Tensor& input, const Tensor& condition, const Operand& other) { return where(condition, input, other); },
      kMethod | kAnyTensor)
      .kind("composite");
});

}  // namespace

Tensor eq(const Tensor& a, const Operand& b) { return eq_op({a, b}); }
Tensor ne(const Tensor& a, const Operand& b) { return ne_op({a, b}); }
Tensor lt(const Tensor& a, const Operand& b) { return lt_op({a, b}); }
Tensor le(const Tensor& a, const Operand& b) { return le_op({a, b}); }
Tensor gt(const Tensor& a, const Operand& b) { return gt_op({a, b}); }
Tensor ge(const Tensor& a, const Operand& b) { return ge_op({a, b}); }
Tensor where(const Tensor& condition, const Operand& a, const Operand& b) { return where_op({condition, a, b}); }

}  // namespace tt
