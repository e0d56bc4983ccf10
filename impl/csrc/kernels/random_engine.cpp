#include "kernels/random_engine.h"

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <numbers>
#include <stdexcept>

#ifdef __APPLE__
#include <sys/random.h>
#endif

namespace tt {
namespace {

struct StoredState {
  uint64_t seed;
  int32_t countdown;  // one more than the words left in the block
  int32_t is_seeded;
  uint64_t position;
  uint64_t state[kTwisterWords];
  double unused_before, spare_normal, unused_after;
  int32_t has_spare_normal, padding;
  float spare_float_normal;
  uint8_t has_spare_float_normal, end_padding[3];
};
static_assert(sizeof(StoredState) == RandomEngine::kStateBytes);

}  // namespace

void RandomEngine::reseed(uint64_t seed) {
  seed_ = seed;
  state_[0] = static_cast<uint32_t>(seed);
  for (uint32_t i = 1; i < kTwisterWords; ++i) state_[i] = 1812433253 * (state_[i - 1] ^ (state_[i - 1] >> 30)) + i;
  position_ = kTwisterWords;
  is_fresh_ = true;
  spare_normal_.reset();
  spare_float_normal_.reset();
}

void RandomEngine::store(void* bytes) const {
  StoredState stored{};
  stored.seed = seed_;
  stored.countdown = kTwisterWords + 1 - position_;
  stored.is_seeded = 1;
  stored.position = is_fresh_ ? 0 : position_;
  for (int i = 0; i < kTwisterWords; ++i) stored.state[i] = state_[i];
  stored.spare_normal = spare_normal_.value_or(0);
  stored.has_spare_normal = spare_normal_.has_value();
  stored.spare_float_normal = spare_float_normal_.value_or(0);
  stored.has_spare_float_normal = spare_float_normal_.has_value();
  std::memcpy(bytes, &stored, sizeof stored);
}

bool RandomEngine::load(const void* bytes) {
  StoredState stored;
  std::memcpy(&stored, bytes, sizeof stored);
  if (!stored.is_seeded || stored.countdown < 1 || stored.countdown > kTwisterWords || stored.position > kTwisterWords)
    return false;
  seed_ = stored.seed;
  position_ = kTwisterWords + 1 - stored.countdown;
  is_fresh_ = stored.countdown == 1 && stored.position == 0;
  for (int i = 0; i < kTwisterWords; ++i) state_[i] = static_cast<uint32_t>(stored.state[i]);
  tuned<TwisterKernels>().temper(words_, state_);
  spare_normal_ = stored.has_spare_normal ? std::optional(stored.spare_normal) : std::nullopt;
  spare_float_normal_ = stored.has_spare_float_normal ? std::optional(stored.spare_float_normal) : std::nullopt;
  return true;
}

void RandomEngine::advance() {
  const TwisterKernels& kernels = tuned<TwisterKernels>();
  kernels.twist(state_);
  kernels.temper(words_, state_);
  position_ = 0;
  is_fresh_ = false;
}

double RandomEngine::normal() {
  if (spare_normal_) {
    const double spare = *spare_normal_;
    spare_normal_.reset();
    return spare;
  }
  const double angle = 2 * std::numbers::pi * uniform();
  const double radius = std::sqrt(-2 * std::log1p(-uniform()));
  spare_normal_ = radius * std::sin(angle);
  return radius * std::cos(angle);
}

// Calls use(first, words, count) for runs of the n items.
template <int kWordsEach, class Use>
void RandomEngine::consume(int64_t n, Use use) {
  for (int64_t done = 0; done < n;) {
    if (position_ == kTwisterWords) advance();
    const int64_t ready = (kTwisterWords - position_) / kWordsEach, count = ready < n - done ? ready : n - done;
    if (count == 0) {
      const uint32_t straddling[] = {word(), word()};
      use(done++, straddling, 1);
    } else {
      use(done, words_ + position_, count);
      position_ += count * kWordsEach;
      done += count;
    }
  }
}

void RandomEngine::fill_uniform(float* to, int64_t n) {
  const auto floats = tuned<TwisterKernels>().floats;
  consume<1>(n, [&](int64_t first, const uint32_t* words, int64_t count) { floats(to + first, words, count); });
}

void RandomEngine::fill_uniform(double* to, int64_t n) {
  const auto doubles = tuned<TwisterKernels>().doubles;
  consume<2>(n, [&](int64_t first, const uint32_t* words, int64_t count) { doubles(to + first, words, count); });
}

void RandomEngine::fill_trials(bool* to, int64_t n, double p) {
  const auto trials = tuned<TwisterKernels>().trials;
  consume<2>(n, [&](int64_t first, const uint32_t* words, int64_t count) { trials(to + first, words, count, p); });
}

void RandomEngine::skip_trials(int64_t n) {
  int64_t position = position_ + 2 * n;
  if (position > kTwisterWords) {
    for (; position > 2 * kTwisterWords; position -= kTwisterWords) tuned<TwisterKernels>().twist(state_);
    advance();
    position -= kTwisterWords;
  }
  position_ = position;
}

uint64_t fresh_seed() {
  uint64_t seed;
  if (getentropy(&seed, sizeof seed) != 0) throw std::runtime_error("seed: the operating system gave no entropy");
  return seed;
}

}  // namespace tt
