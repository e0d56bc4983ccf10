#include "kernels/box_muller.h"

#include "kernels/simd/elementary.h"

namespace tt::TT_ISA {
namespace {

template <class T>
void transform(T* data, int64_t n, T mean, T deviation) {
  using V = Vec<T>;
  // A vector can be wider than half a block, so the halves of several blocks are gathered first.
  constexpr int64_t kHalf = 8, kBatch = 128;
  alignas(64) T first[kBatch] = {}, second[kBatch] = {};
  for (; n > 0; n -= 2 * kBatch, data += 2 * kBatch) {
    const int64_t pairs = min(kBatch, n / 2);
    for (int64_t i = 0; i < pairs; i += kHalf) {
      __builtin_memcpy(first + i, data + 2 * i, kHalf * sizeof(T));
      __builtin_memcpy(second + i, data + 2 * i + kHalf, kHalf * sizeof(T));
    }
#pragma GCC unroll 1
    for (int64_t i = 0; i < pairs; i += kLanes<T>) {
      const V radius = sqrt(-2 * log(1 - load(first + i)));
      const V angle = load(second + i) * constant<V>(6.283185307179586);
      store(first + i, fma(radius * cos(angle), splat(deviation), splat(mean)));
      store(second + i, fma(radius * sin(angle), splat(deviation), splat(mean)));
    }
    for (int64_t i = 0; i < pairs; i += kHalf) {
      __builtin_memcpy(data + 2 * i, first + i, kHalf * sizeof(T));
      __builtin_memcpy(data + 2 * i + kHalf, second + i, kHalf * sizeof(T));
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
BoxMullerKernels<T> BoxMullerKernels<T>::build() {
  return {.transform = TT_ISA::transform<T>};
}

TT_INSTANTIATE(BoxMullerKernels);

}  // namespace tt
