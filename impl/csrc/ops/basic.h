// The ops that other native ops and their derivatives are written in. All record history. Any other op is reached by
// name, through call().
#pragma once

#include "autograd/recording.h"
#include "ops/registry.h"

namespace tt {

// creation.cpp
Tensor zeros(const Dims& sizes, DType dtype, bool is_meta = false);
Tensor full(const Dims& sizes, const Scalar& value, DType dtype, bool is_meta = false);
Tensor zeros_like(const Tensor& model);

// copy.cpp. Those that may have nothing to do then return their input.
Tensor copy_(const Tensor& input, const Operand& source);
Tensor fill_(const Tensor& input, const Scalar& value);
Tensor zero_(const Tensor& input);
Tensor clone(const Tensor& input, MemoryFormat format = MemoryFormat::Preserve);
Tensor contiguous(const Tensor& input, MemoryFormat format = MemoryFormat::Contiguous);
Tensor to(const Tensor& input, DType dtype);
// With any pending conjugation or negation carried out.
Tensor resolved(const Tensor& input);
// Contiguous and resolved, and of the dtype if one is given: ready for a kernel.
Tensor dense(const Tensor& input, std::optional<DType> dtype = {});
// Gives the tensor this geometry, growing its storage if need be. Not recorded.
void resize(const Tensor& input, const Dims& sizes, const Dims& strides);

// views.cpp
Tensor alias(const Tensor& input);
Tensor as_strided(const Tensor& input, const Dims& sizes, const Dims& strides, std::optional<int64_t> offset = {});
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

// complex_views.cpp
Tensor conj(const Tensor& input);
Tensor neg_view(const Tensor& input);
Tensor view_as_real(const Tensor& input);
Tensor view_as_complex(const Tensor& input);
Tensor real(const Tensor& input);
Tensor imag(const Tensor& input);

// arithmetic.cpp
Tensor operator+(const Tensor& a, const Operand& b);
Tensor operator-(const Tensor& a, const Operand& b);
Tensor operator*(const Tensor& a, const Operand& b);
Tensor operator/(const Tensor& a, const Operand& b);
Tensor operator+(const Scalar& a, const Tensor& b);
Tensor operator-(const Scalar& a, const Tensor& b);
Tensor operator*(const Scalar& a, const Tensor& b);
Tensor operator/(const Scalar& a, const Tensor& b);
Tensor operator-(const Tensor& a);
Tensor add_(const Tensor& input, const Operand& other);
Tensor mul_(const Tensor& input, const Operand& other);

// comparison.cpp
Tensor eq(const Tensor& a, const Operand& b);
Tensor ne(const Tensor& a, const Operand& b);
Tensor lt(const Tensor& a, const Operand& b);
Tensor le(const Tensor& a, const Operand& b);
Tensor gt(const Tensor& a, const Operand& b);
Tensor ge(const Tensor& a, const Operand& b);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

// sum.cpp. No dims means all of them.
Tensor sum(const Tensor& input, const Dims& dims = {}, bool keepdim = false, std::optional<DType> dtype = {});
// Undoes a broadcast from `sizes`.
Tensor sum_to(const Tensor& input, const Dims& sizes);

// index.cpp. An undefined index takes its dimension whole.
Tensor index(const Tensor& input, const TensorList& indices);
Tensor index_put_(const Tensor& input, const TensorList& indices, const Tensor& values, bool accumulate = false);

}  // namespace tt
