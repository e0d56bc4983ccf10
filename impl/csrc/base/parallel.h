// The library's one thread pool.
#pragma once

#include <cstdint>
#include <type_traits>

namespace tt {

// How many threads share a loop, the caller included. torchtwin/_core/threads.py sets the default.
int num_threads();
void set_num_threads(int count);

// Whether this thread is inside the body of a shared loop, where further loops run inline.
bool in_parallel_region();

namespace detail {
using RangeFunction = void (*)(void* body, int64_t begin, int64_t end);
void share_range(int64_t n, int64_t grain, RangeFunction function, void* body);
}  // namespace detail

// Calls body(begin, end) on disjoint ranges that cover [0, n), and returns when all are done. A range is not split
// much below `grain`. The cuts depend on the number of threads, so the result must not depend on the cuts.
// The first exception that a body throws reaches the caller. Bodies must not touch Python.
template <class F>
void parallel_for(int64_t n, int64_t grain, F&& body) {
  if (n <= 0) return;
  // Both paths go through one function, so that the body is compiled once.
  struct Call {
    [[gnu::noinline]] static void run(void* erased, int64_t begin, int64_t end) {
      (*static_cast<std::remove_reference_t<F>*>(erased))(begin, end);
    }
  };
  void* erased = const_cast<void*>(static_cast<const void*>(&body));
  if (n <= grain) return Call::run(erased, 0, n);
  detail::share_range(n, grain, Call::run, erased);
}

// The grain for a loop whose every step handles about `cost` elements.
[[gnu::always_inline]] constexpr int64_t grain_for(int64_t cost) {
  constexpr int64_t kWorthSharing = 16384;
  return cost >= kWorthSharing ? 1 : kWorthSharing / (cost < 1 ? 1 : cost);
}

}  // namespace tt
