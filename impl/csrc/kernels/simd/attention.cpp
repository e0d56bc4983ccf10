#include "kernels/attention.h"

#include "kernels/simd/elementary.h"

namespace tt::TT_ISA {
namespace {

constexpr int64_t kStride = kAttentionColumns;

template <class T>
void advance(T* scores, int64_t keys, int64_t queries, T* peaks, T* sums, T* output, int64_t size) {
  using V = Vec<T>;
  for (int64_t j = 0; j < queries; j += kLanes<T>) {
    T* const column = scores + j;
    const V previous = load(peaks + j);
    V peak = max(load(column + (keys - 1) * kStride), previous);
    for (int64_t i = 0; i + 1 < keys; i += 2) {
      peak = max(max(load(column + i * kStride), load(column + (i + 1) * kStride)), peak);
    }
    // While every key so far is masked, subtracting the peak would give NaN.
    const V shift = peak == -kInfinity<T> ? V{} : peak;
    V sum = {};
    for (int64_t i = 0; i < keys; ++i) {
      const V power = exp(load(column + i * kStride) - shift);
      store(column + i * kStride, power);
      sum += power;
    }
    const V decay = exp(previous - shift);
    store(peaks + j, peak);
    store(sums + j, fma(load(sums + j), decay, sum));
    for (int64_t i = 0; i < size; ++i) store(output + i * kStride + j, load(output + i * kStride + j) * decay);
  }
}

template <class T>
void differentiate(T* scores, T* grads, int64_t keys, int64_t queries, const T* peaks, const T* scales,
                   const T* baselines) {
  for (int64_t j = 0; j < queries; j += kLanes<T>) {
    const Vec<T> peak = load(peaks + j), scale = load(scales + j);
    Vec<T> baseline = baselines ? load(baselines + j) : Vec<T>{};
    for (int64_t at = j; at < keys * kStride; at += kStride) {
      const Vec<T> weight = exp(load(scores + at) - peak) * scale;
      store(scores + at, weight);
      if (baselines)
        store(grads + at, weight * (load(grads + at) - baseline));
      else
        baseline = fma(weight, load(grads + at), baseline);
    }
    for (int64_t at = j; !baselines && at < keys * kStride; at += kStride) {
      store(grads + at, load(scores + at) * (load(grads + at) - baseline));
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
AttentionKernels<T> AttentionKernels<T>::build() {
  return {.advance = TT_ISA::advance<T>, .differentiate = TT_ISA::differentiate<T>};
}

TT_INSTANTIATE(AttentionKernels);

}  // namespace tt
