#pragma once

#include "ops/elementwise.h"

namespace tt {

// The loops that clamp an operand between two others, for an op that brings slopes of its own.
Elementwise clamping(const char* signature);

}  // namespace tt
