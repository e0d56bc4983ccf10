// Arguments that convolution and pooling take once per spatial dimension.
#pragma once

#include "core/geometry.h"

namespace tt {

// One value stands for all dimensions. The upper bound keeps the arithmetic on positions from overflowing.
inline Dims per_dimension(std::string_view op, const char* name, const Dims& values, int64_t rank, int64_t least) {
  require(values.size() == 1 || values.size() == rank, op, ": ", name, " needs one value or ", rank, ", got ", values);
  for (int64_t value : values) {
    require(value >= least && value <= INT32_MAX, op, ": ", name, " must be from ", least, " to ", INT32_MAX, ", got ",
            values);
  }
  return values.size() == rank ? values : Dims(rank, values[0]);
}

}  // namespace tt
