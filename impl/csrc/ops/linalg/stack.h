// A tensor as a stack of matrices, for the factorizations.
#pragma once

#include "base/parallel.h"
#include "core/tensor.h"
#include "kernels/gemm.h"

namespace tt {

struct Stack {
  explicit Stack(const Tensor& tensor) : strides(tensor.strides()) {
    require(tensor.dim() >= 2, "linalg: needs matrices, got shape ", tensor.sizes());
    batch = Dims(tensor.sizes().begin(), tensor.sizes().end() - 2);
    count = count_elements(batch), rows = tensor.sizes()[tensor.dim() - 2], columns = tensor.sizes().back();
  }

  // The stack's batch, with one more dimension.
  Dims vectors(int64_t length) const {
    Dims sizes = batch;
    sizes.push_back(length);
    return sizes;
  }

  // Unset column-major matrices with the stack's batch.
  Tensor matrices(int64_t height, int64_t width, DType dtype) const {
    Dims sizes = vectors(height);
    sizes.push_back(width);
    Dims steps = contiguous_strides(sizes);
    steps[batch.size()] = 1, steps.back() = std::max<int64_t>(height, 1);
    return empty_strided(sizes, steps, dtype);
  }

  // Matrix i, given the tensor's first element.
  template <class T>
  Matrix<const T> at(const T* first, int64_t i) const {
    for (int64_t d = batch.size() - 1; d >= 0; i /= batch[d--]) first += i % batch[d] * strides[d];
    return {first, strides[batch.size()], strides.back()};
  }

  // `body` gets each matrix's number. A few large matrices share the threads better one at a time.
  template <class Body>
  void each(Body&& body, int64_t overhead = 16) const {
    const int64_t work = rows * rows * columns + overhead;
    parallel_for(count, count < num_threads() ? count : grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  Dims batch, strides;
  int64_t count, rows, columns;
};

}  // namespace tt
