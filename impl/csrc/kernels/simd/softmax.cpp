#include "kernels/softmax.h"

#include "kernels/simd/elementary.h"
#include "kernels/simd/narrow.h"
#include "kernels/simd/pairwise.h"

namespace tt::TT_ISA {
namespace {

// A NaN may be missed here; it still spoils the row, through the sum.
template <class S, class T = Wide<S>>
TT_INLINE T largest(const S* row, int64_t n) {
  const Vec<T> lowest = splat(-kInfinity<T>);
  Vec<T> best = lowest;
  int64_t i = 0;
  for (; i + 2 * kLanes<T> <= n; i += 2 * kLanes<T>)
    best = max(max(load_wide(row + i), load_wide(row + i + kLanes<T>)), best);
  for_each_vector<T>(n - i, [&](int64_t j, int64_t count) {
    best = max(keep_first(load_wide(row + i + j, count), count, lowest), best);
  });
  return max_lane(best);
}

// Each step is done for several rows before the next, so that short rows overlap their latencies.
template <class S, class T = Wide<S>>
void rows(S* result, const S* input, int64_t rows, int64_t n, bool log, LogOfSum<T> log_of_sum) {
  const int64_t batch = n <= 256 ? kLanes<T> : 1;
  // The powers wait for their sum in the result. If that is too narrow they wait here, or are computed again.
  constexpr int64_t kHeld = sizeof(S) == 2 ? 8192 : 1;
  alignas(64) T held[kHeld];
  const bool holds = !log && (sizeof(S) > 2 || n <= kHeld);
  for (; rows > 0; rows -= batch, result += batch * n, input += batch * n) {
    const int64_t size = min(batch, rows);
    T* const powers = sizeof(S) == 2 ? held : reinterpret_cast<T*>(result);
    T peaks[kLanes<T>], sums[kLanes<T>] = {};
#pragma GCC unroll 1
    for (int64_t r = 0; r < size; ++r) peaks[r] = largest(input + r * n, n);
#pragma GCC unroll 1
    for (int64_t r = 0; r < size; ++r) {
      sums[r] = pairwise_sum<T>(n, [x = input + r * n, y = result + r * n, powers, at = r * n, peak = peaks[r], holds,
                                    ahead = batch * n](int64_t i, int64_t count) {
        // Memory would idle during this pass, so it fetches for the passes to come.
        __builtin_prefetch(x + i + ahead, 0, 2), __builtin_prefetch(y + i + ahead, 1, 2);
        const Vec<T> power = exp(keep_first(load_wide(x + i, count) - peak, count));
        if (holds) store(powers + at + i, power, count);
        return power;
      });
    }
    if (log_of_sum) {
      for (int64_t r = 0; r < size; ++r) sums[r] = log_of_sum(sums[r]);
    } else {
      store(sums, log ? TT_ISA::log(load(sums)) : 1 / load(sums));
    }
#pragma GCC unroll 1
    for (int64_t r = 0; r < size; ++r) {
      for_each_vector<T>(
          n, [=, x = input + r * n, y = result + r * n, peak = peaks[r], sum = sums[r]](int64_t i, int64_t count) {
            if (holds) return store_narrow(y + i, load(powers + r * n + i, count) * sum, count);
            const Vec<T> shifted = load_wide(x + i, count) - peak;
            store_narrow(y + i, sizeof(S) > 2 || log ? shifted - sum : exp(shifted) * sum, count);
          });
    }
  }
}

// The gradient is a function of the sum of these terms along the axis.
template <class V>
TT_INLINE V gradient_term(V grad, V result, bool log) {
  return log ? grad : grad * result;
}

template <class V>
TT_INLINE V gradient(V grad, V result, V sum, bool log) {
  return log ? grad - exp(result) * sum : (grad - sum) * result;
}

template <class S, class T = Wide<S>>
void rows_backward(S* grad_input, const S* grad, const S* result, int64_t rows, int64_t n, bool log) {
  for (; rows > 0; --rows, grad_input += n, grad += n, result += n) {
    const T sum = pairwise_sum<T>(n, [=](int64_t i, int64_t count) {
      return gradient_term(load_wide(grad + i, count), load_wide(result + i, count), log);
    });
    for_each_vector<T>(n, [=](int64_t i, int64_t count) {
      __builtin_prefetch(grad + i + n, 0, 2), __builtin_prefetch(result + i + n, 0, 2);
      store_narrow(grad_input + i, gradient(load_wide(grad + i, count), load_wide(result + i, count), splat(sum), log),
                   count);
    });
  }
}

// Calls body(column, offset, count) for each vector of each row of a strip.
template <class T, class F>
TT_INLINE void for_strip(int64_t columns, int64_t n, int64_t stride, F body) {
  for (int64_t i = 0; i < n; ++i) {
    for_each_vector<T>(columns, [&](int64_t j, int64_t count) { body(j, i * stride + j, count); });
  }
}

template <class S, class T = Wide<S>>
void columns(S* result, const S* input, int64_t columns, int64_t n, int64_t stride, bool log) {
  alignas(64) T peaks[kSoftmaxStrip], sums[kSoftmaxStrip];
  for (int64_t j = 0; j < columns; j += kLanes<T>) store(peaks + j, splat(-kInfinity<T>)), store(sums + j, Vec<T>{});
  for_strip<T>(columns, n, stride, [&](int64_t j, int64_t at, int64_t count) {
    store(peaks + j, max(load_wide(input + at, count), load(peaks + j)));
  });
  for_strip<T>(columns, n, stride, [&](int64_t j, int64_t at, int64_t count) {
    const Vec<T> power = exp(load_wide(input + at, count) - load(peaks + j));
    if (!log && sizeof(S) > 2) store_narrow(result + at, power, count);
    store(sums + j, load(sums + j) + power);
  });
#pragma GCC unroll 1
  for (int64_t j = 0; j < columns; j += kLanes<T>)
    store(sums + j, log ? TT_ISA::log(load(sums + j)) : 1 / load(sums + j));
  for_strip<T>(columns, n, stride, [&](int64_t j, int64_t at, int64_t count) {
    const Vec<T> sum = load(sums + j);
    if (!log && sizeof(S) > 2) return store_narrow(result + at, load_wide(result + at, count) * sum, count);
    const Vec<T> shifted = load_wide(input + at, count) - load(peaks + j);
    store_narrow(result + at, log ? shifted - sum : exp(shifted) * sum, count);
  });
}

template <class S, class T = Wide<S>>
void columns_backward(S* grad_input, const S* grad, const S* result, int64_t columns, int64_t n, int64_t stride,
                      bool log) {
  alignas(64) T sums[kSoftmaxStrip];
  for (int64_t j = 0; j < columns; j += kLanes<T>) store(sums + j, Vec<T>{});
  for_strip<T>(columns, n, stride, [&](int64_t j, int64_t at, int64_t count) {
    store(sums + j, load(sums + j) + gradient_term(load_wide(grad + at, count), load_wide(result + at, count), log));
  });
  for_strip<T>(columns, n, stride, [&](int64_t j, int64_t at, int64_t count) {
    store_narrow(grad_input + at,
                 gradient(load_wide(grad + at, count), load_wide(result + at, count), load(sums + j), log), count);
  });
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class S>
template <Isa>
SoftmaxKernels<S> SoftmaxKernels<S>::build() {
  return {.rows = TT_ISA::rows<S>,
          .rows_backward = TT_ISA::rows_backward<S>,
          .columns = TT_ISA::columns<S>,
          .columns_backward = TT_ISA::columns_backward<S>};
}

TT_INSTANTIATE(SoftmaxKernels);
TT_INSTANTIATE_NARROW(SoftmaxKernels);

}  // namespace tt
