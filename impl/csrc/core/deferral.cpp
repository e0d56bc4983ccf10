#include "core/deferral.h"

#include <unordered_set>

#include "core/chain.h"
#include "kernels/cast.h"
#include "kernels/narrow_loops.h"

namespace tt {

int open_deferrals = 0;
int64_t fusion_threshold = 1 << 18;
bool has_deferred = false, detail::was_recording = false;

namespace {

constexpr int64_t kShortestRun = 32;
// These bound the memory that waiting keeps alive.
constexpr int64_t kMostSteps = 96, kMostChains = 4;
constexpr int kRest = 63;

// One place where a chain uses a storage. Without a window, it reads strided elements or writes sums.
struct Use {
  int64_t chain, window;
  bool writes;
};

struct Held {
  Ref<Storage> storage;
  SmallVector<Use, 2> uses;

  bool is_written() const {
    return std::any_of(uses.begin(), uses.end(), [](const Use& use) { return use.writes; });
  }
};

// All threads share these, under the GIL, which is kept while chains run. So no thread sees a result half made.
struct Waiting {
  std::vector<Chain> chains;
  std::vector<Held> held;
  int64_t steps = 0;
};
Waiting& waiting = *new Waiting;
auto& exposed = *new std::unordered_set<const Storage*>;
constinit thread_local int depth = 0;
int64_t deferred_ops = 0, passes = 0, unstored = 0;

Held* find_held(const Storage* storage) {
  for (Held& held : waiting.held)
    if (held.storage.get() == storage) return &held;
  return nullptr;
}

bool is_awaited(const Tensor& tensor) {
  const Held* const held = tensor->storage->has_shrunk ? find_held(tensor->storage.get()) : nullptr;
  return held && held->is_written();
}

// Memory that anything else may reach, such as an array's, could change or be read while a loop waits.
bool can_wait_on(const Tensor& tensor) {
  const Storage* const storage = tensor->storage.get();
  return !tensor->traits && !storage->owner && !storage->pins && (!storage->has_shrunk || find_held(storage)) &&
         !exposed.contains(storage);
}

char* address_of(const Tensor& tensor) { return tensor->storage->data + tensor.offset() * tensor.itemsize(); }

// Whether the elements of `tensor` lie in the order of the dense `out`'s.
bool lies_like(const Tensor& tensor, const Tensor& out) {
  if (tensor.numel() != out.numel()) return false;
  if (tensor.is_contiguous() && out.is_contiguous()) return true;
  if (tensor.sizes() != out.sizes()) return false;
  for (int64_t d = 0; d < out.dim(); ++d)
    if (out.sizes()[d] > 1 && tensor.strides()[d] != out.strides()[d]) return false;
  return true;
}

bool is_window_of(const Use& use, const Tensor& tensor) {
  if (use.window < 0) return false;
  const Chain::Window& window = waiting.chains[use.chain].windows[use.window];
  return window.data == address_of(tensor) && window.dtype == tensor.dtype();
}

// Blocks of the last chain run out of order with each other, so an element that it writes may only be used in place.
bool conflicts(const Tensor& tensor, bool is_window, bool writes) {
  const Held* const held = find_held(tensor->storage.get());
  return held && std::any_of(held->uses.begin(), held->uses.end(), [&](const Use& use) {
           return use.chain + 1 == std::ssize(waiting.chains) && (writes || use.writes) &&
                  !(is_window && is_window_of(use, tensor));
         });
}

Held& hold(const Tensor& tensor) {
  if (Held* const held = find_held(tensor->storage.get())) return *held;
  tensor->storage->has_shrunk = true;
  return waiting.held.emplace_back(Held{tensor->storage, {}});
}

// The tensor's window in the last chain, for that chain's next step.
int64_t use_window(const Tensor& tensor, bool writes) {
  Chain& chain = waiting.chains.back();
  const int64_t last = waiting.chains.size() - 1, step = chain.steps.size();
  Held& held = hold(tensor);
  for (Use& use : held.uses) {
    if (use.chain != last || !is_window_of(use, tensor)) continue;
    use.writes |= writes, chain.windows[use.window].last_step = step;
    return use.window;
  }
  held.uses.push_back({last, std::ssize(chain.windows), writes});
  chain.windows.push_back({address_of(tensor), tensor.dtype(), step, step, !writes});
  return chain.windows.size() - 1;
}

// Frees each result that only its own chain can still read.
void drop_unwanted() {
  std::erase_if(waiting.held, [](const Held& held) {
    if (!held.storage.is_unique() || held.storage->weakrefs || held.uses.size() > 1 || held.uses[0].window < 0)
      return false;
    Chain::Window& window = waiting.chains[held.uses[0].chain].windows[held.uses[0].window];
    if (window.is_loaded) return false;
    window.data = nullptr, ++unstored;
    return true;
  });
}

bool is_fusable(DType dtype) { return is_in(dtype, kFloats | kBool); }

}  // namespace

bool defer_map(Loop loop, const Tensor& out, DType writes, Tensors inputs, DType reads, int64_t grain) {
  const int64_t total = out.numel();
  // A small op waits only if it would otherwise end the waiting of large ones, as the division in a mean would.
  if (total < fusion_threshold && !(has_deferred && std::any_of(inputs.begin(), inputs.end(), is_awaited)))
    return false;
  if (!depth || !is_fusable(reads) || !is_fusable(out.dtype()) || !can_wait_on(out) ||
      !std::all_of(inputs.begin(), inputs.end(), can_wait_on) ||
      !(out.is_contiguous() || is_dense(out.sizes(), out.strides())))
    return false;

  // map_elements comes back with the loop's twin for 16-bit floats, if that suits.
  if (is_in(out.dtype(), kHalves) && reads == DType::Float32 && narrow_loops(loop, out.dtype() == DType::BFloat16))
    return false;

  Chain::Step step{loop, {{Chain::Port::kWindow, out.dtype(), writes, 0, {}}}, {}};
  SmallVector<StridedLoop::Operand, 4> strided{{address_of(out), out.strides(), out.itemsize()}};
  bool joins = !conflicts(out, true, true);
  for (const Tensor& input : inputs) {
    Chain::Port port{Chain::Port::kWindow, input.dtype(), reads, 0, {}};
    if (input.numel() == 1 && !is_awaited(input)) {
      port.kind = Chain::Port::kNumber, port.stored = reads;
      cast_run(port.number, reads, itemsize(reads), address_of(input), input.dtype(), input.itemsize(), 1);
    } else if (!lies_like(input, out)) {
      port.kind = Chain::Port::kStrided, port.index = strided.size();
      strided.push_back(
          {address_of(input), broadcast_strides(input.sizes(), input.strides(), out.sizes()), input.itemsize()});
    }
    const bool is_window = port.kind == Chain::Port::kWindow;
    if (input->storage.is(out->storage) && !(is_window && address_of(input) == address_of(out))) return false;
    joins &= port.kind == Chain::Port::kNumber || !conflicts(input, is_window, false);
    step.ports.push_back(port);
  }
  if (strided.size() > 1) {
    // map_elements has better ways with short runs and with transposes.
    const StridedLoop& walk = step.walk.emplace(out.sizes(), strided);
    if (walk.run_length() < kShortestRun) return false;
    for (int k = 1; k < strided.size(); ++k)
      if (walk.step(k) > 2 * strided[k].itemsize) return false;
  }

  drop_unwanted();
  joins &= has_deferred && waiting.chains.back().total == total && !waiting.chains.back().sums;
  if (waiting.steps >= kMostSteps || (!joins && std::ssize(waiting.chains) >= kMostChains))
    run_deferred(), joins = false;
  if (!joins) waiting.chains.push_back({total, grain, {}, {}, {}});
  for (int64_t k = 0; k < inputs.size(); ++k) {
    Chain::Port& port = step.ports[k + 1];
    if (port.kind == Chain::Port::kWindow) port.index = use_window(inputs[k], false);
    if (port.kind == Chain::Port::kStrided) hold(inputs[k]).uses.push_back({std::ssize(waiting.chains) - 1, -1, false});
  }
  step.ports[0].index = use_window(out, true);
  Chain& chain = waiting.chains.back();
  chain.steps.push_back(std::move(step));
  chain.grain = std::min<int64_t>(chain.grain, grain / chain.steps.size());
  ++waiting.steps, ++deferred_ops;
  return has_deferred = true;
}

bool defer_sums(const Tensor& totals, const Tensor& values, int64_t length, int64_t longest) {
  if (!has_deferred || !depth || !is_in(values.dtype(), kWideFloats) || !is_awaited(values)) return false;
  Chain& chain = waiting.chains.back();
  if (chain.sums || chain.total != values.numel() || conflicts(values, true, false)) return false;
  chain.sums = {use_window(values, false), length, longest, address_of(totals)};
  hold(totals).uses.push_back({std::ssize(waiting.chains) - 1, -1, true});
  ++deferred_ops;
  return true;
}

void run_deferred() {
  if (!has_deferred) return;
  drop_unwanted();
  const Waiting due = std::exchange(waiting, {});
  has_deferred = false;
  for (const Held& held : due.held) held.storage->has_shrunk = false;
  for (const Chain& chain : due.chains) chain.run(), ++passes;
}

void settle(const Storage& storage) {
  if (storage.has_shrunk && has_deferred && PyGILState_Check() && find_held(&storage)) run_deferred();
}

void expose_address(const Storage& storage) { settle(storage), exposed.insert(&storage); }

void forget_address(const Storage& storage) {
  if (!exposed.empty()) exposed.erase(&storage);
}

Dims deferral_counts() { return {deferred_ops, passes, unstored}; }

DeferralScope::DeferralScope(int& rest) : rest_(rest), is_open_(!rest), ops_(deferred_ops), passes_(passes) {
  if (is_open_)
    ++depth, ++open_deferrals;
  else
    --rest;
}

DeferralScope::~DeferralScope() {
  detail::was_recording |= grad_enabled();
  if (!is_open_ || (--open_deferrals, --depth)) return;
  run_deferred();
  if (deferred_ops > ops_ && deferred_ops - ops_ == passes - passes_) rest_ = kRest;
}

}  // namespace tt
