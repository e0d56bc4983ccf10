#include "kernels/twister.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

constexpr int kLag = 397, kRest = kTwisterWords - kLag;

uint32_t mix(uint32_t word, uint32_t next, uint32_t far) {
  const uint32_t joined = (word & 0x80000000) | (next & 0x7fffffff);
  return far ^ (joined >> 1) ^ (-(joined & 1) & 0x9908b0df);
}

// The loops end on whole vectors; the first goes past kRest, reading the new words from a copy behind the old ones.
void twist(uint32_t* state) {
  constexpr int kHead = 16, kFirst = (kRest + kHead - 1) / kHead * kHead;
  alignas(64) uint32_t old[kTwisterWords + kHead];
  __builtin_memcpy(old, state, kTwisterWords * sizeof *state);
  for (int i = 0; i < kHead; ++i) old[kTwisterWords + i] = mix(state[i], state[i + 1], state[i + kLag]);
  for (int i = 0; i < kFirst; ++i) state[i] = mix(old[i], old[i + 1], old[i + kLag]);
  for (int i = kFirst; i < kTwisterWords; ++i) state[i] = mix(old[i], old[i + 1], state[i - kRest]);
}

void temper(uint32_t* __restrict words, const uint32_t* __restrict state) {
  for (int i = 0; i < kTwisterWords; ++i) {
    uint32_t word = state[i];
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    words[i] = word ^ (word >> 18);
  }
}

void floats(float* __restrict to, const uint32_t* __restrict words, int64_t n) {
  for (int64_t i = 0; i < n; ++i) to[i] = static_cast<int32_t>(words[i] & 0xffffff) * 0x1p-24f;
}

// In two halves that fit int32_t, which every instruction set converts as a vector.
void doubles(double* __restrict to, const uint32_t* __restrict words, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    const int32_t high = words[2 * i] & 0x1fffff, low = words[2 * i + 1] ^ 0x80000000;
    to[i] = high * 0x1p-21 + (low + 0x1p31) * 0x1p-53;
  }
}

void trials(bool* __restrict to, const uint32_t* __restrict words, int64_t n, double p) {
  const uint64_t bound = __builtin_ceil(p * 0x1p53);
  const uint32_t high_bound = bound >> 32, low_bound = bound;
  uint8_t* const bytes = reinterpret_cast<uint8_t*>(to);
  for (int64_t i = 0; i < n; ++i) {
    const int32_t high = words[2 * i] & 0x1fffff;
    bytes[i] = high < static_cast<int32_t>(high_bound + (words[2 * i + 1] < low_bound));
  }
}

template <class T>
void stretch(T* data, int64_t n, T low, T high) {
  for_each_vector<T>(n, [&](int64_t i, int64_t count) {
    const Vec<T> value = fma(load(data + i, count), splat(high - low), splat(low));
    store(data + i, value == high ? splat(low) : value, count);
  });
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::TwisterKernels tt::TwisterKernels::build<tt::Isa::TT_ISA>() {
  return {TT_ISA::twist,  TT_ISA::temper,         TT_ISA::floats,         TT_ISA::doubles,
          TT_ISA::trials, TT_ISA::stretch<float>, TT_ISA::stretch<double>};
}
