// A sparse linear map along one dimension. Interpolation and padding are made of these, and so are their gradients.
#pragma once

#include <cstdint>
#include <vector>

namespace tt {

// Output j is the sum of weights[t] × input[sources[t]] for t in [starts[j], starts[j + 1]).
struct Taps {
  explicit Taps(int64_t inputs) : inputs(inputs) {}

  // Each output is a copy of one input.
  Taps(int64_t inputs, std::vector<int64_t> picked);

  int64_t outputs() const { return starts.size() - 1; }
  void add(int64_t source, double weight) { sources.push_back(source), weights.push_back(weight); }
  void end_output() { starts.push_back(sources.size()); }
  // Adds an output that is a copy of one input.
  void pick(int64_t source) { add(source, 1), end_output(); }
  bool only_picks() const;
  Taps transposed() const;

  int64_t inputs;
  std::vector<int64_t> starts{0}, sources;
  std::vector<double> weights;
};

// `from` is (outer, inputs, inner) and `to` is (outer, outputs, inner). T is float or double.
template <class T>
void apply_taps(const Taps& taps, const T* from, T* to, int64_t outer, int64_t inner);

// The same for taps that only pick, where an element may be of any type and `inner` counts bytes.
void pick_taps(const Taps& taps, const char* from, char* to, int64_t outer, int64_t inner);

}  // namespace tt
