// What the ops that work along dimensions share: reductions, scans, sorting.
//
// They see a contiguous tensor as a block of shape (outer, length, inner). A lane is the `length` elements that have
// one outer and one inner coordinate.
#pragma once

#include "base/allocator.h"
#include "base/parallel.h"
#include "ops/framework/basic.h"

namespace tt {

using MaybeDims = std::optional<Dims>;
using MaybeDType = std::optional<DType>;

// Neighbouring lanes, or a part of their length, for one thread to work on.
struct Piece {
  static constexpr int64_t kMostColumns = 1024;

  int64_t lane, row;      // the first of each
  int64_t rows, columns;  // there is a column for each lane
  int64_t start, stride;  // where the first element is, and the distance between rows
  int64_t slot;           // the place of the first column in a block of shape (outer, cuts, inner)
};

struct Lanes {
  int64_t outer = 1, length = 1, inner = 1;

  Lanes() = default;
  Lanes(const Dims& sizes, int64_t dim);

  int64_t count() const { return outer * inner; }
  int64_t start(int64_t lane) const { return lane / inner * length * inner + lane % inner; }
  // Into how many parts a fold cuts each lane. That does not depend on the number of threads, so neither do results.
  int64_t cuts() const;

  // Shares the block among threads.
  template <class Body>
  void for_each_piece(int64_t cuts, const Body& body) const {
    share(cuts, &body, [](const void* erased, Piece piece, int64_t repeats) {
      for (; repeats > 0; --repeats, ++piece.lane, ++piece.slot, piece.start += piece.rows)
        (*static_cast<const Body*>(erased))(piece);
    });
  }

 private:
  // Whole contiguous lanes come many at a time, since a call for each would cost more than a short one's work.
  void share(int64_t cuts, const void* body, void (*run)(const void*, Piece, int64_t repeats)) const;
};

// The dimensions that an op reduces, and the shape that is left.
struct Reduction {
  Dims flags, sizes, kept_sizes;
  Lanes lanes;

  // No dims means all of them.
  Reduction(std::string_view op, const Tensor& input, const Dims& dims, bool keepdim);

  // The input as the block that `lanes` describes. Several reduced dimensions may come in any order.
  Tensor block(const Tensor& input, DType dtype) const;
  // A result or its gradient, ready to broadcast against the input.
  Tensor kept(const Tensor& result) const { return reshape(result, kept_sizes); }

 private:
  // Sets `lanes` for this order of the dimensions, and tells whether the reduced ones are side by side in it.
  bool arrange(const Dims& sizes, const Dims& order);

  Dims order_;
};

// out[lane] gets the lane's total. `kernel(totals, piece)` gives a total for each column of a piece, and
// `merge(earlier, later, lane)` joins the totals of one lane.
template <class A, class Kernel, class Merge>
void fold_pieces(const Lanes& lanes, A* out, Kernel kernel, Merge merge) {
  const int64_t cuts = lanes.cuts(), inner = lanes.inner;
  std::optional<Scratch<A>> partial;
  A* const totals = cuts > 1 ? partial.emplace(lanes.count() * cuts).data() : out;
  lanes.for_each_piece(cuts, [&](const Piece& piece) { kernel(totals + piece.slot, piece); });
  for (int64_t lane = 0; cuts > 1 && lane < lanes.count(); ++lane) {
    const A* const parts = totals + lane / inner * cuts * inner + lane % inner;
    A total = parts[0];
    for (int64_t cut = 1; cut < cuts; ++cut) total = merge(total, parts[cut * inner], lane);
    out[lane] = total;
  }
}

// A kernel for fold_pieces that merges `term(element, lane)` over each column.
template <class A, class T, class Term, class Merge>
void fold_columns(A* __restrict totals, const T* __restrict data, const Piece piece, A identity, Term term,
                  Merge merge) {
  data += piece.start;
  if (piece.stride > 1) {
    std::fill_n(totals, piece.columns, identity);
    for (int64_t i = 0; i < piece.rows; ++i, data += piece.stride)
      for (int64_t j = 0; j < piece.columns; ++j) totals[j] = merge(totals[j], term(data[j], piece.lane + j));
    return;
  }
  // Several running totals let the compiler use vectors.
  constexpr int64_t kWays = 64 / sizeof(A);
  A total = identity;
  int64_t i = 0;
  if (piece.rows >= 2 * kWays) {
    A ways[kWays];
    std::fill_n(ways, kWays, identity);
    for (; i + kWays <= piece.rows; i += kWays) {
#pragma GCC unroll 16
      for (int64_t j = 0; j < kWays; ++j) ways[j] = merge(ways[j], term(data[i + j], piece.lane));
    }
    for (const A& way : ways) total = merge(total, way);
  }
  for (; i < piece.rows; ++i) total = merge(total, term(data[i], piece.lane));
  *totals = total;
}

template <class A, class T, class Term, class Merge>
void fold(const Lanes& lanes, A* out, const T* data, A identity, Term term, Merge merge) {
  fold_pieces(
      lanes, out, [&](A* totals, const Piece& piece) { fold_columns(totals, data, piece, identity, term, merge); },
      [&](A a, A b, int64_t) { return merge(a, b); });
}

// Kernels that compare elements are built for these dtypes, which hold the values of all the other real ones.
inline constexpr DTypeSet kOrdered = set_of(DType::UInt8, DType::Int32, DType::Int64) | kWideFloats;
DType ordered_dtype(DType dtype);
// Likewise for kernels that add or multiply.
inline constexpr DTypeSet kArithmetic = set_of(DType::Int64) | kWideFloats | kComplex;
inline DType arithmetic_dtype(DType dtype) { return is_inexact(dtype) ? compute_dtype(dtype) : DType::Int64; }

// gather_and_scatter.cpp
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);
// The elements that `indices` picks along `dim`, and the indices, as the results of an op whose node is `node`.
// Without `keepdim` that dimension, of size 1, is dropped.
TensorList picked(const char* node, const Tensor& input, int64_t dim, const Tensor& indices, bool keepdim = true);

}  // namespace tt
