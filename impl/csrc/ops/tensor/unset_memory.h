// With `use_deterministic_algorithms`, memory that an op leaves unset holds NaN or the dtype's largest integer.
#pragma once

#include "core/tensor.h"

namespace tt {

// Marks the tensor's elements, if that is asked for.
Tensor left_unset(Tensor tensor);
// Likewise for what follows the first bytes of the tensor's storage.
void leave_unset_after(const Tensor& tensor, int64_t bytes);

}  // namespace tt
