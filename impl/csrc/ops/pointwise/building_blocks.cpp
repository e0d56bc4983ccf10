#include "ops/pointwise/building_blocks.h"

namespace tt {

Pointwise tuned_pointwise(const char* signature, int arity, Promotion promotion) {
  Pointwise op(signature, kFloats, promotion, arity);
  for (DType dtype : {DType::Float32, DType::Float64}) op.kernels[static_cast<int>(dtype)].writes = dtype;
  return op;
}

void require_out_dtype(std::string_view op, const Into& into, DType dtype) {
  if (into.tensor)
    require(into.tensor.dtype() == dtype, op, ": a result of ", dtype, " cannot be written into a tensor of ",
            into.tensor.dtype());
}

Tensor deliver(std::string_view op, const Tensor& result, const Into& into) {
  const Tensor& to = into.tensor;
  if (!to) return result;
  if (into.inplace) {
    require(result.sizes() == to.sizes() && can_cast(result.dtype(), to.dtype()), op, ": a result of shape ",
            result.sizes(), " and ", result.dtype(), " does not fit a tensor of shape ", to.sizes(), " and ",
            to.dtype());
  } else {
    require(!needs_grad({result}), op, ": out= cannot be differentiated, but an argument requires grad");
    prepare_out(op, to, result.sizes(), result.strides(), result.dtype(), true);
  }
  return copy_(to, result);
}

Into into_input_if(const Object& inplace, const Tensor& input) {
  const int holds = PyObject_IsTrue(inplace.ptr());
  check_status(holds);
  return holds ? Into{input, true} : Into{};
}

void refuse_complex(std::string_view op, DType dtype) {
  require(!is_complex(dtype), op, ": not defined for complex numbers, got ", dtype);
}

Tensor flat(const Point& p) { return zeros_like(p.grad); }

Tensor unchanged(const Point& p) { return p.grad; }

Tensor apply_backward(const Pointwise& backward, const Point& p, int first) {
  SmallVector<Operand, kMaxArity + 1> operands{p.grad};
  if (p.result) operands.push_back(p.result);
  for (int i = first; i < kMaxArity; ++i)
    if (p.x[i]) operands.push_back(p.x[i]);
  return backward(operands);
}

Tensor apply(std::string_view op, const Tensor& x) { return call(op, x); }

Tensor apply(std::string_view op, const Tensor& a, const Tensor& b) { return call(op, a, b); }

}  // namespace tt
