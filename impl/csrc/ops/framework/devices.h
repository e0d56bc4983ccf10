// The two devices: the CPU, and `meta`, whose tensors have shapes but no data.
#pragma once

#include "core/tensor.h"

namespace tt {

// Raises for a device that is neither.
bool names_meta(PyObject* device);
// Both record history, and leave a tensor that is already there alone.
Tensor to_meta(const Tensor& input);
Tensor zeros_for_meta(const Tensor& input);

}  // namespace tt
