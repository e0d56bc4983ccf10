// The kernels behind the ops that read or write along one dimension at given indices. Nothing here is recorded.
#pragma once

#include "core/strided_loop.h"
#include "core/tensor.h"

namespace tt {

enum class Combine { Replace, Add, Multiply, Largest, Smallest };

// Raises if the input is the destination, or shares a part of its memory.
void require_apart(std::string_view op, const Tensor& destination, const Tensor& input);
// For the ops that may write an expanded tensor.
void warn_if_expanded(std::string_view op, const Tensor& destination);
// Raises unless each index is in [0, size).
void require_in_range(ErrorType type, std::string_view op, const Tensor& index, int64_t size);

// In both, `index` is of int64 and broadcasts to the shape of `values`, which has the rank of `tensor`
// and is no larger in any dimension but `dim`.
// values[i, j] = tensor[index[i, j], j] for a `dim` of 0. Tells whether the indices were in range.
bool gather_elements(const Tensor& values, const Tensor& tensor, int64_t dim, const Tensor& index);
// tensor[index[i, j], j] = combine(tensor[index[i, j], j], values[i, j]), in the order of i. Check the range first.
void scatter_elements(const Tensor& tensor, int64_t dim, const Tensor& index, const Tensor& values, Combine combine);

// The walk is over values, a tensor and int64 offsets: each value is read that many bytes further into the tensor.
void gather_at_offsets(const StridedLoop& walk, DType dtype);

}  // namespace tt
