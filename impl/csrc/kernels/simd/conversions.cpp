#include "kernels/conversions.h"

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {
namespace {

template <class S>
void widen(float* to, const uint16_t* from, int64_t n) {
  for_each_vector<float>(n, [=](int64_t i, int64_t count) {
    store(to + i, load_wide(reinterpret_cast<const S*>(from) + i, count), count);
  });
}

template <class S>
void shorten(uint16_t* to, const float* from, int64_t n) {
  for_each_vector<float>(
      n, [=](int64_t i, int64_t count) { store_narrow(reinterpret_cast<S*>(to) + i, load(from + i, count), count); });
}

void fill(char* to, uint64_t pattern, int64_t bytes) {
  const Vec<uint64_t> stroke = Vec<uint64_t>{} + pattern;
  const int64_t last = bytes - sizeof stroke;
  for (int64_t at = 0; at < last; at += sizeof stroke) __builtin_memcpy(to + at, &stroke, sizeof stroke);
  __builtin_memcpy(to + last, &stroke, sizeof stroke);
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::ConversionKernels tt::ConversionKernels::build<tt::TT_ISA::kIsa>() {
  using namespace TT_ISA;
  return {.float16_to_float = widen<Half>,
          .float_to_float16 = shorten<Half>,
          .bfloat16_to_float = widen<BFloat16>,
          .float_to_bfloat16 = shorten<BFloat16>,
          .fill = TT_ISA::fill};
}
