#include "kernels/attention.h"

#include "kernels/simd/pairwise.h"
#include "kernels/simd/running_softmax.h"

namespace tt::TT_ISA {
namespace {

constexpr int64_t kStride = kAttentionColumns;

template <class T>
void advance(T* scores, int64_t keys, int64_t queries, T* peaks, T* sums, T* output, int64_t size) {
  advance_softmax<false>(scores, keys, queries, peaks, sums, output, size,
                         [=](int64_t key, int64_t j, Vec<T> powers, Vec<T> next) {
                           store(scores + key * kStride + j, powers);
                           if (key + 1 < keys) store(scores + (key + 1) * kStride + j, next);
                         });
}

template <class T>
void normalize(T* output, int64_t size, int64_t queries, const T* factors) {
  for (T* row = output; row < output + size * kStride; row += kStride) {
    for (int64_t j = 0; j < queries; j += kLanes<T>) store(row + j, load(row + j) * load(factors + j));
  }
}

template <class T>
void weigh(T* scores, int64_t keys, T scale, const T* mask) {
  using V = Vec<T>;
  const V lowest = splat(-kInfinity<T>);
  V peaks = lowest;
  for_each_vector<T>(keys, [&](int64_t i, int64_t count) {
    const V product = load(scores + i, count),
            score = mask ? fma(product, splat(scale), load(mask + i, count)) : product * scale;
    store(scores + i, score, count);
    peaks = max(keep_first(score, count, lowest), peaks);
  });
  const T peak = max_lane(peaks), shift = peak == -kInfinity<T> ? 0 : peak;
  const T sum = pairwise_sum<T>(keys, [=](int64_t i, int64_t count) {
    const V power = exp(keep_first(load(scores + i, count) - shift, count));
    store(scores + i, power, count);
    return power;
  });
  const T factor = sum == 0 ? 0 : 1 / sum;
  for_each_vector<T>(keys,
                     [=](int64_t i, int64_t count) { store(scores + i, load(scores + i, count) * factor, count); });
}

template <class T>
void differentiate(T* scores, T* grads, int64_t keys, int64_t queries, const T* peaks, const T* scales,
                   const T* baselines) {
  for (int64_t j = 0; j < queries; j += kLanes<T>) {
    const Vec<T> peak = load(peaks + j), scale = load(scales + j);
    Vec<T> baseline = baselines ? load(baselines + j) : Vec<T>{};
    for (int64_t at = j; at < keys * kStride; at += kStride) {
      const Vec<T> weight = exp_of_score<false>(load(scores + at) - peak) * scale;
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
  return {.advance = TT_ISA::advance<T>,
          .differentiate = TT_ISA::differentiate<T>,
          .normalize = TT_ISA::normalize<T>,
          .weigh = TT_ISA::weigh<T>};
}

TT_INSTANTIATE(AttentionKernels);

}  // namespace tt
