// The tile of kernels/tiles.h for operands whose floats each hold a pair of bfloat16 (kernels/packing.h).
#pragma once

#include "kernels/tiles.h"

namespace tt {

struct PairTileKernels {
  static constexpr Extension kExtension = Extension::bf16;

  // For products with tables of offsets only. Null unless the CPU multiplies pairs.
  void (*multiply)(const TileProduct<float>& product);

  template <Isa>
  static PairTileKernels build();
};

}  // namespace tt
