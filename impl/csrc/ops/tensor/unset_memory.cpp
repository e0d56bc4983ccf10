#include "ops/tensor/unset_memory.h"

#include "core/map.h"
#include "ops/framework/plain_functions.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

bool marks_unset_memory = false;

Scalar mark_for(DType dtype) {
  if (is_inexact(dtype)) return NAN;
  // All ones, cut to the width, are an unsigned dtype's largest number.
  if (is_in(dtype, kWideUnsigned | set_of(DType::Bool, DType::UInt8))) return -1;
  return INT64_MAX >> (64 - 8 * itemsize(dtype));
}

const Family family([] {
  static PyMethodDef functions[] = {function("_mark_unset_memory", [](bool marks) { marks_unset_memory = marks; }), {}};
  add_functions(functions);
});

}  // namespace

Tensor left_unset(Tensor tensor) {
  if (marks_unset_memory && !tensor.is_meta()) fill_elements(tensor, mark_for(tensor.dtype()));
  return tensor;
}

void leave_unset_after(const Tensor& tensor, int64_t bytes) {
  const int64_t first = (bytes + tensor.itemsize() - 1) / tensor.itemsize();
  const int64_t count = tensor->storage->nbytes / tensor.itemsize() - first;
  if (marks_unset_memory && count > 0) left_unset(new_tensor(tensor->storage, {{count}, {1}, first}, tensor.dtype()));
}

}  // namespace tt
