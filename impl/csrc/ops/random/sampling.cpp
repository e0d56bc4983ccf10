#include "ops/random/sampling.h"

#include "core/map.h"

namespace tt {

Tensor draw_into(const char* op, const char* node, const Tensor& tensor, DType drawn,
                 const std::function<void(void*, int64_t)>& draw) {
  Recording recording(node, {tensor}, Recording::kInPlace);
  require_no_self_overlap(op, tensor);
  if (!tensor.is_meta() && !sketching() && tensor.numel()) {
    const bool is_direct = tensor.dtype() == drawn && !tensor->traits && is_dense(tensor.sizes(), tensor.strides());
    const Tensor room = is_direct ? tensor : empty_like(tensor, drawn);
    draw(room.data(), room.numel());
    if (!is_direct) copy_elements(tensor, room);
  }
  return recording.finish(tensor, [](Backward& b) { b.give(0, zeros_like(b.grad())); });
}

Tensor blank(const char* op, const Dims& sizes, DType dtype, const Into& into) {
  if (!into.tensor) return empty(sizes, dtype, thread_state().factories_on_meta);
  prepare_out(op, into.tensor, sizes, {}, dtype, false);
  return into.tensor;
}

Tensor blank_like(const Tensor& model, std::optional<DType> dtype, std::optional<MemoryFormat> format) {
  const Tensor like = empty_like(model, dtype, format.value_or(MemoryFormat::Preserve));
  const bool on_meta = thread_state().factories_on_meta;
  return like.is_meta() == on_meta ? like : empty_strided(like.sizes(), like.strides(), like.dtype(), on_meta);
}

}  // namespace tt
