// Elementary functions of float and double vectors, within two units in the last place.
//
// Each reduces its argument to a short interval and evaluates a polynomial there. The coefficients are minimax fits of
// the function and interval that the comment beside them names, weighted by their effect on the final result.
#pragma once

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {

// c0 + c1 x + c2 x² + ...
template <class V, class... Rest>
TT_INLINE V polynomial(V x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant<V>(c0);
  } else {
    return fma(polynomial(x, rest...), x, constant<V>(c0));
  }
}

// The same with half the latency, as a polynomial in x² whose coefficients are linear in x.
template <class V, class... Rest>
TT_INLINE V paired_polynomial(V x, double c0, double c1, Rest... rest) {
  const V pair = polynomial(x, c0, c1);
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return fma(polynomial(x, rest...), x * x, pair);
  } else {
    return fma(paired_polynomial(x, rest...), x * x, pair);
  }
}

template <class V>
constexpr int kFractionBits = kSingle<V> ? 23 : 52;
template <class V>
constexpr int kExponentBias = kSingle<V> ? 127 : 1023;
// Adding this rounds a small number to an integer, which then stands in the sum's low bits.
template <class V>
constexpr double kRounder = kSingle<V> ? 0x1.8p23 : 0x1.8p52;
// ln 2 in two parts, the first so short that its product with an exponent is exact.
template <class V>
constexpr double kLn2High = kSingle<V> ? 0x1.62ep-1 : 0x1.62e42feep-1;
template <class V>
constexpr double kLn2Low = kSingle<V> ? 0x1.0bfbe8p-15 : 0x1.a39ef35793c76p-33;

// 2ⁿ for a whole n in the range of normal exponents.
template <class V>
TT_INLINE V power_of_two(V n) {
  return bit_cast<V>(bits(n + constant<V>(kRounder<V> + kExponentBias<V>)) << kFractionBits<V>);
}

// x 2ⁿ for a whole n, overflowing and underflowing as a single product would.
template <class V>
TT_INLINE V scale(V x, V n) {
#if defined(__AVX512F__)
  if constexpr (kSingle<V>) return _mm512_maskz_scalef_ps(0xffff, x, n);
  if constexpr (!kSingle<V>) return _mm512_maskz_scalef_pd(0xff, x, n);
#else
  const V half = fma(n, constant<V>(0.5), constant<V>(kRounder<V>)) - constant<V>(kRounder<V>);
  return x * power_of_two(half) * power_of_two(n - half);
#endif
}

// eˣ = 2ⁿ (1 + excess)
template <class V>
struct SplitExponential {
  V n, excess;
};

template <class V>
TT_INLINE SplitExponential<V> split_exponential(V x) {
  const V n = fma(x, constant<V>(1.4426950408889634), constant<V>(kRounder<V>)) - constant<V>(kRounder<V>);
  const V r = fma(n, constant<V>(-kLn2Low<V>), fma(n, constant<V>(-kLn2High<V>), x));
  V p;  // (eʳ − 1 − r) / r² for |r| ≤ ln 2 / 2
  if constexpr (kSingle<V>) {
    p = paired_polynomial(r, 0.49999997f, 0.16666543f, 0.041667506f, 0.008366539f, 0.0013864214f);
  } else {
    p = paired_polynomial(r, 0.5, 0.16666666666666677, 0.04166666666666661, 0.008333333333321459, 0.0013888888888923868,
                          0.0001984126988650115, 2.4801587237271253e-05, 2.7557243870856513e-06, 2.755735322398673e-07,
                          2.51091455294813e-08, 2.088936563952923e-09);
  }
  return {n, fma(p, r * r, r)};
}

// eˣ where the result is known to be a normal number.
template <class V>
TT_INLINE V exp_in_range(V x) {
  const auto [n, excess] = split_exponential(x);
  return fma(excess, power_of_two(n), power_of_two(n));
}

template <class V>
TT_INLINE V exp(V x) {
  // Underflow is slow in hardware, and masked softmax inputs are full of it, so those lanes take no part.
  const auto vanishes = x < constant<V>(kSingle<V> ? -104 : -746);
  const auto [n, excess] = split_exponential(vanishes ? V{} : min(constant<V>(kSingle<V> ? 89 : 710), x));
  return vanishes ? V{} : scale(excess + 1, n);
}

template <class V>
TT_INLINE V expm1(V x) {
  const auto [n, excess] = split_exponential(min(constant<V>(kSingle<V> ? 89 : 710), max(constant<V>(-40), x)));
  // Working at half scale keeps 2ⁿ finite for the largest arguments.
  const V half = power_of_two(n - 1);
  const V result = fma(half, excess, half - constant<V>(0.5)) * 2;
  return abs(x) < constant<V>(0x1p-60) ? x : result;
}

// log(x) + correction, for a correction near x's rounding error.
template <class V>
TT_INLINE V corrected_log(V x, V correction) {
  const auto subnormal = x < constant<V>(kSingle<V> ? 0x1p-126 : 0x1p-1022);
  const V normal = subnormal ? x * constant<V>(0x1p54) : x;
  // x = 2ᵏ (1 + f), with 1 + f between √½ and √2.
  const auto exponent = (bits(normal) - bits(constant<V>(0.7071067811865476))) >> kFractionBits<V>;
  const V f = bit_cast<V>(bits(normal) - (exponent << kFractionBits<V>)) - 1;
  V k = bit_cast<V>(exponent + bits(constant<V>(kRounder<V>))) - constant<V>(kRounder<V>);
  k = subnormal ? k - 54 : k;
  // log(1 + f) = 2 atanh(s) = f − s (f − s² p)
  const V s = f / (f + 2), z = s * s;
  V p;  // (2 atanh(s) / s − 2) / z for z ≤ 0.0295
  if constexpr (kSingle<V>) {
    p = polynomial(z, 0.66666776f, 0.39977583f, 0.29870808f);
  } else {
    p = polynomial(z, 0.6666666666666735, 0.39999999999410846, 0.2857142874312095, 0.22222198505830804,
                   0.18183567542889562, 0.15313973492375255, 0.14796681677187878);
  }
  const V small = fma(s, fma(z, p, -f), fma(k, constant<V>(kLn2Low<V>), correction));
  V result = fma(k, constant<V>(kLn2High<V>), f + small);
  result = x < kInfinity<Lane<V>> ? result : x;
  result = x == 0 ? splat(-kInfinity<Lane<V>>) : result;
  return x < 0 ? constant<V>(__builtin_nan("")) : result;
}

template <class V>
TT_INLINE V log(V x) {
  return corrected_log(x, V{});
}

template <class V>
TT_INLINE V log1p(V x) {
  const V sum = x + 1;
  const V result = corrected_log(sum, (x - (sum - 1)) / sum);
  return sum == 1 ? x : result;
}

// sin(x + QuarterTurns π/2)
template <int QuarterTurns, class V>
TT_INLINE V shifted_sine(V x) {
  const V rounded = fma(x, constant<V>(0.6366197723675814), constant<V>(kRounder<V>));
  const V n = rounded - constant<V>(kRounder<V>);
  // r = x − n π/2. The leading parts of π/2 have 33 bits, so their products with n are exact doubles.
  V r;
  if constexpr (kSingle<V>) {
    using Wide = Vec<double, kLanes<float>>;
    const Wide turns = __builtin_convertvector(n, Wide);
    const Wide rest = __builtin_convertvector(x, Wide) - turns * 0x1.921fb544p+0 - turns * 0x1.0b4611a626331p-34;
    r = __builtin_convertvector(rest, V);
  } else {
    r = fma(n, constant<V>(-0x1.921fb544p+0), x) - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2e037073p-69;
  }
  const V z = r * r;
  V s, c;  // (sin(r) / r − 1) / z and (cos(r) − 1) / z, for |r| ≤ π/4
  if constexpr (kSingle<V>) {
    s = polynomial(z, -0.16666655f, 0.008332192f, -0.00019518785f);
    c = polynomial(z, -0.5, 0.041666646f, -0.0013887313f, 2.443297e-05f);
  } else {
    s = polynomial(z, -0.16666666666666632, 0.00833333333332249, -0.00019841269829856903, 2.755731370633303e-06,
                   -2.5050760082087736e-08, 1.5896897042167089e-10);
    c = polynomial(z, -0.5, 0.0416666666666666, -0.0013888888888874485, 2.4801587289681257e-05, -2.7557314404164834e-07,
                   2.0875729715151437e-09, -1.1359956113837558e-11);
  }
  const auto quadrant = bits(rounded) + QuarterTurns;
  V result = (quadrant & 1) != 0 ? fma(c, z, constant<V>(1)) : fma(s, r * z, r);
  result = times_sign_of(result, bit_cast<V>(quadrant << (8 * sizeof(Lane<V>) - 2)));
  if constexpr (QuarterTurns == 0) result = x == 0 ? x : result;

  // Large arguments need many more bits of π, which the C library has.
  const auto large = abs(x) > constant<V>(kSingle<V> ? 3e4 : 1e6);
  if (any(large)) [[unlikely]] {
#pragma GCC unroll 1
    for (int i = 0; i < kLanes<Lane<V>>; ++i) {
      if (large[i]) result[i] = QuarterTurns ? __builtin_cos(x[i]) : __builtin_sin(x[i]);
    }
  }
  return result;
}

template <class V>
TT_INLINE V sin(V x) {
  return shifted_sine<0>(x);
}

template <class V>
TT_INLINE V cos(V x) {
  return shifted_sine<1>(x);
}

template <class V>
TT_INLINE V tanh(V x) {
  const V a = min(constant<V>(20), abs(x)), z = a * a;
  V p;  // (tanh(a) / a − 1) / z for a ≤ 0.625
  if constexpr (kSingle<V>) {
    p = polynomial(z, -0.33333284f, 0.13331485f, -0.053743f, 0.020649087f, -0.005715481f);
  } else {
    p = polynomial(z, -0.33333333333332876, 0.13333333333264727, -0.05396825393240567, 0.021869487600381102,
                   -0.008863221300246712, 0.003591991428784348, -0.0014549697973201552, 0.0005863504016980079,
                   -0.00022862927676121702, 7.721491526622258e-05, -1.6105565556794104e-05);
  }
  const V far = 1 - 2 / (exp_in_range(a + a) + 1);
  return times_sign_of(a < constant<V>(0.625) ? fma(p, a * z, a) : far, x);
}

template <class V>
TT_INLINE V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

// log(erfc(a)) for a ≥ 0, or −∞ where erfc(a) is too small to change 1.
template <class V>
TT_INLINE V coarse_log_erfc(V a) {
  const V limit = constant<V>(kSingle<V> ? 4 : 6), x = min(limit, a);
  V p;  // log(erfc(x)) / x for x ≤ limit
  if constexpr (kSingle<V>) {
    p = paired_polynomial(x, -1.1283802f, -0.63659865f, -0.10291587f, 0.019576682f, -0.0005292159f, -0.001036976f,
                          0.0003102133f, -3.1614993e-05f);
  } else {
    p = polynomial(x, -1.1283791670955046, -0.6366197723682553, -0.1027726032819587, 0.01912844670801509,
                   0.00020919735867715088, -0.0016962221110105183, 0.0005901905327807909, -2.607471560402063e-05,
                   -6.404612343577335e-05, 2.894360420458473e-05, -2.336696960556348e-06, -4.000116859064711e-06,
                   2.756214448066597e-06, -1.047885680910079e-06, 2.657737916839945e-07, -4.26105984933003e-08,
                   2.2514731240274147e-09, 8.773683531378637e-10, -2.90360161598386e-10, 4.646467283051124e-11,
                   -4.488476057809959e-12, 2.5090246287061067e-13, -6.2863117555673494e-15);
  }
  return a >= limit ? splat(-kInfinity<Lane<V>>) : p * x;
}

// erfc from that logarithm, accurate to the last place of 1 rather than of the result.
template <class V>
TT_INLINE V coarse_erfc(V logarithm) {
  return logarithm == -kInfinity<Lane<V>> ? V{} : exp_in_range(logarithm);
}

template <class V>
TT_INLINE V erf(V x) {
  const V a = abs(x), z = a * a;
  V p;  // erf(a) / a − 1 for a ≤ 1
  if constexpr (kSingle<V>) {
    p = polynomial(z, 0.12837917f, -0.3761263f, 0.11283619f, -0.026855174f, 0.0051908446f, -0.0008031836f,
                   7.9241305e-05f);
  } else {
    p = polynomial(z, 0.1283791670955126, -0.3761263890318388, 0.11283791670959031, -0.026866170645673898,
                   0.005223977629616742, -0.0008548327218977094, 0.00012055338826766487, -1.492576317605391e-05,
                   1.6463474467677854e-06, -1.637465847230161e-07, 1.481302497607651e-08, -1.193082356791861e-09,
                   6.8509375496506e-11);
  }
  return times_sign_of(a < 1 ? fma(p, a, a) : 1 - coarse_erfc(coarse_log_erfc(a)), x);
}

}  // namespace tt::TT_ISA
