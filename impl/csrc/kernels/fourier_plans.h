// Complex transforms of one length, with their tables. T is float or double, and a complex number is a pair of T.
#pragma once

#include <memory>
#include <vector>

#include "kernels/butterflies.h"

namespace tt {

// exp(−2πik / n) for k from 0 up to `count`, times (re + i im).
template <class T>
std::vector<T> roots_of_unity(int64_t n, int64_t count, double re = 1, double im = 0);

// Bluestein's method makes a transform of n points into a convolution, which takes two transforms of a length that
// has only small factors.
template <class T>
struct Chirp {
  explicit Chirp(int64_t n);

  int64_t padded;
  std::vector<T> factors;   // exp(−πik² / n), for n values of k
  std::vector<T> spectrum;  // of their conjugates, wrapped around `padded` points, and divided by that
};

// Transforms a group in place. See butterflies.h for the words.
template <class T>
class GroupPlan {
 public:
  explicit GroupPlan(int64_t n);

  // The group needs room for points() points, of which the first n are the samples.
  void run(T* group) const;
  int64_t points() const { return padded_ ? 2 * padded_->n_ : n_; }
  // Where the parts of each bin then lie. The inverse transform is the same bins in the opposite order.
  const std::vector<int32_t>& slots(bool inverse) const { return slots_[inverse]; }

 private:
  void run_passes(T* block, size_t level) const;

  int64_t n_;
  std::vector<int32_t> slots_[2];
  std::vector<FourierPass<T>> passes_;
  std::vector<std::vector<T>> tables_;
  // For a length with a large prime factor.
  std::unique_ptr<Chirp<T>> chirp_;
  std::unique_ptr<GroupPlan> padded_;
  std::vector<int32_t> in_order_;
};

// Transforms one long signal, as a matrix whose columns and then rows make the groups. It uses the thread pool.
template <class T>
class LinePlan {
 public:
  explicit LinePlan(int64_t n);

  // Both are contiguous, and they must not overlap.
  void run(T* to, const T* from, bool inverse, T scale) const;

 private:
  void run_by_chirp(T* to, const T* from, bool inverse, T scale) const;

  int64_t n_, rows_, columns_;
  std::unique_ptr<GroupPlan<T>> down_, across_;
  // The twiddle of row k and column j is the product of one for j's group and one for its lane.
  std::vector<T> by_group_, by_lane_;
  // For a length that makes no such matrix.
  std::unique_ptr<Chirp<T>> chirp_;
  std::unique_ptr<LinePlan> padded_;
};

}  // namespace tt
