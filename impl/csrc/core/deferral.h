// Fusing pointwise ops by putting their loops off. See docs/compile-inside.md.
//
// While deferral is on, a large pointwise op does all that it always does, but for running its loop, which joins a
// chain. When anything asks for the bytes of a storage that the chain reads or writes, the chain runs: all its loops on
// one cache-sized block after another. A result that nothing refers to by then never reaches memory. The loops are the
// ops' own, so every bit of a result is as it would have been.
//
// A storage that a chain uses has `has_shrunk` set, which sends Tensor::data() to require_bytes(), and so here.
#pragma once

#include "core/tensor.h"
#include "kernels/loops.h"

namespace tt {

// How many scopes of deferral are open, on all threads together, and whether any loop waits.
extern int open_deferrals;
extern bool has_deferred;
// Tensors of fewer elements stay in the cache from one op to the next, and planning would cost more than it saves.
// Tests lower it.
extern int64_t fusion_threshold;

// Each tells whether the work was put off. The first takes map_elements' arguments.
bool defer_map(Loop loop, const Tensor& out, DType writes, Tensors inputs, DType reads, int64_t grain);
// `totals` gets the sum of each stretch of the contiguous `values`: rows of `length`, each cut every `longest`.
bool defer_sums(const Tensor& totals, const Tensor& values, int64_t length, int64_t longest);

// Runs what waits.
void run_deferred();
// The same, if it uses the storage.
void settle(const Storage& storage);
// For a storage whose address is handed out, after which it may be read or written unseen. It is never waited on again.
void expose_address(const Storage& storage);
void forget_address(const Storage& storage);

// The ops that were put off, the passes over memory that they took, and the results that were never stored.
Dims deferral_counts();

// Deferral is on while this lives. Planning costs a little, so work in which no two loops joined is spared it for its
// next few runs. `rest` counts those, and is kept with the work.
class DeferralScope {
 public:
  explicit DeferralScope(int& rest);
  DeferralScope(const DeferralScope&) = delete;
  ~DeferralScope();

 private:
  int& rest_;
  bool is_open_;
  int64_t ops_, passes_;
};

namespace detail {
extern bool was_recording;  // a scope has ended with grad mode on
}  // namespace detail

// For a backward pass, which defers if compiled code has run since the last one.
template <class F>
auto with_deferral_after_compiled(F&& body) {
  int rest = 0;
  if (!detail::was_recording) return body();
  auto result = [&] {
    const DeferralScope scope(rest);
    return body();
  }();
  detail::was_recording = false;
  return result;
}

}  // namespace tt
