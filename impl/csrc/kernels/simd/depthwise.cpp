#include "kernels/depthwise.h"

#include "kernels/simd/narrow.h"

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

template <class T>
using Row = typename DepthwiseKernels<T>::Row;

// The outputs from `first` on, in all channels. Only a single pixel may reach into the padding.
template <int Pixels, class S, class T = Wide<S>>
[[gnu::noinline]] void convolve_span(const Row<T>& shared, int64_t first) {
  constexpr int64_t kLine = DepthwiseKernels<T>::kChannels;
  const Row<T> row = shared;
  const int64_t channels = row.channels, step = row.x.stride * channels, start = first * row.x.stride - row.x.padding;
  for_each_vector<T>(channels, [&](int64_t c, int64_t count) {
    const T* factor = row.factors + c / kLine * kLine * row.kernel_rows * row.x.kernel + c % kLine;
    Vec<T> totals[Pixels];
    TT_UNROLLED for (int p = 0; p < Pixels; ++p) totals[p] = load(row.bias + c);
    for (int64_t i = 0; i < row.kernel_rows; ++i) {
      for (int64_t j = 0, x = start; j < row.x.kernel; ++j, x += row.x.dilation, factor += kLine) {
        const bool is_inside = Pixels > 1 || (x >= 0 && x < row.x.input);
        TT_UNROLLED for (int p = 0; p < Pixels; ++p) {
          const Vec<T> value =
              is_inside ? load_wide(static_cast<const S*>(row.inputs[i]) + x * channels + p * step + c, count)
                        : Vec<T>{};
          totals[p] = fma(load(factor), value, totals[p]);
        }
      }
    }
    TT_UNROLLED for (int p = 0; p < Pixels; ++p)
        store_narrow(static_cast<S*>(row.output) + (first + p) * channels + c, totals[p], count);
  });
}

// The widths of most feature maps are multiples of this.
constexpr int kSlidingPixels = 7;

// The same for a row of neighbouring taps, which loads each pixel once. Up to half a kernel on each side may be
// padding.
template <int Taps, int Stride, class S, class T = Wide<S>>
[[gnu::noinline]] void slide_over_span(const Row<T>& shared, int64_t first) {
  constexpr int64_t kLine = DepthwiseKernels<T>::kChannels, kPixels = kSlidingPixels,
                    kSpan = (kPixels - 1) * Stride + Taps;
  const Row<T> row = shared;
  const int64_t channels = row.channels, start = first * Stride - row.x.padding;
  for_each_vector<T>(channels, [&](uint64_t c, int64_t count) {
    const T* factor = row.factors + c / kLine * kLine * row.kernel_rows * Taps + c % kLine;
    Vec<T> totals[kPixels];
    TT_UNROLLED for (int p = 0; p < kPixels; ++p) totals[p] = load(row.bias + c);
    for (int64_t i = 0; i < row.kernel_rows; ++i, factor += Taps * kLine) {
      const S* const pixels = static_cast<const S*>(row.inputs[i]) + c;
      TT_UNROLLED for (int x = 0; x < kSpan; ++x) {
        const bool is_inside = x < Taps / 2 ? start + x >= 0 : x < kSpan - Taps / 2 || start + x < row.x.input;
        const Vec<T> value = is_inside ? load_wide(pixels + (start + x) * channels, count) : Vec<T>{};
        TT_UNROLLED for (int j = 0; j < Taps; ++j) {
          const int p = (x - j) / Stride;
          if (x >= j && (x - j) % Stride == 0 && p < kPixels)
            totals[p] = fma(load(factor + j * kLine), value, totals[p]);
        }
      }
    }
    TT_UNROLLED for (int p = 0; p < kPixels; ++p)
        store_narrow(static_cast<S*>(row.output) + (first + p) * channels + c, totals[p], count);
  });
}

// Does the whole row if it has this geometry, and tells whether it had.
template <int Taps, int Stride, class S, class T = Wide<S>>
bool slide_over_row(const Row<T>& row) {
  const auto& x = row.x;
  const int64_t overhang = (x.output - 1) * Stride + Taps - x.padding - x.input;
  if (x.kernel != Taps || x.stride != Stride || x.dilation != 1 || x.output < kSlidingPixels ||
      max(x.padding, overhang) > Taps / 2)
    return false;
  // The last span overlaps the one before it.
  for (int64_t at = 0; at < x.output; at += kSlidingPixels)
    slide_over_span<Taps, Stride, S>(row, min(at, x.output - kSlidingPixels));
  return true;
}

template <class S, class T = Wide<S>>
void convolve_row_of(const Row<T>& row) {
  const auto& x = row.x;
  if constexpr (std::is_same_v<T, float>) {
    if (slide_over_row<3, 1, S>(row) || slide_over_row<3, 2, S>(row) || slide_over_row<5, 1, S>(row) ||
        slide_over_row<7, 1, S>(row))
      return;
  }
  for (int64_t at = 0; at < x.output;) {
    const int64_t start = at * x.stride - x.padding, room = x.input - start - (x.kernel - 1) * x.dilation;
    const auto fits = [&](int64_t pixels) {
      return start >= 0 && at + pixels <= x.output && (pixels - 1) * x.stride < room;
    };
    if (fits(8))
      convolve_span<8, S>(row, at), at += 8;
    else if (fits(4))
      convolve_span<4, S>(row, at), at += 4;
    else
      convolve_span<1, S>(row, at), ++at;
  }
}

template <class T>
void convolve_row(const Row<T>& row) {
  if constexpr (std::is_same_v<T, float>) {
    if (row.dtype == DType::Float16) return convolve_row_of<Half>(row);
    if (row.dtype == DType::BFloat16) return convolve_row_of<BFloat16>(row);
  }
  convolve_row_of<T>(row);
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
DepthwiseKernels<T> DepthwiseKernels<T>::build() {
  return {.correlate = TT_ISA::correlate<T>, .convolve_row = TT_ISA::convolve_row<T>};
}

TT_INSTANTIATE(DepthwiseKernels);

}  // namespace tt
