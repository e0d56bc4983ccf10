// Work that follows a product or a convolution, done on each block of the result while that is still in the cache.
#pragma once

#include <cstdint>

namespace tt {

// `rows` runs of `length` contiguous elements of the result, each `row_stride` elements after the one before.
struct ResultBlock {
  void* data;
  int64_t rows, row_stride, length;
};

// Sees every element of the result exactly once, when it is final, and may overwrite it. Several threads call it at
// once, and how the result is cut depends on their number. It must not touch Python.
class Epilogue {
 public:
  Epilogue() = default;
  // `body(const ResultBlock&)` must outlive this.
  template <class F>
  static Epilogue of(F& body) {
    Epilogue epilogue;
    epilogue.body_ = const_cast<void*>(static_cast<const void*>(&body));
    epilogue.run_ = [](void* erased, const ResultBlock& block) { (*static_cast<F*>(erased))(block); };
    return epilogue;
  }

  explicit operator bool() const { return run_; }
  void operator()(const ResultBlock& block) const {
    if (run_) run_(body_, block);
  }

 private:
  void (*run_)(void* body, const ResultBlock& block) = nullptr;
  void* body_ = nullptr;
};

}  // namespace tt
