// Moving runs of elements between dtypes and strides.
#pragma once

#include "base/dtype.h"

namespace tt {

// Like memmove.
void move_bytes(void* to, const void* from, int64_t count);

// Strides are in bytes.
void cast_run(void* to, DType to_dtype, int64_t to_stride, const void* from, DType from_dtype, int64_t from_stride,
              int64_t count);

// Conjugates and negates a run of elements in place.
void flip_signs(void* data, DType dtype, int64_t stride, int64_t count, bool conjugate, bool negate);

}  // namespace tt
