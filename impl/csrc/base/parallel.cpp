#include "base/parallel.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

namespace tt {
namespace {

constexpr int kMaxThreads = 1024;
// More chunks than threads, so that a thread that is late or slow costs only a part of its share.
constexpr int kChunksPerThread = 4;
constexpr auto kSpinTime = std::chrono::microseconds(100);

std::atomic<int> thread_count{1};
thread_local bool inside_region = false;

// Busy-waits for a short while. Returns whether the condition came true.
template <class Condition>
bool spin_until(Condition condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (condition()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Runs one loop at a time. The caller takes chunks from the front and workers from the back, so successive loops tend
// to find their data in the same core's cache, and the caller never waits for a worker that has not woken.
class Pool {
 public:
  // Returns false, having done nothing, if another thread's loop holds the pool.
  bool try_run(int64_t n, int chunks, int threads, detail::RangeFunction function, void* body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (threads - 1 != wanted_workers_.load(std::memory_order_relaxed)) resize(threads - 1);
    job_ = {function, body, n, chunks};
    unfinished_.store(chunks, std::memory_order_relaxed);
    unclaimed_.store(static_cast<uint64_t>(chunks) << 32);
    if (sleepers_.load() > 0) {
      std::lock_guard lock(mutex_);
      work_posted_.notify_all();
    }

    inside_region = true;
    work(/*from_front=*/true);
    inside_region = false;
    const auto finished = [this] { return unfinished_.load() == 0; };
    if (!spin_until(finished)) {
      std::unique_lock lock(mutex_);
      caller_sleeps_.store(true);
      work_done_.wait(lock, finished);
      caller_sleeps_.store(false);
    }

    std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct Job {
    detail::RangeFunction function;
    void* body;
    int64_t n;
    int chunks;

    int64_t start(int64_t chunk) const { return n / chunks * chunk + std::min(chunk, n % chunks); }
  };

  static uint32_t front(uint64_t range) { return static_cast<uint32_t>(range); }
  static uint32_t back(uint64_t range) { return range >> 32; }

  void work(bool from_front) {
    uint64_t range = unclaimed_.load();
    while (front(range) < back(range)) {
      if (!unclaimed_.compare_exchange_weak(range, from_front ? range + 1 : range - (uint64_t{1} << 32))) continue;
      // A claimed chunk keeps its job alive, so the job may be read from here until the count goes down.
      const int64_t chunk = from_front ? front(range) : back(range) - 1;
      try {
        job_.function(job_.body, job_.start(chunk), job_.start(chunk + 1));
      } catch (...) {
        std::lock_guard lock(mutex_);
        if (!error_) error_ = std::current_exception();
      }
      if (unfinished_.fetch_sub(1) == 1 && caller_sleeps_.load()) {
        std::lock_guard lock(mutex_);
        work_done_.notify_one();
      }
      range = unclaimed_.load();
    }
  }

  [[noreturn]] void serve(int index) {
    inside_region = true;
    const auto wanted = [&] { return index < wanted_workers_.load(); };
    const auto has_work = [&] {
      const uint64_t range = unclaimed_.load();
      return front(range) < back(range) || !wanted();
    };
    for (;;) {
      if (!wanted()) {
        std::unique_lock lock(mutex_);
        resized_.wait(lock, wanted);
      } else if (spin_until(has_work)) {
        if (wanted()) work(/*from_front=*/false);
      } else {
        // Any wake-up leads back to spinning: even if this loop is over by then, another is likely to follow.
        std::unique_lock lock(mutex_);
        sleepers_.fetch_add(1);
        if (!has_work()) work_posted_.wait(lock);
        sleepers_.fetch_sub(1);
      }
    }
  }

  void resize(int workers) {
    std::lock_guard lock(mutex_);
    wanted_workers_.store(workers);
    resized_.notify_all();
    // Workers inherit a mask that leaves signals such as Ctrl-C to Python's threads.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    try {
      for (; started_workers_ < workers; ++started_workers_) std::thread(&Pool::serve, this, started_workers_).detach();
    } catch (const std::exception&) {
      // The threads that exist take the chunks of those that the system refused.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  alignas(64) std::atomic<uint64_t> unclaimed_{0};  // The chunks from front() up to back().
  Job job_{};
  std::atomic<int> wanted_workers_{0};
  alignas(64) std::atomic<int> unfinished_{0};
  std::atomic<bool> caller_sleeps_{false};
  alignas(64) std::atomic<bool> busy_{false};
  std::atomic<int> sleepers_{0};
  int started_workers_ = 0;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable work_posted_, work_done_, resized_;
};

// Never destroyed, since workers outlive static destructors. A forked child has none of them and starts afresh.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

int num_threads() { return thread_count.load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  if (count < 1) throw std::invalid_argument("set_num_threads: the count must be at least 1");
  thread_count.store(std::min(count, kMaxThreads));
}

bool in_parallel_region() { return inside_region; }

void detail::share_range(int64_t n, int64_t grain, RangeFunction function, void* body) {
  const int threads = num_threads();
  if (threads > 1 && n > 1 && !inside_region) {
    int64_t chunks = std::min<int64_t>((n - 1) / std::max<int64_t>(grain, 1) + 1, threads * kChunksPerThread);
    if (chunks > threads && chunks < n) chunks -= chunks % threads;
    if (pool->try_run(n, static_cast<int>(chunks), threads, function, body)) return;
  }
  function(body, 0, n);
}

}  // namespace tt
