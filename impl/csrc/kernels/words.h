// The register tile of the products of mixed types. It multiplies 32-bit words, each a float or a pair of bfloat16
// (kernels/packing.h), into float sums, on the calling thread.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// c = alpha a b + addend, where a has m rows and b has n columns. The rows of b, c and the addend are read and written
// in whole vectors. The order of an element's sum depends only on the width of its panel.
struct WordProduct {
  int64_t m, n;
  // Each row of a is `runs` runs of `run` ≥ 1 words. Row i starts `a_row` × i bytes after `a`.
  int64_t run;
  const void* a;
  int64_t a_row;
  // b(p, j) = b[j / panel_width × b_panel + p × panel_width + j % panel_width]
  const float* b;
  int64_t b_panel;
  float* c;
  int64_t c_row;
  const float* addend = nullptr;
  int64_t addend_row = 0;
  float alpha = 1;
  // Whether a comes from far, so that its next rows are worth asking for ahead of time.
  bool fetches_a = false;
  // For convolution, tables of offsets in words: of each row from `a`, and of each run from its row.
  const int64_t *a_rows = nullptr, *a_runs = nullptr;
  int64_t runs = 1;
  // With pairs only: if not null, the result goes here instead of c, as exactly n bfloat16 in each row.
  void* rounded = nullptr;
  int64_t rounded_row = 0;
};

struct WordKernels {
  static constexpr Extension kExtension = Extension::bf16;

  int64_t lanes, panel_width;
  void (*multiply_floats)(const WordProduct& product);
  // Null unless the CPU multiplies pairs. It takes subnormal elements and sums for zero.
  void (*multiply_pairs)(const WordProduct& product);

  // Pairs the channels of a panel of convolution weights. The rows of `from` pair neighbours in the order (channel,
  // tap), and for each of `count` pairs of channels, tap t goes to the next row from to[t × to_tap] on.
  void (*pair_channels)(float* to, int64_t to_tap, const float* from, int64_t count, int64_t taps);

  template <Isa>
  static WordKernels build();
};

}  // namespace tt
