// A sketch runs an op for its checks, its result's shape and its graph node, and skips its kernels. Meanwhile empty()
// gives meta tensors. So an op is its own shape rule, and what reads a value outside dispatch() is refused.
#pragma once

#include <atomic>
#include <utility>

namespace tt {

class Sketching {
 public:
  explicit Sketching(bool is_on) : before_(set(is_on)) {}
  Sketching(const Sketching&) = delete;
  ~Sketching() { set(before_); }

  // Most programs never sketch, and so never pay for the thread's variable.
  static bool is_on() { return has_begun_.load(std::memory_order_relaxed) && is_on_; }
  static bool set(bool is_on) {
    if (is_on) has_begun_.store(true, std::memory_order_relaxed);
    return std::exchange(is_on_, is_on);
  }

 private:
  static inline std::atomic<bool> has_begun_ = false;
  static inline constinit thread_local bool is_on_ = false;
  bool before_;
};

inline bool sketching() { return Sketching::is_on(); }

}  // namespace tt
