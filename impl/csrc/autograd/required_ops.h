// The ops that the engine and the views are written in. They are declared here and defined in ops/, so that autograd
// depends on these signatures alone. All record history, but for resize(). Those that have nothing to do may return
// their input.
#pragma once

#include "autograd/recording.h"
#include "core/interception.h"

namespace tt {

Tensor zeros(const Dims& sizes, DType dtype, bool is_meta = false);
// On the device of `model`, and with its batch or its subclass.
Tensor new_zeros(const Tensor& model, const Dims& sizes);
Tensor full(const Dims& sizes, const Scalar& value, DType dtype, bool is_meta = false);
Tensor copy_(const Tensor& input, const Operand& source);
Tensor zero_(const Tensor& input);
Tensor clone(const Tensor& input, MemoryFormat format = MemoryFormat::Preserve);
Tensor to(const Tensor& input, DType dtype);
// With any pending conjugation or negation carried out.
Tensor resolved(const Tensor& input);
// Contiguous and resolved, and of the dtype if one is given: ready for a kernel.
Tensor dense(const Tensor& input, std::optional<DType> dtype = {});
// Gives the tensor this geometry, growing its storage if need be. Not recorded.
void resize(const Tensor& input, const Dims& sizes, const Dims& strides);
Tensor as_strided(const Tensor& input, const Dims& sizes, const Dims& strides, std::optional<int64_t> offset = {});
Tensor conj(const Tensor& input);
Tensor neg_view(const Tensor& input);
Tensor view_as_real(const Tensor& input);
Tensor view_as_complex(const Tensor& input);
Tensor real(const Tensor& input);
Tensor operator+(const Tensor& a, const Operand& b);
Tensor operator/(const Tensor& a, const Operand& b);
Tensor add_(const Tensor& input, const Operand& other);
// Undoes a broadcast from `sizes`.
Tensor sum_to(const Tensor& input, const Dims& sizes);

}  // namespace tt
