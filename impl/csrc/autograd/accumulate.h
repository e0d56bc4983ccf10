// Adding gradients up: between nodes, and into a tensor's `.grad`.
#pragma once

#include "autograd/node.h"

namespace tt {

// The node that ends a leaf's edges. The graph owns it; the leaf only remembers it.
Ref<Node> accumulator_of(const Tensor& leaf);

// Either may be undefined. Reuses the memory of one that nothing else can see.
void add_gradient(Tensor& total, Tensor addend);

void accumulate_into_leaf(const Tensor& leaf, Tensor gradient);

}  // namespace tt
