// Functions built on those of elementary.h, within a few units in the last place.
#include "kernels/simd/formulas.h"
#include "kernels/simd/whole.h"

namespace tt::TT_ISA {
namespace {

constexpr double kLn2 = 0.6931471805599453, kLn10 = 2.302585092994046, kPi = 3.141592653589793;

template <class V>
TT_INLINE V not_a_number() {
  return constant<V>(__builtin_nan(""));
}

template <class V>
TT_INLINE V exp2(V x) {
  const V limit = constant<V>(kSingle<V> ? 160 : 1100), bounded = min(limit, max(-limit, x)), n = round(bounded);
  return scale(exp_in_range((bounded - n) * constant<V>(kLn2)), n);
}

// The exponent of the nearest power of two. It is taken out first, so that a power of the base gives a whole number.
template <class V>
TT_INLINE V nearest_exponent(V x) {
  const auto exponent = (bits(abs(x)) - bits(constant<V>(0.7071067811865476))) >> kFractionBits<V>;
  return bit_cast<V>(exponent + bits(constant<V>(kRounder<V>))) - constant<V>(kRounder<V>);
}

template <class V>
TT_INLINE V log2(V x) {
  const V n = nearest_exponent(x);
  return fma(log(scale(x, -n)), constant<V>(1 / kLn2), n);
}

template <class V>
TT_INLINE V log10(V x) {
  // The first part of log₁₀ 2 is so short that its product with an exponent is exact.
  constexpr double kHigh = 0x1.344p-2, kLow = kLn2 / kLn10 - kHigh;
  const V n = nearest_exponent(x);
  return fma(n, constant<V>(kHigh), fma(log(scale(x, -n)), constant<V>(1 / kLn10), n * constant<V>(kLow)));
}

// Symmetric in a and b, and exact where they are the same infinity.
template <class V, class F>
TT_INLINE V log_of_sum(V a, V b, F log_of_one_plus_power) {
  return max(a, b) + log_of_one_plus_power(a == b ? V{} : -abs(a - b));
}

template <class V>
TT_INLINE V atan2(V y, V x) {
  const V across = abs(x), up = abs(y), low = min(across, up), high = max(up, across);
  const V ratio = low == high ? (high == 0 ? V{} : constant<V>(1)) : low / high;
  // Turning back by π/4 leaves at most tan(π/8), where Taylor's series is short.
  const auto is_turned = ratio > constant<V>(0.41421356237309503);
  const V t = is_turned ? (ratio - 1) / (ratio + 1) : ratio, z = -t * t;
  V series{};
#pragma GCC unroll 20
  for (int k = kSingle<V> ? 8 : 19; k > 0; --k) series = fma(series, z, constant<V>(1.0 / (2 * k + 1)));
  V angle = fma(series, t * z, t) + (is_turned ? constant<V>(kPi / 4) : V{});
  angle = up > across ? constant<V>(kPi / 2) - angle : angle;
  angle = bits(x) < 0 ? constant<V>(kPi) - angle : angle;
  return ((x != x) | (y != y)) ? x + y : times_sign_of(angle, y);
}

template <class V>
TT_INLINE V other_leg(V x) {
  return sqrt((1 - x) * (1 + x));
}

// log(x + root), given x − 1 + root; where the root's square overflows, log(2x).
template <class V>
TT_INLINE V area(V x, V excess) {
  const auto is_large = x > constant<V>(0x1p30);
  return log1p(is_large ? x - 1 : excess) + (is_large ? constant<V>(kLn2) : V{});
}

TT_INLINE Vec<float> power(Vec<float> base, Vec<float> exponent) {
  using V = Vec<float>;
  const V one = constant<V>(1), half = exponent * 0.5f;
  V size = in_double([](auto x, auto n) { return exp(n * log(x)); }, abs(base), exponent);
  size = ((abs(base) == 1) & (exponent == exponent)) ? one : size;
  const V signed_size = round(half) != half ? times_sign_of(size, base) : size;
  const V fractional = ((base < 0) & (base > -kInfinity<float>)) ? not_a_number<V>() : size;
  return ((exponent == 0) | (base == 1)) ? one : round(exponent) == exponent ? signed_size : fractional;
}

constexpr LoopTable::Entry kEntries[] = {
    entry("exp2", [](auto x) { return exp2(x); }),
    entry("log2", [](auto x) { return log2(x); }),
    float_entry("log10", [](auto x) { return log10(x); }),
    float_entry("pow", [](auto base, auto exponent) { return power(base, exponent); }),
    entry("logaddexp", []<class V>(V a, V b) { return log_of_sum(a, b, [](V gap) { return log1p(exp(gap)); }); }),
    entry("logaddexp2",
          []<class V>(V a, V b) {
            return log_of_sum(a, b, [](V gap) { return log1p(exp2(gap)) * constant<V>(1 / kLn2); });
          }),
    entry("xlogy", []<class V>(V x, V y) { return ((x == 0) & (y == y)) ? V{} : x * log(y); }),
    entry("xlog1py", []<class V>(V x, V y) { return ((x == 0) & (y == y)) ? V{} : x * log1p(y); }),
    entry("entr", []<class V>(V x) { return x == 0  ? V{}
                                            : x < 0 ? splat(-kInfinity<Lane<V>>)
                                                    : -x * log(x); }),
    entry("_logit",
          []<class V>(V x, V low, V high) {
            const V p = x < low ? low : x > high ? high : x;
            return log(p / (1 - p));
          }),

    entry("tan", [](auto x) { return sin(x) / cos(x); }),
    entry("atan2", [](auto y, auto x) { return atan2(y, x); }),
    entry("atan", []<class V>(V x) { return atan2(x, constant<V>(1)); }),
    entry("asin", [](auto x) { return atan2(x, other_leg(x)); }),
    entry("acos", [](auto x) { return atan2(other_leg(x), x); }),
    float_entry("hypot",
                []<class V>(V a, V b) {
                  const V length = in_double([](auto x, auto y) { return sqrt(x * x + y * y); }, a, b);
                  return ((abs(a) == kInfinity<float>) | (abs(b) == kInfinity<float>)) ? splat(kInfinity<float>)
                                                                                       : length;
                }),

    // Both go through half the argument, as the result is finite a little further than exp(x).
    entry("sinh",
          []<class V>(V x) {
            const V excess = expm1(min(constant<V>(kSingle<V> ? 50 : 400), abs(x) / 2)), root = excess + 1,
                    inverse = 1 / root;
            return times_sign_of(abs(x) < 0x1p-30f ? abs(x) : fma(excess, inverse, excess) * ((root + inverse) / 2), x);
          }),
    entry("cosh",
          []<class V>(V x) {
            const V root = exp(abs(x) / 2), half = root / 2 * root;
            return half + 0.25f / half;
          }),
    entry("asinh",
          []<class V>(V x) {
            const V a = abs(x);
            return times_sign_of(area(a, a + a * a / (1 + sqrt(1 + a * a))), x);
          }),
    entry("acosh", []<class V>(V x) { return x < 1 ? not_a_number<V>() : area(x, x - 1 + sqrt((x - 1) * (x + 1))); }),
    entry("atanh", [](auto x) { return times_sign_of(log1p(2 * abs(x) / (1 - abs(x))) / 2, x); }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(TranscendentalKernels)
