#include "kernels/transpose.h"

#include "kernels/simd/narrow.h"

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

// Two rows share each word of the square, so that a word is two neighbours in the result.
template <bool kWhole>
[[gnu::noinline]] void copy_halves(uint16_t* to, int64_t to_stride, const uint16_t* from, int64_t from_stride,
                                   int64_t rows, int64_t columns) {
  constexpr int L = kLanes<float>;
  if (kWhole) rows = 2 * L, columns = L;
  const auto row = [&](int i) __attribute__((always_inline)) {
    return i < rows ? zero_extended(load_halves(from + i * from_stride, columns)) : Words{};
  };
  Floats square[L];
  TT_UNROLLED for (int i = 0; i < L; ++i) square[i] = bit_cast<Floats>(row(2 * i) | row(2 * i + 1) << 16);
  transpose(square);
  TT_UNROLLED for (int j = 0; j < L; ++j, to += to_stride) {
    if (j >= columns) break;
#if defined(__AVX512F__)
    _mm512_mask_storeu_epi16(to, (uint64_t{1} << rows) - 1, bit_cast<__m512i>(square[j]));
#else
    __builtin_memcpy(to, &square[j], 2 * rows);
#endif
  }
}

template <>
void copy(uint16_t* to, int64_t to_stride, const uint16_t* from, int64_t from_stride, int64_t rows, int64_t columns) {
  constexpr int64_t L = kLanes<float>;
  for (int64_t i = 0; i < rows; i += 2 * L) {
    for (int64_t j = 0; j < columns; j += L) {
      (i + 2 * L <= rows && j + L <= columns ? copy_halves<true>
                                             : copy_halves<false>)(to + j * to_stride + i, to_stride,
                                                                   from + i * from_stride + j, from_stride,
                                                                   min(2 * L, rows - i), min(L, columns - j));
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
template TransposeKernels<uint16_t> TransposeKernels<uint16_t>::build<Isa::TT_ISA>();

}  // namespace tt
