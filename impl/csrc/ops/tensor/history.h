// Ops that change how a tensor stands to the graph.
#pragma once

#include "core/tensor.h"

namespace tt {

Tensor requires_grad_(const Tensor& input, bool requires_grad);

}  // namespace tt
