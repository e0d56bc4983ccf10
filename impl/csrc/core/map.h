// Running contiguous loops over tensors of any layout and dtype. Nothing here records history or counts a write.
#pragma once

#include "core/strided_loop.h"
#include "core/tensor.h"
#include "kernels/loops.h"

namespace tt {

// Below this many elements, cheap work is not worth a second thread.
inline constexpr int64_t kGrain = 32768;

// The tensor as an operand of a loop over `sizes`, to which it must broadcast.
StridedLoop::Operand loop_operand(const Tensor& tensor, const Dims& sizes);

// `loop` reads `reads` and writes `writes`; operands that are not contiguous in those dtypes pass through small
// buffers. The inputs broadcast to the shape of `out`.
void map_elements(Loop loop, const Tensor& out, DType writes, Tensors inputs, DType reads, int64_t grain = kGrain);

// Broadcasts and casts.
void copy_elements(const Tensor& to, const Tensor& from);
void fill_elements(const Tensor& to, const Scalar& value);

// A destination may not hold an element twice, nor be a shifted or reordered image of an input.
void require_no_self_overlap(std::string_view op, const Tensor& destination);
void require_no_partial_overlap(std::string_view op, const Tensor& destination, const Tensor& input);

}  // namespace tt
