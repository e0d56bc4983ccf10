// For the rules of fused layers, which treat each slice along a first dimension apart.
#pragma once

#include "core/interception.h"

namespace tt {

// Gives rule(grad, 1). If vmap has batched the gradient, the rule gets all samples joined along the first dimension,
// and their number, and its result is cut into a batch again. `shares`: the rule uses a tensor that requires grad.
template <class Rule>
Tensor on_joined_samples(const Tensor& grad, const Rule& rule, bool shares = false) {
  if (!(grad->traits & kHollow)) [[likely]]
    return rule(grad, 1);
  const Tensor joined = from_python<Tensor>(
      call_object(python_attribute("_transforms.reverse", "joined"), {grad.ptr(), to_python(shares).ptr()}).ptr());
  const Tensor result = rule(joined, joined.size(0) / grad.size(0));
  return from_python<Tensor>(
      call_object(python_attribute("_transforms.reverse", "parted"), {result.ptr(), grad.ptr()}).ptr());
}

}  // namespace tt
