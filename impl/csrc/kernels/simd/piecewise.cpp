// Loops that round, bound or choose.
#include "kernels/simd/formulas.h"
#include "kernels/simd/whole.h"

namespace tt::TT_ISA {
namespace {

// These keep x on a tie, and NaN on either side.
template <class V>
TT_INLINE V at_least(V x, V low) {
  return low != low ? low : max(low, x);
}

template <class V>
TT_INLINE V at_most(V x, V high) {
  return high != high ? high : min(high, x);
}

// While the quotient is below 2²⁴, doubles hold every step exactly.
TT_INLINE Vec<float> truncated_rest(Vec<float> a, Vec<float> b) {
  const auto rest = in_double([](auto x, auto y) { return x - trunc(x / y) * y; }, abs(a), abs(b));
  const auto is_hard = ~((abs(a) < abs(b) * 0x1p24f) & (abs(b) < kInfinity<float>));
  return mend_lanes(times_sign_of(rest, a), is_hard, [](float x, float y) { return __builtin_fmodf(x, y); }, a, b);
}

template <class V>
TT_INLINE Bits<V> passes_zero(V rest, V b) {
  return (rest != 0) & ((rest < 0) ^ (b < 0));
}

template <class V>
TT_INLINE V sign(V x) {
  return x > 0 ? constant<V>(1) : x < 0 ? constant<V>(-1) : V{};
}

constexpr LoopTable::Entry kEntries[] = {
    entry("sign", [](auto x) { return sign(x); }),
    entry("sgn", [](auto x) { return sign(x); }),
    entry("_real_angle", []<class V>(V x) { return x != x  ? x
                                                   : x < 0 ? constant<V>(3.141592653589793)
                                                           : V{}; }),
    entry("round", [](auto x) { return round(x); }),
    entry("floor", [](auto x) { return floor(x); }),
    entry("ceil", [](auto x) { return -floor(-x); }),
    entry("trunc", [](auto x) { return trunc(x); }),
    entry("frac", [](auto x) { return x - trunc(x); }),
    entry("round_decimals", [](auto x, auto up, auto down) { return round(x * up / down) * down / up; }),
    entry("trunc_divide", [](auto a, auto b) { return trunc(a / b); }),
    float_entry("fmod", [](auto a, auto b) { return truncated_rest(a, b); }),
    float_entry("remainder",
                []<class V>(V a, V b) {
                  const V rest = truncated_rest(a, b);
                  return passes_zero(rest, b) ? rest + b : rest;
                }),
    float_entry("floor_divide",
                []<class V>(V a, V b) {
                  const V rest = truncated_rest(a, b),
                          whole = (a - rest) / b - (passes_zero(rest, b) ? constant<V>(1) : V{});
                  return b == 0 ? a / b : whole == 0 ? times_sign_of(V{}, a / b) : round(whole);
                }),
    entry("_nextafter",
          []<class V>(V x, V goal) {
            // Floats of one sign are ordered as their bits, and a true comparison is −1.
            const V start = x == 0 ? times_sign_of(V{}, goal) : x;
            const V moved = bit_cast<V>(bits(start) + (((goal > start) ^ (bits(start) >= 0)) | 1));
            return x == goal ? goal : ((x != x) | (goal != goal)) ? x + goal : moved;
          }),
    float_entry("_ldexp",
                []<class V>(V x, V n) {
                  const V bounded = max(constant<V>(-400), min(constant<V>(400), n));
                  return in_double([](auto wide, auto exponent) { return wide * power_of_two(exponent); }, x, bounded);
                }),
    holding_entry("clamp_min", [](auto x, auto low) { return at_least(x, low); }),
    holding_entry("clamp_max", [](auto x, auto high) { return at_most(x, high); }),
    entry("clamp", [](auto x, auto low, auto high) { return at_most(at_least(x, low), high); }),
    entry("_huber_curve",
          []<class V>(V x, V width, V scale) {
            const V inner = at_most(at_least(x, -width), width);
            return (x - inner * constant<V>(0.5)) * (inner * scale);
          }),
    entry("masked_fill", [](auto x, auto mask, auto value) { return mask != 0 ? value : x; }),
    entry("_nan_to_num",
          []<class V>(V x, V for_nan, V for_high, V for_low) {
            return x != x ? for_nan : abs(x) < kInfinity<Lane<V>> ? x : x > 0 ? for_high : for_low;
          }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(PiecewiseKernels)
