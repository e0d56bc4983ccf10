#pragma once

#include "ops/framework/pointwise.h"

namespace tt {

// The loops that clamp an operand between two others, for an op that brings slopes of its own.
Pointwise clamping(const char* signature);

}  // namespace tt
