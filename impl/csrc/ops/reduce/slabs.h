// Reducing a tensor that its kernel cannot read as it lies: one of a narrower dtype, or with gaps or repeats.
// It is taken a slab at a time, so that the copy for the kernel stays small.
#pragma once

#include <functional>

#include "ops/framework/lanes.h"

namespace tt {

// The results of one slab, with a dimension of 1 for each that was reduced, and how many elements each has covered.
struct Partial {
  TensorList results;
  int64_t length;
};
using ReduceSlab = std::function<TensorList(const Tensor& slab, const Reduction& reduction)>;
using MergeSlabs = std::function<TensorList(const Partial& earlier, const Partial& later)>;

// Whether a contiguous copy in `dtype` would be needed, and be large.
bool needs_slabs(const Tensor& input, DType dtype);
// The cuts follow from the geometry alone. Results have the shape `reduction.sizes`, and no history.
TensorList reduce_in_slabs(const Tensor& input, const Reduction& reduction, const ReduceSlab& reduce,
                           const MergeSlabs& merge);

// For a single result, whose parts the pointwise op `merge` joins. `reduce` reads `dtype`, and gets all if it can.
template <class Reduce>
Tensor reduce_merging(const Tensor& input, const Reduction& reduction, DType dtype, const char* merge, Reduce reduce) {
  if (!needs_slabs(input, dtype)) return reduce(input, reduction);
  return reduce_in_slabs(
      input, reduction, [&](const Tensor& slab, const Reduction& part) { return TensorList{reduce(slab, part)}; },
      [merge](const Partial& a, const Partial& b) { return TensorList{call(merge, a.results[0], b.results[0])}; })[0];
}

// The dimensions that are reduced.
Dims reduced_dims(const Dims& flags);

}  // namespace tt
