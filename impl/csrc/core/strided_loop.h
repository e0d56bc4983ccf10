// Walks several strided operands of one shape together, a run at a time.
#pragma once

#include "base/small_vector.h"

namespace tt {

class StridedLoop {
 public:
  static constexpr int kMaxOperands = 8;
  enum Order { kMemoryOrder, kIndexOrder };  // by the first operand's strides, or last dimension fastest

  struct Operand {
    void* data;
    Dims strides;  // in elements, one for each dimension of the loop
    int64_t itemsize;
  };

  StridedLoop(const Dims& sizes, Span<Operand> operands, Order order = kMemoryOrder);

  int64_t count() const { return count_; }
  int64_t run_length() const { return axes_[0].size; }
  // In bytes, along a run.
  int64_t step(int operand) const { return axes_[0].steps[operand]; }
  // Whether the whole walk moves through the operand by `step` bytes an element.
  bool is_even(int operand, int64_t step) const;

  // Whether every run covers the same elements of the operand.
  bool repeats(int operand) const;

  // Calls body(char* const* data, const int64_t* steps, int64_t length) for the elements from `begin` to `end`.
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, Body&& body) const {
    if (begin >= end) return;
    Cursor cursor = seek(begin);
    for (int64_t left = end - begin;;) {
      const int64_t length = std::min(left, run_length() - cursor.index[0]);
      body(static_cast<char* const*>(cursor.data), axes_[0].steps, length);
      if ((left -= length) == 0) return;
      next_run(cursor);
    }
  }
  template <class Body>
  void for_each_run(Body&& body) const {
    for_each_run(0, count_, body);
  }
  // Calls body(data, steps, const int64_t* run_steps, int64_t runs) for evenly spaced runs, from run `begin` to `end`.
  // There must be several runs in all.
  template <class Body>
  void for_each_panel(int64_t begin, int64_t end, Body&& body) const {
    Cursor cursor = seek(begin * run_length());
    for (int64_t left = end - begin;;) {
      const int64_t runs = std::min(left, axes_[1].size - cursor.index[1]);
      body(static_cast<char* const*>(cursor.data), axes_[0].steps, axes_[1].steps, runs);
      if ((left -= runs) == 0) return;
      cursor.index[1] += runs - 1;
      for (int k = 0; k < operands_; ++k) cursor.data[k] += (runs - 1) * axes_[1].steps[k];
      next_run(cursor);
    }
  }

 private:
  struct Axis {
    int64_t size;
    int64_t steps[kMaxOperands];
  };
  struct Cursor {
    Dims index;
    char* data[kMaxOperands];
  };

  Cursor seek(int64_t position) const;
  void next_run(Cursor& cursor) const;

  SmallVector<Axis, 4> axes_;  // innermost first, merged where memory allows
  char* data_[kMaxOperands];
  int operands_;
  int64_t count_ = 1;
};

}  // namespace tt
