// The modes that belong to a thread.
#pragma once

#include "core/object.h"

namespace tt {

enum class Overrides : uint8_t { On, ModesOnly, Off };

struct ThreadState {
  bool grad_enabled = true;
  bool inference = false;
  bool factories_on_meta = false;
  Overrides overrides = Overrides::On;  // which __torch_function__ handlers are asked
  int function_modes = 0;               // the depth of the stack that torchtwin.overrides keeps
  int saved_hooks = 0;                  // the depth of the stack that torchtwin.autograd.graph keeps
  uint8_t watched = 0;                  // what the interpreters ask to see: a set of Watch
  bool skips_handlers = false;          // tensors with kHandled count as plain ones
};

inline ThreadState& thread_state() {
  static constinit thread_local ThreadState state;
  return state;
}

inline bool grad_enabled() { return thread_state().grad_enabled; }

// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

struct NoGrad : Scoped<bool> {
  NoGrad() : Scoped(thread_state().grad_enabled, false) {}
};

}  // namespace tt
