// How a native op enters the graph:
//
//   Recording recording("MulBackward0", {a, b});
//   Tensor result = ...;  // grad mode is off meanwhile, so other ops may do the work
//   return recording.save_for(0, b).save_for(1, a).finish(result, [](Backward& b) { ... });
#pragma once

#include "autograd/node.h"

namespace tt {

// Whether an op on these tensors, of which some may be undefined, would be recorded.
inline bool needs_grad(Tensors inputs) {
  for (const Tensor& input : inputs)
    if (input.requires_grad()) return grad_enabled();
  return false;
}

// During a sketch, what the next node takes for its results in place of the meta tensors that it is handed.
extern constinit thread_local const TensorList* given_results;

class Recording {
 public:
  // kInPlace: the op writes its first input. That is checked here, and counted by finish().
  enum Mode { kFresh, kInPlace };

  Recording(const char* name, Tensors inputs, Mode mode = kFresh) : mode_(mode) {
    if (mode == kInPlace || needs_grad(inputs)) start(name, inputs);
  }
  Recording(const Recording&) = delete;
  ~Recording() {
    if (node_) thread_state().grad_enabled = true;
  }

  explicit operator bool() const { return bool(node_); }
  bool needs(int64_t input) const { return node_ && node_->edges[input].node; }

  // Each call fills the next place of Backward::saved, with an input, an output or any other tensor.
  Recording& save(const Tensor& tensor) {
    if (node_) keep(tensor);
    return *this;
  }
  // Leaves the place empty unless that input needs a gradient.
  Recording& save_for(int64_t input, const Tensor& tensor) { return save(needs(input) ? tensor : Tensor()); }

  template <class F>
  Tensor finish(Tensor result, F&& rule) {
    finish_all(&result, 1, std::forward<F>(rule));
    return result;
  }
  // For several results. Those that are not of an inexact dtype get no history.
  template <class F>
  TensorList finish(TensorList results, F&& rule) {
    finish_all(results.data(), results.size(), std::forward<F>(rule));
    return results;
  }
  // For results of make_view, which stay views of the input.
  template <class Results, class F>
  Results finish_view(Results views, F&& rule) {
    keeps_views_ = true;
    return finish(std::move(views), std::forward<F>(rule));
  }

 private:
  template <class F>
  void finish_all(Tensor* results, int64_t count, F&& rule) {
    if (node_) node_->rule = std::forward<F>(rule);
    if (node_ || !keeps_views_) attach(results, count);
  }
  void start(const char* name, Tensors inputs);
  void keep(const Tensor& tensor);
  void attach(Tensor* results, int64_t count);

  Ref<Node> node_;
  Mode mode_;
  bool keeps_views_ = false;
};

}  // namespace tt
