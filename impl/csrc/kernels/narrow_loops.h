// Twins of the commonest float loops that read and write float16 or bfloat16, and widen them in registers.
#pragma once

#include "kernels/loops.h"

namespace tt {

struct NarrowLoops {
  Loop plain;
  // With input 0 or 1 held for all n, as a single float. Null if there is none.
  Loop holding[2];
};

// Null if the loop has no twins.
const NarrowLoops* narrow_loops(Loop for_float, bool is_bfloat16);

}  // namespace tt
