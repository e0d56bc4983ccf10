// One recurrent layer in one direction over a packed batch of sequences, and its gradient, for float and double.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

enum class Cell { Tanh, Relu, Gru, Lstm };

[[gnu::always_inline]] constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1;
}

// What forward leaves for backward about one row, in multiples of the width. It starts with the previous hidden state.
// Then come the new state of a plain cell; a GRU's three gates and the state's share of its candidate; or an LSTM's
// four gates and previous memory.
[[gnu::always_inline]] constexpr int64_t trace_count(Cell cell) {
  return cell == Cell::Lstm ? 6 : cell == Cell::Gru ? 5 : 2;
}

// The pointwise part of a step, for one row.
template <class T>
struct CellKernels {
  // Updates the state from the input's (`driven`) and the state's (`mixed`) shares of the gates.
  void (*forward)(Cell cell, int64_t width, const T* driven, const T* mixed, T* hidden, T* memory, T* output, T* trace);
  // Turns the state's gradient into the previous state's, but for what passes through `mixed`. Only a GRU writes that.
  void (*backward)(Cell cell, int64_t width, const T* trace, const T* output, T* hidden, T* memory, T* driven,
                   T* mixed);

  template <Isa>
  static CellKernels build();
};

// Step t has the next sizes[t] rows of each matrix below, and they belong to the first sizes[t] rows of the state.
template <class T>
struct Scan {
  Cell cell;
  int64_t width, steps;
  const int64_t* sizes;
  bool reverse;
  const T* weight;     // gates × width
  T *hidden, *memory;  // the state or its gradient, updated in place; only an LSTM has a memory
};

// `bias` and `trace` may be null.
template <class T>
void scan_forward(const Scan<T>& scan, const T* driven, const T* bias, T* output, T* trace);

// The last three are gradients. Unless the cell is a GRU, `mixed` must be `driven`.
template <class T>
void scan_backward(const Scan<T>& scan, const T* trace, const T* output, T* driven, T* mixed);

}  // namespace tt
