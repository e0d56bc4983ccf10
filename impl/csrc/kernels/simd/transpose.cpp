#include "kernels/transpose.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

template <class T>
TT_INLINE void copy_square(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
                           int64_t columns) {
  Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i, from += from_stride) square[i] = i < rows ? load(from, columns) : Vec<T>{};
  transpose(square);
#pragma GCC unroll 16
  for (int j = 0; j < kLanes<T>; ++j, to += to_stride) {
    if (j < columns) store(to, square[j], rows);
  }
}

template <class T>
[[gnu::noinline]] void copy_edge(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
                                 int64_t columns) {
  copy_square(to, to_stride, from, from_stride, rows, columns);
}

template <class T>
void copy(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows, int64_t columns) {
  // Without AVX-512, so few rows are sooner moved one element at a time.
  if (kIsa != Isa::avx512 && rows <= kLanes<T> / 2) {
    for (int64_t i = 0; i < rows; ++i) {
      TT_UNROLLED for (int64_t j = 0; j < columns; ++j) to[j * to_stride + i] = from[i * from_stride + j];
    }
    return;
  }
  // A band is a cache line tall, so that every line that is written is written whole.
  constexpr int64_t L = kLanes<T>, kBand = 64 / sizeof(T), kStrip = 512;
  for (int64_t strip = 0; strip < columns; strip += kStrip) {
    for (int64_t band = 0; band < rows; band += kBand) {
      for (int64_t j = strip; j < min(strip + kStrip, columns); j += L) {
        for (int64_t i = band; i < min(band + kBand, rows); i += L) {
          T* target = to + j * to_stride + i;
          const T* source = from + i * from_stride + j;
          if (i + L <= rows && j + L <= columns) {
            // The hardware does not foresee the jump to the next band.
            for (int r = 0; j % kBand == 0 && r < L; ++r) __builtin_prefetch(source + (kBand + r) * from_stride, 0, 2);
            copy_square(target, to_stride, source, from_stride, L, L);
          } else {
            copy_edge(target, to_stride, source, from_stride, min(L, rows - i), min(L, columns - j));
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
TransposeKernels<T> TransposeKernels<T>::build() {
  return {.copy = TT_ISA::copy<T>};
}

TT_INSTANTIATE(TransposeKernels);

}  // namespace tt
