// Sparse linear maps along dimensions, as a differentiable op.
#pragma once

#include "kernels/taps.h"
#include "ops/framework/basic.h"

namespace tt {

// Applies the maps to the last dimensions, one each, starting with the very last. Channels-last stays so.
Tensor resample(const char* node, const Tensor& input, std::vector<Taps> maps);

}  // namespace tt
