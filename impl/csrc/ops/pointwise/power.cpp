// Powers and roots.
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

constexpr auto square_root = [](auto x) { return std::sqrt(x); };
constexpr auto inverse_root = []<class T>(T x) { return T(1) / std::sqrt(x); };

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (std::cmp_less(exponent, 0) && base != 1 && std::cmp_not_equal(base, -1)) return 0;
    // For ±1 only the last bit of a negative exponent matters.
    uint64_t result = 1, factor = base;
    for (uint64_t bits = std::cmp_less(exponent, 0) ? exponent & 1 : exponent; bits; bits >>= 1, factor *= factor)
      if (bits & 1) result *= factor;
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

Tensor pow_number(const Tensor& input, const Scalar& exponent, const Into& into = {});

Tensor slope_of_number_power(const Point& p, const Scalar& exponent) {
  if (exponent == 0) return flat(p);
  const Scalar lowered =
      exponent.is_complex() ? Scalar(exponent.to<Complex128>() - 1.0) : Scalar(exponent.to<double>() - 1);
  return p.grad * conj((lowered == 1 ? p.x[0] : pow_number(p.x[0], lowered)) * exponent);
}

Tensor base_slope(const Point& p) {
  const Tensor& exponent = p.x[1];
  if (exponent->is_number) return slope_of_number_power(p, item(exponent));
  // In the gradient's dtype, where subtracting one cannot wrap.
  const Tensor wide = is_inexact(exponent.dtype()) ? exponent : to(exponent, p.grad.dtype());
  return where(eq(wide, 0), 0, p.grad * conj(wide * apply("pow", p.x[0], wide - 1)));
}

// Where the base is zero the power is flat in a non-negative exponent.
Tensor exponent_slope(const Point& p) {
  const Tensor base = to(p.x[0], p.result.dtype()), &exponent = p.x[1];
  Tensor is_flat = eq(base, 0) * ge(real(exponent), 0);
  if (is_complex(exponent.dtype())) is_flat = is_flat * eq(imag(exponent), 0);
  return p.grad * where(is_flat, 0, conj(p.result * apply("log", base)));
}

const Pointwise general =
    pointwise<kNumbers>("pow(input, exponent)", Promotion::Common, [](auto x, auto n) { return power(x, n); })
        .slope(kX0 | kX1, base_slope)
        .slope(kX0 | kX1 | kResult, exponent_slope)
        .node("PowBackward1")
        .costly();
const Pointwise of_number = Pointwise(general).node("PowBackward2");
const Pointwise to_number = Pointwise(general).node("PowBackward0");

// Unlike sqrt and its kin, these keep their input for backward, so their result may be written afterwards.
template <int kTwiceExponent>
Pointwise fixed_power(Pointwise op) {
  return op.slope(kX0, [](const Point& p) { return slope_of_number_power(p, kTwiceExponent / 2.0); })
      .node("PowBackward0");
}

constexpr Promotion kCommonType = Promotion::Common;
const Pointwise zeroth =
    fixed_power<0>(pointwise<kInexact>("ones(input)", kCommonType, []<class T>(T) { return T(1); }));
const Pointwise first =
    fixed_power<2>(pointwise<kBool | kInexact>("same(input)", kCommonType, [](auto x) { return x; }));
const Pointwise squared =
    fixed_power<4>(pointwise<kNumbers>("square(input)", Promotion::BoolToLong, [](auto x) { return x * x; }));
const Pointwise cubed =
    fixed_power<6>(pointwise<kInexact>("cube(input)", kCommonType, [](auto x) { return x * x * x; }));
const Pointwise root = fixed_power<1>(pointwise<kInexact>("sqrt(input)", kCommonType, square_root));
const Pointwise over_root = fixed_power<-1>(pointwise<kInexact>("rsqrt(input)", kCommonType, inverse_root));
const Pointwise inverse =
    fixed_power<-2>(pointwise<kInexact>("reciprocal(input)", kCommonType, []<class T>(T x) { return T(1) / x; }));
const Pointwise over_square = fixed_power<-4>(
    pointwise<kInexact>("inverse_square(input)", kCommonType, []<class T>(T x) { return T(1) / (x * x); }));

const Pointwise* shortcut(DType dtype, const Scalar& exponent) {
  if (exponent == 2) return &squared;
  if (!is_in(dtype, kInexact)) return nullptr;
  if (exponent == 0) return &zeroth;
  if (exponent == 1) return &first;
  if (dtype == DType::Float16) return nullptr;  // as in PyTorch, which shows at -0 and -inf
  return exponent == 3      ? &cubed
         : exponent == 0.5  ? &root
         : exponent == -0.5 ? &over_root
         : exponent == -1   ? &inverse
         : exponent == -2   ? &over_square
                            : nullptr;
}

Tensor pow_number(const Tensor& input, const Scalar& exponent, const Into& into) {
  const Operand number = exponent;
  const DType dtype = result_type({input, number});
  require(is_inexact(input.dtype()) || exponent.is_inexact() || exponent.to<double>() >= 0,
          "pow: an integer has no negative power such as ", exponent.to<int64_t>(), "; use a float on either side");
  if (dtype == DType::Bool) return exponent == 1 ? first({input}, into) : deliver("pow", eq(input, input), into);
  if (is_in(dtype, kIntegers | kHalves)) exponent.require_fits("pow", dtype);
  if (const Pointwise* op = shortcut(dtype, exponent)) {
    if (dtype == input.dtype()) return (*op)({input}, into);
    return deliver("pow", (*op)({to(input, dtype)}), into);
  }
  return to_number({input, number}, into);
}

// The powers of a number are row-major, whatever the layout of the exponents.
Tensor number_pow(const Scalar& base, const Tensor& exponent, const Into& into) {
  return of_number({base, contiguous(exponent)}, into);
}

Tensor reflected_pow(const Tensor& input, const Operand& base) {
  return base->is_number ? of_number({base, contiguous(input)}) : general({base, input});
}

const Family family([] {
  def(pointwise<kInexact>("sqrt(input)", Promotion::IntToFloat, square_root)
          .slope(kResult, [](const Point& p) { return p.grad / (2 * conj(p.result)); }),
      kUnaryForms);
  def(pointwise<kInexact>("rsqrt(input)", Promotion::IntToFloat, inverse_root)
          .slope(kResult, [](const Point& p) { return -0.5 * p.grad * conj(pow_number(p.result, 3)); }),
      kUnaryForms);
  def(squared, kUnaryForms);
  def(
      "pow(input, exponent)",
      [](const Tensor& input, const Tensor& exponent, const Into& into) { return general({input, exponent}, into); },
      kAllForms | kAnyTensor)
      .kind("composite")
      .as_operator("__pow__", "__ipow__");
  def("pow(input, exponent)", pow_number, kAllForms | kAnyTensor).kind("composite");
  def("pow(self, exponent)", number_pow, kFunction | kOutCasts | kAnyTensor).kind("composite");
  def("_rpow(input, other)", reflected_pow, kFunction | kAnyTensor).kind("composite").as_operator("__rpow__");
});

}  // namespace
}  // namespace tt
