// Scaled dot-product attention in blocks, so that memory grows with the length and not with its square.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

class RandomEngine;

// A (batch, heads, rows, columns) array whose rows are contiguous.
template <class T>
struct Heads {
  T* data;
  int64_t batch_stride, head_stride, row_stride;

  T* row(int64_t batch, int64_t head, int64_t row) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride;
  }
};

// No size may be zero. A query that may see no key gets zeros.
template <class T>
struct Attention {
  int64_t batch, heads, queries, keys, key_size, value_size;
  Heads<const T> query, key, value;
  Heads<const T> mask;  // Added to the scores, unless its data is null.
  bool causal;
  T scale;
  Heads<T> output;
  // Contiguous (batch, heads, 2, queries): each softmax's peak, then its reciprocal denominator. Their sum in
  // logarithms would be smaller, but its rounding would skew every weight when scores are large.
  T* statistics;
  // For dropout, or null: the random stream as it stands before each block of queries of each head. Both passes draw
  // a block's mask from there, so the whole mask is never held.
  const RandomEngine* streams;
  double dropout;
};

// Fills the output and the statistics, which the backward pass then reads.
template <class T>
void attention_forward(const Attention<T>& attention);
template <class T>
void attention_backward(Heads<T> grad_query, Heads<T> grad_key, Heads<T> grad_value, Heads<const T> grad,
                        const Attention<T>& attention);

// Blocks are held transposed, with a query in each of this many columns, so that softmax never crosses lanes.
constexpr int64_t kAttentionColumns = 64;

template <class T>
struct AttentionKernels {
  // Turns a block of scores into exponentials relative to the running peaks, and updates the peaks, the running sums
  // and the scale of the `size` rows of output so far.
  void (*advance)(T* scores, int64_t keys, int64_t queries, T* peaks, T* sums, T* output, int64_t size);
  // Turns scores into weights, and the gradients of the weights into those of the scores.
  // Without `baselines`, the block must hold every key that its queries see.
  void (*differentiate)(T* scores, T* grads, int64_t keys, int64_t queries, const T* peaks, const T* scales,
                        const T* baselines);

  template <Isa>
  static AttentionKernels build();
};

}  // namespace tt
