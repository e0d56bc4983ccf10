// Runs of float16 and bfloat16, given as their bits, to and from float. Narrowing rounds to the nearest even.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// Use as tuned<ConversionKernels>().float16_to_float(to, from, n).
struct ConversionKernels {
  void (*float16_to_float)(float* to, const uint16_t* from, int64_t n);
  void (*float_to_float16)(uint16_t* to, const float* from, int64_t n);
  void (*bfloat16_to_float)(float* to, const uint16_t* from, int64_t n);
  void (*float_to_bfloat16)(uint16_t* to, const float* from, int64_t n);

  template <Isa>
  static ConversionKernels build();
};

}  // namespace tt
