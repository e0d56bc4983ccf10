// Scaled dot-product attention in blocks, so that memory grows with the length and not with its square.
#pragma once

#include "base/dtype.h"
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

// No size may be zero. A query that may see no key gets zeros. S is any float type.
template <class S>
struct Attention {
  using T = Compute<S>;

  int64_t batch, heads, queries, keys, key_size, value_size;
  int64_t group;  // How many consecutive heads share their keys and values. The backward pass needs 1.
  Heads<const S> query, key, value;
  Heads<const T> mask;  // Added to the scores, unless its data is null.
  bool causal;
  T scale;
  Heads<S> output;
  // Contiguous (batch, heads, 2, queries): each softmax's peak, then its reciprocal denominator. Their sum in
  // logarithms would be smaller, but its rounding would skew every weight when scores are large. Null if no backward
  // pass follows.
  T* statistics;
  // For dropout, or null: the random stream as it stands before each block of queries of each head. Both passes draw
  // a block's mask from there, so the whole mask is never held.
  const RandomEngine* streams;
  double dropout;
};

// Fills the output and the statistics, which the backward pass then reads.
template <class S>
void attention_forward(const Attention<S>& attention);
template <class S>
void attention_backward(Heads<S> grad_query, Heads<S> grad_key, Heads<S> grad_value, Heads<const S> grad,
                        const Attention<S>& attention);

// attention_few_queries.cpp: the forward pass as decoding needs it, which reads the keys and values as they lie.
// It has no causal mask, dropout or statistics, and S is computed in float.
template <class S>
void attend_few_queries(const Attention<S>& attention);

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

  // Multiplies each query's `size` rows of output by its factor.
  void (*normalize)(T* output, int64_t size, int64_t queries, const T* factors);
  // Turns one query's contiguous products with the keys into its weights. The mask may be null.
  void (*weigh)(T* scores, int64_t keys, T scale, const T* mask);

  template <Isa>
  static AttentionKernels build();
};

// For bfloat16, where kernels/words.h multiplies pairs. Otherwise both are null.
struct PairAttentionKernels {
  static constexpr Extension kExtension = Extension::bf16;

  // As `advance`, but the exponentials are rounded to bfloat16, as in PyTorch, and two keys share a row of `pairs`.
  void (*advance)(float* pairs, const float* scores, int64_t keys, int64_t queries, float* peaks, float* sums,
                  float* output, int64_t size);
  // Whether every element is zero, or so far from both ends of the range that pairs lose nothing to subnormals.
  bool (*is_moderate)(const BFloat16* data, int64_t stride, int64_t rows, int64_t length);

  template <Isa>
  static PairAttentionKernels build();
};

}  // namespace tt
