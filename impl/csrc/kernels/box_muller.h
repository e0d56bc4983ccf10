// Normal samples from uniform ones.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

template <class T>
struct BoxMullerKernels {
  // Transforms n uniforms from [0, 1) in place; n is a multiple of 16. In each block of 16, the first eight give radii
  // and become the cosine terms, and the last eight give angles and become the sine terms.
  void (*transform)(T* data, int64_t n, T mean, T deviation);

  template <Isa>
  static BoxMullerKernels build();
};

}  // namespace tt
