#include "kernels/recurrent.h"

#include "kernels/simd/elementary.h"

namespace tt::TT_ISA {
namespace {

// One vector's place in each of several runs that lie `width` apart.
template <class T>
struct Column {
  int64_t width, offset, count;

  TT_INLINE Vec<T> get(const T* runs, int run = 0) const { return load(runs + run * width + offset, count); }
  TT_INLINE void set(T* runs, int run, Vec<T> value) const { store(runs + run * width + offset, value, count); }
};

template <class T>
void forward(Cell cell, int64_t width, const T* driven, const T* mixed, T* hidden, T* memory, T* output, T* trace) {
  using V = Vec<T>;
  for (int64_t offset = 0; offset < width; offset += kLanes<T>) {
    const Column<T> at{width, offset, min<int64_t>(kLanes<T>, width - offset)};
    const auto gate = [&](int run) { return at.get(driven, run) + at.get(mixed, run); };
    const V previous = at.get(hidden);
    V next;
    if (cell == Cell::Lstm) {
      const V admit = sigmoid(gate(0)), keep = sigmoid(gate(1)), candidate = tanh(gate(2)), reveal = sigmoid(gate(3));
      const V before = at.get(memory), after = keep * before + admit * candidate;
      next = reveal * tanh(after);
      at.set(memory, 0, after);
      at.set(trace, 1, admit), at.set(trace, 2, keep), at.set(trace, 3, candidate), at.set(trace, 4, reveal);
      at.set(trace, 5, before);
    } else if (cell == Cell::Gru) {
      const V reset = sigmoid(gate(0)), update = sigmoid(gate(1)), share = at.get(mixed, 2);
      const V candidate = tanh(at.get(driven, 2) + reset * share);
      next = (previous - candidate) * update + candidate;
      at.set(trace, 1, reset), at.set(trace, 2, update), at.set(trace, 3, candidate), at.set(trace, 4, share);
    } else {
      next = cell == Cell::Tanh ? tanh(gate(0)) : max(V{}, gate(0));
      at.set(trace, 1, next);
    }
    at.set(trace, 0, previous), at.set(hidden, 0, next), at.set(output, 0, next);
  }
}

template <class T>
void backward(Cell cell, int64_t width, const T* trace, const T* output, T* hidden, T* memory, T* driven, T* mixed) {
  using V = Vec<T>;
  for (int64_t offset = 0; offset < width; offset += kLanes<T>) {
    const Column<T> at{width, offset, min<int64_t>(kLanes<T>, width - offset)};
    const V grad = at.get(hidden) + at.get(output);
    V direct{};
    if (cell == Cell::Lstm) {
      const V admit = at.get(trace, 1), keep = at.get(trace, 2), candidate = at.get(trace, 3);
      const V reveal = at.get(trace, 4), before = at.get(trace, 5), shown = tanh(keep * before + admit * candidate);
      const V after = at.get(memory) + grad * reveal * (1 - shown * shown);
      at.set(driven, 0, after * candidate * admit * (1 - admit));
      at.set(driven, 1, after * before * keep * (1 - keep));
      at.set(driven, 2, after * admit * (1 - candidate * candidate));
      at.set(driven, 3, grad * shown * reveal * (1 - reveal));
      at.set(memory, 0, after * keep);
    } else if (cell == Cell::Gru) {
      const V reset = at.get(trace, 1), update = at.get(trace, 2), candidate = at.get(trace, 3);
      const V of_candidate = grad * (1 - update) * (1 - candidate * candidate);
      const V of_reset = of_candidate * at.get(trace, 4) * reset * (1 - reset);
      const V of_update = grad * (at.get(trace) - candidate) * update * (1 - update);
      at.set(driven, 0, of_reset), at.set(driven, 1, of_update), at.set(driven, 2, of_candidate);
      at.set(mixed, 0, of_reset), at.set(mixed, 1, of_update), at.set(mixed, 2, of_candidate * reset);
      direct = grad * update;
    } else {
      const V next = at.get(trace, 1);
      at.set(driven, 0, cell == Cell::Tanh ? grad * (1 - next * next) : next <= 0 ? V{} : grad);
    }
    at.set(hidden, 0, direct);
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
CellKernels<T> CellKernels<T>::build() {
  return {.forward = TT_ISA::forward<T>, .backward = TT_ISA::backward<T>};
}

TT_INSTANTIATE(CellKernels);

}  // namespace tt
