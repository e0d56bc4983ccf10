// The range and precision of the floating dtypes that kernels are built for.
#pragma once

#include <cfloat>

#include "base/dtype.h"

namespace tt {

constexpr double largest(DType dtype) {
  return dtype == DType::Float16    ? 65504
         : dtype == DType::BFloat16 ? 0x1.fep127
         : dtype == DType::Float32  ? FLT_MAX
                                    : DBL_MAX;
}

// Of the significand, with the hidden one.
constexpr int significant_bits(DType dtype) {
  return dtype == DType::Float16 ? 11 : dtype == DType::BFloat16 ? 8 : dtype == DType::Float32 ? 24 : 53;
}

inline double rounded_to(DType dtype, double value) {
  const float single = value;
  return dtype == DType::Float16    ? float{Half(single)}
         : dtype == DType::BFloat16 ? float{BFloat16(single)}
         : dtype == DType::Float32  ? single
                                    : value;
}

}  // namespace tt
