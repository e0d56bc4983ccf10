// Products of one row or a few with a matrix that is read once, as it lies, on the calling thread. Decoding spends its
// time here, waiting for memory.
#pragma once

#include "kernels/packing.h"

namespace tt {

// Each takes the rows as the lines of `a`, and fills the first elements of as many rows of `sums`. An element's result
// does not depend on its neighbours.
struct FewRowKernels {
  static constexpr Extension kExtension = Extension::bf16;

  // sums(i, j) = the dot product of row i and line j of b. The rows are float32, or else both sides are bfloat16 and
  // are multiplied as pairs, which needs kernels/words.h to have them.
  void (*dots)(float* sums, int64_t sums_stride, const Lines& a, const Lines& b);
  // Row i of sums = Σₚ a(i, p) × line p of b. The rows are float32, and those of `sums` are written in whole vectors.
  void (*weighted_lines)(float* sums, int64_t sums_stride, const Lines& a, const Lines& b);

  template <Isa>
  static FewRowKernels build();
};

}  // namespace tt
