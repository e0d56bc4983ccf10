// Which tensors the running ops and backward rules rely on.
//
// An op checks its operands' shapes once, and then trusts them. Meanwhile Python code may run: another thread's while a
// kernel has let go of the GIL, or a finalizer at any allocation. Such code may write values, but it gets an error if
// it would give one of those tensors another shape, dtype or storage.
#pragma once

#include "autograd/node.h"

namespace tt {

class InUse {
 public:
  enum Kind : uint8_t {
    kNative,
    kPython,  // an op that may itself reshape its operands, which are so guarded against other threads only
    kHook,    // a pack hook, which may swap out the data of what the op around it has finished reading
  };

  // For tensors and sequences of them. They must outlive this object.
  InUse(Kind kind, Span<PyObject*> operands) : operands_(operands), kind_(kind) { latest_ = this; }
  // For a rule's saved tensors and gradients.
  InUse(const Node& node, const Gradients& grads) : node_(&node), grads_(&grads), kind_(kNative) { latest_ = this; }
  InUse(const InUse&) = delete;
  ~InUse() {
    InUse** link = &latest_;
    while (*link != this) link = &(*link)->earlier_;  // other threads may have started ops since
    *link = earlier_;
  }

  // Whether a change is the work of the latest op on this thread, which then does not stand in its own way.
  enum Asker { kThisOp, kNoOp };
  static void require_idle(std::string_view op, const Tensor& tensor, Asker asker);
  static void require_idle(std::string_view op, const Storage& storage, Asker asker);
  // Keeps the tensor's present storage alive for the ops that are using the tensor.
  static void retain_storage(const Tensor& tensor);

 private:
  template <class F>
  bool uses(F is_meant) const;
  template <class F>
  static void require_none(std::string_view op, Asker asker, F is_meant);

  static inline InUse* latest_ = nullptr;  // the GIL guards the list
  static const int fork_handler_;
  InUse* earlier_ = latest_;
  const ThreadState* thread_ = &thread_state();
  Span<PyObject*> operands_;
  const Node* node_ = nullptr;
  const Gradients* grads_ = nullptr;
  std::vector<Ref<Storage>> retained_;
  Kind kind_;
};

}  // namespace tt
