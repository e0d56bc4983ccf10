// The stream of random numbers behind a Generator: PyTorch's, word for word.
#pragma once

#include <optional>

#include "kernels/twister.h"

namespace tt {

class RandomEngine {
 public:
  static constexpr int64_t kStateBytes = 5056;

  explicit RandomEngine(uint64_t seed) { reseed(seed); }
  void reseed(uint64_t seed);
  uint64_t seed() const { return seed_; }

  // In PyTorch's layout. `load` tells whether the bytes were a state; if not, nothing changes.
  void store(void* bytes) const;
  bool load(const void* bytes);

  uint32_t word() {
    if (position_ == kTwisterWords) [[unlikely]]
      advance();
    return words_[position_++];
  }
  uint64_t two_words() {
    const uint64_t high = word();
    return high << 32 | word();
  }
  // From [0, 1).
  float uniform_float() { return (word() & 0xffffff) * 0x1p-24f; }
  double uniform() { return (two_words() & ((uint64_t{1} << 53) - 1)) * 0x1p-53; }
  double normal();

  // The same as n calls of uniform_float(), of uniform(), and of uniform() < p.
  void fill_uniform(float* to, int64_t n);
  void fill_uniform(double* to, int64_t n);
  void fill_trials(bool* to, int64_t n, double p);
  // Moves on as fill_trials would, several times as fast.
  void skip_trials(int64_t n);

 private:
  void advance();
  template <int kWordsEach, class Use>
  void consume(int64_t n, Use use);

  uint32_t state_[kTwisterWords], words_[kTwisterWords];
  int position_;
  bool is_fresh_;  // nothing was drawn since seeding
  uint64_t seed_;
  // Normal numbers come in pairs. Nothing here draws the float kind, but a state that holds one keeps it.
  std::optional<double> spare_normal_;
  std::optional<float> spare_float_normal_;
};

// From the operating system.
uint64_t fresh_seed();

}  // namespace tt
