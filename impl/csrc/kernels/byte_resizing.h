// Resizing images of bytes as image libraries do it: with 16-bit fixed-point weights, rounded after each dimension.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

struct Taps;

// Output j weighs the inputs from firsts[j] on, two at a time, by the words from starts[j] up to starts[j + 1]. A word
// holds two weights of 16 bits, with `bits` of them after the point. One past the last input has a weight of 0.
struct ByteTaps {
  int64_t inputs, outputs;
  const int64_t *firsts, *starts;
  const uint32_t* weights;
  int bits;
};

struct ByteResizingKernels {
  int64_t lanes;

  // Resizes up to `lanes` contiguous rows of pixels. `scratch` needs lanes × (channels × inputs + 4) words.
  void (*along_rows)(uint8_t* to, const uint8_t* from, int64_t rows, int64_t channels, const ByteTaps& taps,
                     uint32_t* scratch);
  // Makes output row j from an image with rows of `width` bytes.
  void (*across_rows)(uint8_t* to, const uint8_t* from, int64_t width, const ByteTaps& taps, int64_t j);

  template <Isa>
  static ByteResizingKernels build();
};

// Both are contiguous (images, height, width, channels). Each output's taps must be neighbours, in order. A dimension
// that keeps its size is left alone. Uses the thread pool.
void resize_bytes(uint8_t* to, const uint8_t* from, int64_t images, int64_t channels, const Taps& down,
                  const Taps& along);

}  // namespace tt
