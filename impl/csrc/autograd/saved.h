// Checking what a node has saved. Saving and unpacking are declared beside the node.
#pragma once

#include "autograd/node.h"

namespace tt {

// Raises if any of the node's saved tensors has been freed, written or detached, whether its rule reads it or not.
void require_saved_intact(const Node& node);

}  // namespace tt
