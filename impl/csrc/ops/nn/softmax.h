// Softmax, for the native ops that are written in it.
#pragma once

#include "core/tensor.h"

namespace tt {

Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

}  // namespace tt
