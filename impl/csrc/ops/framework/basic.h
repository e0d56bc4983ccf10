// The ops that other native ops and their derivatives are written in, beyond those of autograd/required_ops.h. All
// record history. Any other op is reached by name, through call().
#pragma once

#include "autograd/recording.h"
#include "autograd/required_ops.h"
#include "ops/framework/registry.h"

namespace tt {

// Whether a rule must work in ordinary ops, and not in a fused kernel: to be differentiated again, or for a batch.
inline bool needs_formula(const Tensor& grad) { return grad_enabled() || is_handled(grad); }

// tensor/creation.cpp
Tensor zeros_like(const Tensor& model);

// tensor/copy.cpp. Those that may have nothing to do then return their input.
Tensor fill_(const Tensor& input, const Scalar& value);
Tensor contiguous(const Tensor& input, MemoryFormat format = MemoryFormat::Contiguous);

// shape/views.cpp
Tensor alias(const Tensor& input);
Tensor view(const Tensor& input, const Dims& sizes);
Tensor reshape(const Tensor& input, const Dims& sizes);
Tensor expand(const Tensor& input, const Dims& sizes);
Tensor permute(const Tensor& input, const Dims& dims);
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);
Tensor unsqueeze(const Tensor& input, int64_t dim);
Tensor squeeze(const Tensor& input, int64_t dim);
Tensor select(const Tensor& input, int64_t dim, int64_t index);
Tensor slice(const Tensor& input, int64_t dim, int64_t start, int64_t stop, int64_t step = 1);
Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);

// shape/complex_views.cpp
Tensor imag(const Tensor& input);

// pointwise/arithmetic.cpp
Tensor operator-(const Tensor& a, const Operand& b);
Tensor operator*(const Tensor& a, const Operand& b);
Tensor operator+(const Scalar& a, const Tensor& b);
Tensor operator-(const Scalar& a, const Tensor& b);
Tensor operator*(const Scalar& a, const Tensor& b);
Tensor operator/(const Scalar& a, const Tensor& b);
Tensor operator-(const Tensor& a);
Tensor mul_(const Tensor& input, const Operand& other);

// pointwise/comparison.cpp
Tensor eq(const Tensor& a, const Operand& b);
Tensor ne(const Tensor& a, const Operand& b);
Tensor lt(const Tensor& a, const Operand& b);
Tensor le(const Tensor& a, const Operand& b);
Tensor gt(const Tensor& a, const Operand& b);
Tensor ge(const Tensor& a, const Operand& b);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

// reduce/sum.cpp. No dims means all of them.
Tensor sum(const Tensor& input, const Dims& dims = {}, bool keepdim = false, std::optional<DType> dtype = {});

// index/indexing.cpp. An undefined index takes its dimension whole.
Tensor index(const Tensor& input, const TensorList& indices);
Tensor index_put_(const Tensor& input, const TensorList& indices, const Tensor& values, bool accumulate = false);

}  // namespace tt
