#include "kernels/simd/narrow.h"
#include "kernels/simd/running_softmax.h"

#if defined(__AVX512BF16__)
namespace tt::TT_ISA {
namespace {

void advance(float* pairs, const float* scores, int64_t keys, int64_t queries, float* peaks, float* sums, float* output,
             int64_t size) {
  const auto interleaving =
      bit_cast<__m512i>(bit_cast<Words>(lane_numbers<Floats>()) * 0x10001 + (kLanes<float> << 16));
  advance_softmax<true>(scores, keys, queries, peaks, sums, output, size,
                        [=](int64_t key, int64_t j, Floats powers, Floats next) {
                          const auto rounded = bit_cast<__m512i>(_mm512_cvtne2ps_pbh(next, powers));
                          store(pairs + key / 2 * kAttentionColumns + j,
                                bit_cast<Floats>(_mm512_maskz_permutexvar_epi16(~0u, interleaving, rounded)));
                        });
}

bool is_moderate(const BFloat16* data, int64_t stride, int64_t rows, int64_t length) {
  using Sizes = Vec<uint16_t>;
  constexpr uint16_t kLeast = (127 - 60) << 7, kMost = (127 + 60) << 7;
  // Taking 1 away turns a zero into the largest of all.
  Sizes least = Sizes{} - 1, most = {};
  for (int64_t i = 0; i < rows; ++i) {
    for_each_vector<uint16_t>(length, [&](int64_t j, int64_t count) {
      const Sizes sizes = bit_cast<Sizes>(load_pairs(data + i * stride + j, count)) & 0x7fff;
      least = min<Sizes>(least, sizes - 1), most = max(most, sizes);
    });
  }
  return !any((least < kLeast) | (most > kMost));
}

}  // namespace
}  // namespace tt::TT_ISA
#endif

template <>
tt::PairAttentionKernels tt::PairAttentionKernels::build<tt::TT_ISA::kIsa>() {
#if defined(__AVX512BF16__)
  return {.advance = TT_ISA::advance, .is_moderate = TT_ISA::is_moderate};
#else
  return {};
#endif
}
