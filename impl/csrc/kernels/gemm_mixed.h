// The matrix product of any mix of float32, float16 and bfloat16. It converts while it packs, sums in float32 and
// rounds once.
#pragma once

#include "base/dtype.h"
#include "kernels/gemm.h"

namespace tt {

// A Matrix whose dtype is known at run time.
struct AnyMatrix {
  const void* data;
  DType dtype;
  int64_t row_stride, column_stride;

  AnyMatrix from(int64_t i, int64_t j) const {
    const int64_t offset = (i * row_stride + j * column_stride) * itemsize(dtype);
    return {static_cast<const char*>(data) + offset, dtype, row_stride, column_stride};
  }
  AnyMatrix transposed() const { return {data, dtype, column_stride, row_stride}; }
};

// As a Gemm, except that the rows of c must be contiguous. The bias has the dtype of c.
struct MixedGemm {
  int64_t m, n, k;
  AnyMatrix a, b, c;
  float alpha = 1, beta = 0;
  const void* bias = nullptr;
  Epilogue epilogue = {};
};

template <class T>
MixedGemm mixed(const Gemm<T>& g) {
  const auto any = [](const auto& x) { return AnyMatrix{x.data, dtype_of<T>, x.row_stride, x.column_stride}; };
  return {g.m, g.n, g.k, any(g.a), any(g.b), any(g.c), g.alpha, g.beta, g.bias, g.epilogue};
}

// Uses the thread pool. The result does not depend on the number of threads.
void gemm(const MixedGemm& product);

// Whether a product of float32 with contiguous rows of c is better served here than by its own tiles.
bool suits_mixed_gemm(const MixedGemm& product);

}  // namespace tt
