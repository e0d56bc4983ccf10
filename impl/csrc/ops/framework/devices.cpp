#include "ops/framework/devices.h"

#include <cstring>

#include "ops/framework/basic.h"

namespace tt {
namespace {

Tensor moved(const Tensor& input, bool is_meta) {
  if (input.is_meta() == is_meta) return input;
  const Tensor result = empty_strided(input.sizes(), input.strides(), input.dtype(), is_meta);
  if (!is_meta) std::memset(result->storage->data, 0, result->storage->nbytes);
  return Recording("ToCopyBackward0", {input}).finish(result, [is_meta](Backward& b) {
    b.give(0, moved(b.grad(), !is_meta));
  });
}

const Family family([] { def("_to_meta(input)", to_meta, kMethod | kAnyTensor); });

}  // namespace

bool names_meta(PyObject* device) {
  static const Object& ask = *new Object(python_attribute("_core.devices", "names_meta"));
  return call_object(ask, {device}).ptr() == Py_True;
}

Tensor to_meta(const Tensor& input) { return moved(input, true); }
Tensor zeros_for_meta(const Tensor& input) { return moved(input, false); }

}  // namespace tt
