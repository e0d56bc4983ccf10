// Moving blocks of float32, float16 and bfloat16 to and from the words that the tiles of kernels/words.h multiply.
#pragma once

#include "base/dtype.h"
#include "kernels/isa.h"

namespace tt {

// `count` lines of `length` contiguous elements, each `stride` elements after the one before.
struct Lines {
  const void* data;
  DType dtype;
  int64_t stride, count, length;
};

// What a 32-bit word holds. Pairs are for bfloat16, where kernels/words.h can multiply them; an odd one out gets a
// zero.
enum class Word {
  widened,      // one element as a float
  pair_along,   // two neighbours in a line, which halves the length
  pair_across,  // the elements at one place of two neighbouring lines, which halves the count
};

// to = alpha sums + beta addend, rounded once, in `rows` rows of `length`. The addend has the dtype of `to`, and may be
// null or `to` itself. Strides are in elements.
struct Finishing {
  void* to;
  DType dtype;
  int64_t to_stride, rows, length;
  const float* sums;
  int64_t sums_stride;
  bool transposed = false;  // whether `sums` has a row for each column of `to`
  float alpha = 1, beta = 0;
  const void* addend = nullptr;
  int64_t addend_stride = 0;
};

struct PackingKernels {
  // Word j of line i goes to to[i × to_stride + j].
  void (*rows)(float* to, int64_t to_stride, const Lines& from, Word word);
  // It goes to to[j × to_stride + i].
  void (*columns)(float* to, int64_t to_stride, const Lines& from, Word word);
  // It goes to to[j / w × to_panel + i × w + j % w], where w is the tiles' panel width.
  void (*panels)(float* to, int64_t to_panel, const Lines& from, Word word);
  void (*finish)(const Finishing& finishing);

  template <Isa>
  static PackingKernels build();
};

}  // namespace tt
