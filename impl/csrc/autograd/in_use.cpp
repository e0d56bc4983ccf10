#include "autograd/in_use.h"

#include <pthread.h>

#include "core/convert.h"

namespace tt {
namespace {

template <class F>
bool holds(PyObject* object, F is_meant, int levels) {
  if (!object) return false;
  if (is_tensor(object)) return is_meant(*reinterpret_cast<const TensorObject*>(object));
  return levels && is_sequence(object) &&
         std::any_of(items_of(object).begin(), items_of(object).end(),
                     [&](PyObject* item) { return holds(item, is_meant, levels - 1); });
}

}  // namespace

// The other threads do not live on in a forked child.
const int InUse::fork_handler_ = pthread_atfork(nullptr, nullptr, [] {
  for (InUse** link = &latest_; *link;)
    if ((*link)->thread_ == &thread_state())
      link = &(*link)->earlier_;
    else
      *link = (*link)->earlier_;
});

template <class F>
bool InUse::uses(F is_meant) const {
  if (!node_)
    return std::any_of(operands_.begin(), operands_.end(), [&](PyObject* item) { return holds(item, is_meant, 2); });
  return std::any_of(grads_->begin(), grads_->end(), [&](const Tensor& grad) { return grad && is_meant(*grad); }) ||
         std::any_of(node_->saved.begin(), node_->saved.end(),
                     [&](const Saved& saved) { return !saved.unpack && holds(saved.value.ptr(), is_meant, 0); });
}

template <class F>
void InUse::require_none(std::string_view op, Asker asker, F is_meant) {
  bool is_asker = asker == kThisOp, is_under_hook = false;
  for (const InUse* user = latest_; user; user = user->earlier_) {
    const bool is_ours = user->thread_ == &thread_state();
    is_under_hook |= is_ours && user->kind_ == kHook;
    if (is_ours && (std::exchange(is_asker, false) || is_under_hook || user->kind_ == kPython)) continue;
    require(!user->uses(is_meant), op, ": the tensor is in use by an op ",
            is_ours ? "that this code has interrupted" : "on another thread",
            ", so its shape, dtype and storage cannot change now");
  }
}

void InUse::require_idle(std::string_view op, const Tensor& tensor, Asker asker) {
  require_none(op, asker, [&](const TensorObject& used) { return &used == tensor.get(); });
}

void InUse::require_idle(std::string_view op, const Storage& storage, Asker asker) {
  require_none(op, asker, [&](const TensorObject& used) { return used.storage.get() == &storage; });
}

void InUse::retain_storage(const Tensor& tensor) {
  for (InUse* user = latest_; user; user = user->earlier_)
    if (user->uses([&](const TensorObject& used) { return &used == tensor.get(); }))
      user->retained_.push_back(tensor->storage);
}

}  // namespace tt
