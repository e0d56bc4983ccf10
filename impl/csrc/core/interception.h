// When a call goes to the interpreters of torchtwin/_transforms, and not to its kernel. The binder asks here, and so
// does each op that C++ calls directly, or backward would stay unseen. See docs/transforms-inside.md.
#pragma once

#include "core/call.h"

namespace tt {

// Set when the interpreters are imported. Until then, asking costs this one branch.
extern bool has_interpreters;

// The calls that ThreadState::watched may ask for, whatever their operands. In step with torchtwin._transforms.stack.
enum Watch : uint8_t {
  kEveryOp = 1,    // forward mode and dispatch modes
  kRandomOps = 2,  // vmap
  kObserved = 4,   // the profiler, which is told of calls and does not take them
};

inline bool is_handled(const Tensor& tensor) { return tensor && tensor->traits & kHandled; }

// Whether an op on operands with these traits goes to the interpreters.
inline bool is_intercepted(uint8_t traits, uint8_t watches = kEveryOp) {
  if (!has_interpreters) [[likely]]
    return false;
  const ThreadState& state = thread_state();
  return state.watched & watches || (traits & kHandled && !state.skips_handlers);
}

// Whether an op that C++ called directly must go through the binder, by call(). Some operands may be undefined.
template <class... Operands>
bool is_seen(const Operands&... operands) {
  return has_interpreters && is_intercepted(((operands ? operands->traits : 0) | ...), kEveryOp | kObserved);
}
inline bool is_any_seen(Tensors operands) {
  return has_interpreters && std::any_of(operands.begin(), operands.end(), [](const Tensor& x) { return is_seen(x); });
}

// For code that would read the bytes of a hollow tensor. The interpreters answer it by calling the op for each sample.
[[noreturn]] void refuse_hollow();
// Whether the Python exception that is set came from there.
bool is_hollow_refusal();

// Tells the profiler of the start of an op or of a node's rule, and at the end of the scope of its end.
class Observation {
 public:
  Observation(std::string_view name, Span<PyObject*> arguments);
  Observation(const Observation&) = delete;
  ~Observation();

 private:
  Object end_;
};

}  // namespace tt
