// Pooling over the planes of a contiguous (planes, depth, height, width, channels) array.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// What one output position reads along one axis: begin, begin + step, ... below end. An average divides by the product
// of its windows' sizes, which may count padding.
struct PoolWindow {
  int64_t begin, end, size;
};

struct PoolAxis {
  int64_t input, output, step;
  const PoolWindow* windows;
};

struct PoolShape {
  int64_t planes;
  PoolAxis axes[3];
  int64_t channels = 1;  // more for channels-last images, each of which is then one plane
};

// T is float, double or int64_t; with float, a plane must have fewer than 2³¹ elements.
// Indices count within a plane and may be null. The first of equal values wins, and the last NaN.
template <class T>
void max_pool(T* result, int64_t* indices, const T* input, const PoolShape& shape);
template <class T>
void average_pool(T* result, const T* input, const PoolShape& shape);
template <class T>
void average_pool_backward(T* grad_input, const T* grad, const PoolShape& shape);

// These take one plane, with its channels across the lanes, which lets any windows be vectorised.
// `input` starts at position `offset` of the plane. Indices are integers of T's size, stored in its place.
template <class T>
struct PoolingKernels {
  int64_t lanes;
  void (*maximum)(T* result, T* indices, const T* input, int64_t offset, const PoolShape& shape);
  void (*average)(T* result, const T* input, int64_t offset, const PoolShape& shape);
  void (*add_shares)(T* grad_input, int64_t offset, const T* grad, const PoolShape& shape);

  template <Isa>
  static PoolingKernels build();
};

}  // namespace tt
