// The matrix products that other native ops are written in. Both record history.
#pragma once

#include "core/convert.h"

namespace tt {

Tensor matmul(const Tensor& input, const Tensor& other);
Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {});

}  // namespace tt
