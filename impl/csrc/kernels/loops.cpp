#include "kernels/loops.h"

#include "kernels/loop_tables.h"

namespace tt {

Loop tuned_loop(std::string_view name, bool is_double) {
  const LoopTable tables[] = {tuned<PointwiseKernels>(),      tuned<ActivationKernels>(), tuned<PiecewiseKernels>(),
                              tuned<TranscendentalKernels>(), tuned<SpecialKernels>(),    tuned<IntegerKernels>(),
                              tuned<PolynomialKernels>()};
  for (const LoopTable& table : tables) {
    for (auto* entry = table.begin; entry != table.end; ++entry) {
      if (name == entry->name) return is_double ? entry->for_double : entry->for_float;
    }
  }
  return nullptr;
}

Loop holding_loop(Loop loop, int input) {
  const LoopTable tables[] = {tuned<PointwiseKernels>(), tuned<PiecewiseKernels>(), tuned<IntegerKernels>()};
  for (const LoopTable& table : tables) {
    for (auto* entry = table.begin; entry != table.end; ++entry) {
      if (loop == entry->for_float || loop == entry->for_double)
        return entry->holding[loop == entry->for_double][input];
    }
  }
  return nullptr;
}

const NarrowLoops* narrow_loops(Loop for_float, bool is_bfloat16) {
  const LoopTable& table = tuned<PointwiseKernels>();
  for (auto* entry = table.begin; entry != table.end; ++entry) {
    if (for_float == entry->for_float) return entry->narrow[0].plain ? &entry->narrow[is_bfloat16] : nullptr;
  }
  return nullptr;
}

}  // namespace tt
