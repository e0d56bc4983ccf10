// The loop of torch.complex, whose checks and derivative are in torchtwin/_ops/pointwise/complex_numbers.py.
#include "core/map.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

template <class T>
void interleave(void* const* data, int64_t n) {
  T* __restrict const pairs = static_cast<T*>(data[0]);
  const T *real = static_cast<const T*>(data[1]), *imag = static_cast<const T*>(data[2]);
  for (int64_t i = 0; i < n; ++i) pairs[2 * i] = real[i], pairs[2 * i + 1] = imag[i];
}

Tensor pair(const Tensor& real, const Tensor& imag) {
  require_dtype("complex", real.dtype(), kWideFloats | set_of(DType::Float16));
  // The comparison is only there for its shape and strides, which are those of any pointwise result.
  const Tensor result = empty_like(call("eq", real, imag), complex_dtype(real.dtype()));
  const DType part = compute_dtype(real.dtype());
  if (!result.is_meta())
    map_elements(part == DType::Float64 ? interleave<double> : interleave<float>, result, complex_dtype(part),
                 {real, imag}, part);
  return result;
}

const Family family([] { def("_pair(real, imag)", pair, kFunction).kind("pointwise"); });

}  // namespace
}  // namespace tt
