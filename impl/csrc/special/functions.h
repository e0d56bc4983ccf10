// Special functions of doubles. At poles, infinities and outside their domains they give what PyTorch's give.
#pragma once

namespace tt::special {

// gamma.cpp
double digamma(double x);
double polygamma(double x, double order, bool is_single);
// Hurwitz's: the sum of (k + q)^-s over k ≥ 0.
double zeta(double s, double q);

// incomplete.cpp
// The regularised incomplete gamma functions, P and Q.
double lower_gamma(double a, double x);
double upper_gamma(double a, double x);
// How a gamma sample moves with its shape while its quantile stays.
double gamma_sample_slope(double shape, double x);
// The same for a sample of Beta(a, total − a) and its a, divided by 1 − x.
double beta_sample_slope(double x, double a, double total);

// normal.cpp
double erf_inverse(double y);
// exp(x²) erfc(x)
double scaled_erfc(double x);
double normal_quantile(double p);
double log_normal_cdf(double x);

// bessel.cpp. The scaled ones are multiplied by exp(−|x|) for I and by exp(x) for K.
double bessel_i(int order, double x, bool scaled);
double bessel_k(int order, double x, bool scaled);
double airy_ai(double x);

// polynomials.cpp. A degree is cut to a whole number; a negative one gives zero. Built for float and double, as where
// a recurrence overflows is part of its result.
enum class Chebyshev { T, U, V, W };
template <class T>
T chebyshev(Chebyshev kind, T x, T degree);
// `weight` is 2 for the physicists' polynomials and 1 for the probabilists'.
template <class T>
T hermite(T weight, T x, T degree);
template <class T>
T laguerre(T x, T degree);
template <class T>
T legendre(T x, T degree);

}  // namespace tt::special
