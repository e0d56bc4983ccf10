// The vector loops of casts and copies. float16 and bfloat16 are given as their bits, and narrowing to them rounds to
// the nearest even.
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
  // Repeats the bytes of `pattern` over 64 bytes or more. Their number is a multiple of the pattern's period.
  void (*fill)(char* to, uint64_t pattern, int64_t bytes);

  template <Isa>
  static ConversionKernels build();
};

}  // namespace tt
