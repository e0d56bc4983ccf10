// Copying a box of many short rows between two strided arrays, on the calling thread.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// Three extents or strides, the innermost last.
struct Triple {
  int64_t outer, middle, inner;
};

template <class T>
struct BoxCopyKernels {
  // No extent may be zero. The elements between those of a target row may be written back unchanged, so no other
  // thread may be writing them.
  void (*copy)(T* to, Triple to_strides, const T* from, Triple from_strides, Triple extents);

  template <Isa>
  static BoxCopyKernels build();
};

}  // namespace tt
