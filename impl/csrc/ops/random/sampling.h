// What the ops that draw random numbers share.
#pragma once

#include "ops/framework/basic.h"
#include "ops/random/generator.h"

namespace tt {

// Fills the tensor in the order of its memory: `draw` gets room for all of its elements in the dtype `drawn`, from
// which they are cast. The old values get a zero gradient. A meta tensor draws nothing.
Tensor draw_into(const char* op, const char* node, const Tensor& tensor, DType drawn,
                 const std::function<void(void* data, int64_t n)>& draw);

// The same, with each element from a call of `next`.
template <class Next>
Tensor draw_each(const char* op, const char* node, const Tensor& tensor, Next next) {
  using T = decltype(next());
  return draw_into(op, node, tensor, dtype_of<T>, [&](void* data, int64_t n) {
    for (int64_t i = 0; i < n; ++i) static_cast<T*>(data)[i] = next();
  });
}

// A factory's result before it is filled: `out`, whose layout then orders the draws, or a new tensor on the device that
// the caller asked for.
Tensor blank(const char* op, const Dims& sizes, DType dtype, const Into& into);
Tensor blank_like(const Tensor& model, std::optional<DType> dtype, std::optional<MemoryFormat> format);

}  // namespace tt
