// Sums and extremes of chosen rows of a matrix, for `embedding_bag` and for sparse products. Nothing here is recorded.
#pragma once

#include "core/tensor.h"
#include "kernels/bags.h"

namespace tt {

// Bag b holds the entries from bounds[b] up to bounds[b + 1], and entry i is scales[i] times row indices[i].
struct BagTensors {
  // Checks all but the indices' values, which the kernels check as they go. `scales` may be undefined.
  BagTensors(const char* op, const Tensor& table, const Tensor& indices, const Tensor& bounds, const Tensor& scales);

  Tensor sums() const;
  // The extremes, and if they are wanted the numbers of the entries that won, with −1 for an empty bag.
  TensorList extremes(Extreme extreme, bool with_winners) const;

  const char* op;
  Tensor table, indices, bounds, scales;
};

// As a contiguous vector of int64.
Tensor index_vector(const char* op, const Tensor& indices);
// Raises unless each of those names one of `rows` rows.
void require_rows(const char* op, const Tensor& indices, int64_t rows);

}  // namespace tt
