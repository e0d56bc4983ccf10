// The bulk steps of the Mersenne Twister (Matsumoto and Nishimura, 1998), and its words as uniform numbers.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

inline constexpr int kTwisterWords = 624;

struct TwisterKernels {
  // Moves the state on by a whole block.
  void (*twist)(uint32_t* state);
  // The block of output that a state stands for.
  void (*temper)(uint32_t* words, const uint32_t* state);
  // Numbers from [0, 1): a float takes the low 24 bits of a word, a double the low 53 bits of two.
  void (*floats)(float* to, const uint32_t* words, int64_t n);
  void (*doubles)(double* to, const uint32_t* words, int64_t n);
  // Whether each such double is below p.
  void (*trials)(bool* to, const uint32_t* words, int64_t n, double p);
  // From [0, 1) to [low, high). A number that rounds to the excluded end goes to the other.
  void (*stretch_floats)(float* data, int64_t n, float low, float high);
  void (*stretch_doubles)(double* data, int64_t n, double low, double high);

  template <Isa>
  static TwisterKernels build();
};

}  // namespace tt
