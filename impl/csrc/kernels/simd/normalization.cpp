#include "kernels/normalization.h"

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {
namespace {

template <class T>
struct Pair {
  T first, second;
};

template <class T, class F>
TT_INLINE void add_terms(Vec<T>& sum, Vec<T>& product, const F& terms, int64_t at, int64_t count) {
  const auto [u, v] = terms(at, count);
  sum += keep_first(u, count);
  product = fma(keep_first(u, count), keep_first(v, count), product);
}

// Inlined into a larger function, this loop had its sums spilled to the stack.
template <class T, class F>
[[gnu::noinline, gnu::flatten]] void add_stretch(Pair<Vec<T>>& totals, int64_t i, int64_t end, const F& shared_terms) {
  constexpr int64_t L = kLanes<T>;
  const F terms = shared_terms;
  Vec<T> sums[4] = {totals.first}, products[4] = {totals.second};
  const auto add = [&](int slot, int64_t at, int64_t count) {
    add_terms<T>(sums[slot], products[slot], terms, at, count);
  };
  for (; i + 4 * L <= end; i += 4 * L) add(0, i, L), add(1, i + L, L), add(2, i + 2 * L, L), add(3, i + 3 * L, L);
#pragma GCC unroll 1
  for (; i + L <= end; i += L) add(1, i, L);
  if (i < end) add(2, i, end - i);
  totals = {(sums[0] + sums[1]) + (sums[2] + sums[3]), (products[0] + products[1]) + (products[2] + products[3])};
}

// Two sums over `runs` runs of n elements: terms(offset, count) gives a vector's share as (u, v), for Σ u and Σ u v.
// Short stretches are summed in T, and their totals in double.
template <class T, class F>
TT_INLINE Pair<T> sum_and_product(int64_t runs, int64_t n, int64_t stride, F terms) {
  constexpr int64_t L = kLanes<T>, kStretch = 128 * L;
  Pair<Vec<T>> totals = {};
  if (runs * n <= 8 * L) {
    for (int64_t run = 0; run < runs; ++run)
      for_each_vector<T>(n, [&](int64_t i, int64_t count) {
        add_terms<T>(totals.first, totals.second, terms, run * stride + i, count);
      });
    return {sum_lanes(totals.first), sum_lanes(totals.second)};
  }
  double sum = 0, product = 0;
  int64_t pending = 0;
  for (int64_t run = 0; run < runs; ++run) {
    for (int64_t i = run * stride, last = i + n, end; i < last; i = end) {
      end = min(i + kStretch, last);
      add_stretch<T>(totals, i, end, terms);
      pending += end - i + 4 * L;
      if (pending >= kStretch || run + 1 == runs) {
        sum += sum_lanes(totals.first), product += sum_lanes(totals.second);
        totals.first = totals.second = Vec<T>{}, pending = 0;
      }
    }
  }
  return {static_cast<T>(sum), static_cast<T>(product)};
}

template <class S, class T = Wide<S>>
TT_INLINE Pair<Vec<T>> centred_terms(const S* grad, const S* x, Vec<T> centre, int64_t at, int64_t count) {
  const Vec<T> deviation = load_wide(x + at, count) - centre;
  return {grad ? load_wide(grad + at, count) : deviation, deviation};
}

template <class S, class T = Wide<S>>
void run_sums(T* sum, T* product, const S* grad, const S* x, T centre, int64_t runs, int64_t n, int64_t stride) {
  const Pair<T> totals = sum_and_product<T>(
      runs, n, stride, [=](int64_t at, int64_t count) { return centred_terms(grad, x, splat(centre), at, count); });
  *sum = totals.first, *product = totals.second;
}

template <class S, class T = Wide<S>>
void column_sums(T* sums, T* products, const S* grad, const S* x, const T* centres, int64_t rows, int64_t n) {
  for (int64_t row = 0; row < rows; row += 8) {
    for_each_vector<T>(n, [=](int64_t j, int64_t count) {
      const Vec<T> centre = load(centres + j, count);
      Vec<T> sum = {}, product = {};
#pragma GCC unroll 1
      for (int64_t i = row, end = min(row + 8, rows); i < end; ++i) {
        const auto [u, v] = centred_terms(grad, x, centre, i * n + j, count);
        sum += u, product = fma(u, v, product);
      }
      store(sums + j, load(sums + j, count) + sum, count);
      store(products + j, load(products + j, count) + product, count);
    });
  }
}

template <class S, bool PerColumn, class T = Wide<S>>
void map_rows(S* result, const ChannelMap<S>& shared_map, int64_t rows, int64_t n) {
  const ChannelMap<S> map = shared_map;
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector<T>(n, [&](int64_t j, int64_t count) {
      const auto coefficient = [&](const T* values) {
        return PerColumn ? load(values + j, count) : splat(values[row]);
      };
      const int64_t at = row * n + j;
      Vec<T> y =
          fma(load_wide(map.x + at, count) - coefficient(map.mean), coefficient(map.scale), coefficient(map.shift));
      if (map.grad) y = fma(load_wide(map.grad + at, count), coefficient(map.grad_scale), y);
      store_narrow(result + at, y, count);
    });
  }
}

// Each step is done for several rows before the next, so that short rows overlap their latencies.
template <class S, class T = Wide<S>>
void rows(S* result, const RowNorm<S>& norm, T epsilon) {
  const int64_t n = norm.n, batch = n <= 512 ? kLanes<T> : 1;
  const T *const weight = norm.weight, *const bias = norm.bias;
  for (int64_t first = 0; first < norm.rows; first += batch) {
    const int64_t size = min(batch, norm.rows - first);
    const S* const x = norm.x + first * n;
    T means[kLanes<T>] = {}, residuals[kLanes<T>] = {}, squares[kLanes<T>] = {};
    for (int pass = norm.mean ? 0 : 1; pass < 2; ++pass) {
      // Memory would idle during these passes, so they fetch for those to come.
      const S* const upcoming = pass ? x + batch * n : result + first * n;
#pragma GCC unroll 1
      for (int64_t r = 0; r < size; ++r) {
        const auto [sum, square] = sum_and_product<T>(
            1, n, 0, [row = x + r * n, ahead = upcoming + r * n, centre = splat(means[r])](int64_t at, int64_t count) {
              __builtin_prefetch(ahead + at, 0, 2);
              return centred_terms<S>(nullptr, row, centre, at, count);
            });
        // The second pass also finds the rounding error of the first.
        if (norm.mean) (pass ? residuals : means)[r] = sum / n;
        squares[r] = square;
      }
    }
    const Vec<T> residual = load(residuals), rough = load(squares) / static_cast<T>(n);
    // A variance that has overflowed stays infinite.
    const Vec<T> excess = rough - rough == 0 ? residual * residual : Vec<T>{};
    const Vec<T> variance = excess > rough ? Vec<T>{} : rough - excess;
    if (norm.mean) store(norm.mean + first, load(means), size), store(norm.residual + first, residual, size);
    store(norm.rstd + first, 1 / sqrt(variance + epsilon), size);
#pragma GCC unroll 1
    for (int64_t r = 0; r < size; ++r) {
      const T mean = means[r], rest = residuals[r], rstd = norm.rstd[first + r];
      for_each_vector<T>(n, [=](int64_t j, int64_t count) {
        Vec<T> y = (load_wide(x + r * n + j, count) - mean - rest) * rstd;
        if (weight) y *= load(weight + j, count);
        if (bias) y += load(bias + j, count);
        store_narrow(result + (first + r) * n + j, y, count);
      });
    }
  }
}

template <class S, class T = Wide<S>>
void rows_backward(S* grad_input, T* grad_weight, T* grad_bias, const S* grads, const RowNorm<S>& norm) {
  const int64_t n = norm.n;
  const T* const weight = norm.weight;
  for (int64_t row = 0; row < norm.rows; ++row) {
    const S *const x = norm.x + row * n, *const grad = grads + row * n;
    const T mean = norm.mean ? norm.mean[row] : 0, rest = norm.mean ? norm.residual[row] : 0, rstd = norm.rstd[row];
    const auto terms = [=](int64_t j, int64_t count) {
      const Vec<T> g = load_wide(grad + j, count);
      return Pair<Vec<T>>{weight ? g * load(weight + j, count) : g, (load_wide(x + j, count) - mean - rest) * rstd};
    };
    const auto [sum, product] = sum_and_product<T>(1, n, 0, terms);
    const T offset = norm.mean ? sum / n : 0, slope = product / n;
    for_each_vector<T>(n, [=](int64_t j, int64_t count) {
      __builtin_prefetch(x + n + j, 0, 2), __builtin_prefetch(grad + n + j, 0, 2);
      const auto [weighted, normalized] = terms(j, count);
      if (grad_input) store_narrow(grad_input + row * n + j, (weighted - offset - normalized * slope) * rstd, count);
      if (!grad_weight) return;
      const Vec<T> g = load_wide(grad + j, count);
      store(grad_weight + j, fma(g, normalized, load(grad_weight + j, count)), count);
      store(grad_bias + j, g + load(grad_bias + j, count), count);
    });
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class S>
template <Isa>
NormalizationKernels<S> NormalizationKernels<S>::build() {
  return {.run_sums = TT_ISA::run_sums<S>,
          .column_sums = TT_ISA::column_sums<S>,
          .map_runs = TT_ISA::map_rows<S, false>,
          .map_columns = TT_ISA::map_rows<S, true>,
          .rows = TT_ISA::rows<S>,
          .rows_backward = TT_ISA::rows_backward<S>};
}

TT_INSTANTIATE(NormalizationKernels);
TT_INSTANTIATE_NARROW(NormalizationKernels);

}  // namespace tt
