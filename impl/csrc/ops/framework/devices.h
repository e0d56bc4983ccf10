// The two devices: the CPU, and `meta`, whose tensors have shapes but no data.
#pragma once

#include "core/tensor.h"

namespace tt {

// Raises for a device that is neither.
bool names_meta(PyObject* device);
// Records history, and leaves a tensor that is already there alone.
Tensor to_meta(const Tensor& input);

}  // namespace tt
