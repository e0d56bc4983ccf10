#include "kernels/secular.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

using V = Vec<double>;
constexpr int64_t L = kLanes<double>;

// Each step fits one pole on either side of the root to the function's value and slopes, and solves that model (Li's
// "middle way", in "Solving secular equations stably and efficiently", 1993). Bisection keeps it within bounds.
bool find_roots(const Secular& equation, int64_t first) {
  const int64_t n = equation.count;
  const double *const values = equation.values, *const halves = equation.halves, *const z = equation.z;
  V value = {}, half = {}, next_value = {}, next_half = {};
  for (int lane = 0; lane < L; ++lane) {
    const int64_t j = min(first + lane, n - 1), next = min(j + 1, n - 1);
    value[lane] = values[j], half[lane] = halves[j], next_value[lane] = values[next], next_half[lane] = halves[next];
  }
  // The last root is within Σz² of its pole, and gets an empty pole twice that far away.
  double reach = 0;
  for (int64_t i = 0; first + L >= n && i < n; ++i) reach += 2 * z[i] * z[i];
  const Bits<V> is_last = next_value == value;
  const V gap = is_last ? splat(reach) : (next_value - value) * (next_half + half);
  V left_pole = {}, right_pole = gap, low = {}, high = gap, x = gap / 2;
  Bits<V> is_open = gap == gap;
  for (int step = 0; step < 400 && any(is_open); ++step) {
    V f = splat(1.0), size = f, left_slope = {}, right_slope = {};
    for (int64_t i = 0; i < n; ++i) {
      const V ratio = z[i] / fma(values[i] - value, halves[i] + half, -x), term = ratio * z[i], slope = ratio * ratio;
      f += term, size += abs(term);
      left_slope = term < 0 ? left_slope + slope : left_slope,
      right_slope = term < 0 ? right_slope : right_slope + slope;
    }
    if (step == 0) {
      const Bits<V> moves = (f < 0) & ~is_last;
      const V shift = moves ? gap : V{};
      value = moves ? next_value : value, half = moves ? next_half : half;
      left_pole -= shift, right_pole -= shift, low -= shift, high -= shift, x -= shift;
    }
    low = f < 0 ? x : low, high = f < 0 ? high : x;
    const V to_left = left_pole - x, to_right = right_pole - x;
    const V left = to_left * to_left * left_slope, right = to_right * to_right * right_slope;
    const V rest = f - to_left * left_slope - to_right * right_slope;
    const V a = rest * (left_pole + right_pole) + left + right, b = left * right_pole + right * left_pole;
    const V lean = rest * gap + right - left, root = sqrt(lean * lean + 4 * left * right);
    const V guess = (a <= 0 ? a - root : 2 * b) / (a <= 0 ? 2 * rest : a + root);
    // The model's error is of second order, so after a step this short nothing is left of it.
    const Bits<V> is_near = abs(guess - x) <= 0x1p-29 * abs(x), is_inside = (guess > low) & (guess < high);
    const Bits<V> is_root = (abs(f) <= 0x1p-52 * size) | (high - low <= 0x1p-51 * abs(x));
    x = is_open & is_near ? guess : is_open & ~is_root ? (is_inside ? guess : (low + high) / 2) : x;
    is_open &= ~(is_near | is_root);
  }
  store(equation.origin_values + first, value), store(equation.origin_halves + first, half);
  store(equation.offsets + first, x);
  return !any(is_open);
}

void fit_weights(const Secular& equation, int64_t first) {
  const Secular e = equation;
  const int64_t count = min(L, e.count - first);
  const V value = load(e.values + first, count), half = load(e.halves + first, count);
  V product = splat(1.0);
  for (int64_t j = 0; j < e.count; ++j) {
    const V to_root = fma(e.origin_values[j] - value, e.origin_halves[j] + half, splat(e.offsets[j]));
    const V to_pole = (e.values[j] - value) * (e.halves[j] + half);
    product *= to_root / (to_pole == 0 ? splat(1.0) : to_pole);
  }
  store(e.z + first, times_sign_of(sqrt(abs(product)), load(e.z + first, count)));
}

void normalize(double* vectors, int64_t count, V squares) {
  const V factor = 1 / sqrt(squares);
  for (int64_t i = 0; i < count; ++i) store(vectors + i * L, load(vectors + i * L) * factor);
}

void make_vectors(const Secular& equation, int64_t first, double* vectors, double* left) {
  const Secular e = equation;
  const V value = load(e.origin_values + first), half = load(e.origin_halves + first), x = load(e.offsets + first);
  V squares = {}, left_squares = {};
  for (int64_t i = 0; i < e.count; ++i) {
    const V element = e.z[i] / fma(e.values[i] - value, e.halves[i] + half, -x);
    store(vectors + i * L, element), squares = fma(element, element, squares);
    if (!left) continue;
    const V image = i ? element * e.values[i] : splat(-1.0);
    store(left + i * L, image), left_squares = fma(image, image, left_squares);
  }
  normalize(vectors, e.count, squares);
  if (left) normalize(left, e.count, left_squares);
}

void multiply(double* products, const double* row, const double* vectors, int64_t count) {
  V sum = {};
  for (int64_t i = 0; i < count; ++i) sum += row[i] * load(vectors + i * L);
  store(products, sum);
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <>
SecularKernels SecularKernels::build<Isa::TT_ISA>() {
  return {.lanes = TT_ISA::L,
          .find_roots = TT_ISA::find_roots,
          .fit_weights = TT_ISA::fit_weights,
          .make_vectors = TT_ISA::make_vectors,
          .multiply = TT_ISA::multiply};
}

}  // namespace tt
