#include "ops/framework/devices.h"

#include "ops/framework/basic.h"

namespace tt {
namespace {

const Family family([] { def("_to_meta(input)", to_meta, kMethod | kAnyTensor).kind("leading linear"); });

}  // namespace

bool names_meta(PyObject* device) {
  static const Object& ask = *new Object(python_attribute("_core.devices", "names_meta"));
  return call_object(ask, {device}).ptr() == Py_True;
}

Tensor to_meta(const Tensor& input) {
  if (input.is_meta()) return input;
  const Tensor result = empty_strided(input.sizes(), input.strides(), input.dtype(), true);
  return Recording("ToCopyBackward0", {input}).finish(result, [](Backward&) {
    fail<NotImplementedError>("backward: a gradient on the meta device has no values to give a tensor on the CPU");
  });
}

}  // namespace tt
