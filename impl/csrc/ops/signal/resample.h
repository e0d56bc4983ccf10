// Sparse linear maps along dimensions, as a differentiable op.
#pragma once

#include "kernels/taps.h"
#include "ops/framework/basic.h"

namespace tt {

// Applies the maps to the last dimensions, one each, starting with the very last. Channels-last stays so.
Tensor resample(const char* node, const Tensor& input, std::vector<Taps> maps);
// The same for a meta tensor, which needs no maps: they would take memory in proportion to its sides.
Tensor resample_meta(const char* node, const Tensor& input, const Dims& sizes, MemoryFormat format);

}  // namespace tt
