// A blocked transposing copy, on the calling thread.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// Bits are moved unchanged, so float serves every 4-byte type and double every 8-byte one. uint16_t is built too.
template <class T>
struct TransposeKernels {
  // to[j × to_stride + i] = from[i × from_stride + j] for i < rows and j < columns. The two must not overlap.
  void (*copy)(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows, int64_t columns);

  template <Isa>
  static TransposeKernels build();
};

}  // namespace tt
