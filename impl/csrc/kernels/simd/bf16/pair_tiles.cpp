#include "kernels/pair_tiles.h"

#if defined(__AVX512BF16__)
#include "kernels/simd/narrow.h"
#include "kernels/simd/tile_product.h"

namespace tt::TT_ISA {
namespace {

struct AddPairProducts {
  TT_INLINE Floats operator()(float a, Floats b, Floats sums) const {
    return add_pair_products(_mm512_set1_ps(a), b, sums);
  }
};

void multiply(const TileProduct<float>& product) { multiply_rows<float, true, AddPairProducts>(product, TileShapes{}); }

}  // namespace
}  // namespace tt::TT_ISA
#endif

template <>
tt::PairTileKernels tt::PairTileKernels::build<tt::Isa::TT_ISA>() {
#if defined(__AVX512BF16__)
  return {.multiply = TT_ISA::multiply};
#else
  return {};
#endif
}
