// What the normalisation layers share.
#pragma once

#include "ops/framework/basic.h"

namespace tt {

// Parameters and statistics have the input's dtype, or are all float32 beside a 16-bit input. Returns which it is.
inline DType parameter_dtype(std::string_view op, const Tensor& input, Tensors parameters) {
  require_dtype(op, input.dtype(), kFloats);
  std::optional<DType> common;
  for (const Tensor& parameter : parameters) {
    if (!parameter) continue;
    if (!common) common = parameter.dtype() == compute_dtype(input.dtype()) ? parameter.dtype() : input.dtype();
    require(parameter.dtype() == common, op, ": with a ", input.dtype(), " input, the parameters must all be ", *common,
            ", but one is ", parameter.dtype());
  }
  return common.value_or(input.dtype());
}

inline Tensor dense_if_given(const Tensor& tensor, DType dtype) { return tensor ? dense(tensor, dtype) : Tensor(); }

template <class T>
T* data_if_given(const Tensor& tensor) {
  return tensor ? tensor.data<T>() : nullptr;
}

// The normalisation of `x` over `dims` in ordinary ops, for a gradient that is to be differentiated again.
class Standardized {
 public:
  Standardized(const Tensor& x, const Dims& dims, double eps, bool centred = true) : dims_(dims), centred_(centred) {
    for (int64_t d : dims) count_ *= x.size(d);
    // The second subtraction takes out the rounding error of the first mean.
    const Tensor rough = centred ? x - mean(x) : x, deviation = centred ? rough - mean(rough) : x;
    rstd_ = call("rsqrt", mean(deviation * deviation) + eps);
    value = deviation * rstd_;
  }

  // The gradient of x, given that of `value`.
  Tensor pull_back(const Tensor& grad) const {
    return ((centred_ ? grad - mean(grad) : grad) - value * mean(grad * value)) * rstd_;
  }

  Tensor value;

 private:
  Tensor mean(const Tensor& x) const { return sum(x, dims_, true) / count_; }

  Dims dims_;
  bool centred_;
  int64_t count_ = 1;
  Tensor rstd_;
};

}  // namespace tt
