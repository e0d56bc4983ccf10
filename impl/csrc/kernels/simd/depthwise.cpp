#include "kernels/depthwise.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

template <class T>
void correlate(T* sums, const T* initial, const T* factors, const T* grid, const int64_t* starts, int64_t count,
               const int64_t* offsets, int64_t terms) {
  constexpr int L = kLanes<T>, kChannels = DepthwiseKernels<T>::kChannels, kVectors = kChannels / L;
  // Enough sums to hide the latency, in a number that wastes little on the 9 taps of a weight's gradient.
  constexpr int kPixels = (9 + kVectors - 1) / kVectors;
  static_assert(kPixels - 1 <= kDepthwiseSlack);
  for (int64_t i = 0; i < count; i += kPixels, sums += kPixels * kChannels) {
    const T* from[kPixels];
    Vec<T> totals[kPixels][kVectors];
    TT_UNROLLED for (int p = 0; p < kPixels; ++p) {
      from[p] = grid + starts[i + p];
      TT_UNROLLED for (int v = 0; v < kVectors; ++v) totals[p][v] = load(initial + v * L);
    }
    for (int64_t j = 0; j < terms; ++j) {
      const int64_t offset = offsets[j];
      TT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Vec<T> factor = load(factors + j * kChannels + v * L);
        TT_UNROLLED for (int p = 0; p < kPixels; ++p) totals[p][v] =
            fma(factor, load(from[p] + offset + v * L), totals[p][v]);
      }
    }
    TT_UNROLLED for (int p = 0; p < kPixels; ++p) {
      TT_UNROLLED for (int v = 0; v < kVectors; ++v) store(sums + p * kChannels + v * L, totals[p][v]);
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
DepthwiseKernels<T> DepthwiseKernels<T>::build() {
  return {.correlate = TT_ISA::correlate<T>};
}

TT_INSTANTIATE(DepthwiseKernels);

}  // namespace tt
