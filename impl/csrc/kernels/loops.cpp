#include "kernels/loops.h"

namespace tt {

Loop tuned_loop(std::string_view name, bool is_double) {
  const auto& kernels = tuned<ElementwiseKernels>();
  for (auto* entry = kernels.begin; entry != kernels.end; ++entry) {
    if (name == entry->name) return is_double ? entry->for_double : entry->for_float;
  }
  return nullptr;
}

}  // namespace tt
