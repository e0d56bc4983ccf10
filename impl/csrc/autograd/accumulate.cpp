#include "autograd/accumulate.h"

#include <pthread.h>

#include <chrono>
#include <thread>

#include "autograd/in_use.h"
#include "autograd/required_ops.h"
#include "core/map.h"

namespace tt {
namespace {

bool is_sparse(const Tensor& tensor) { return tensor->traits & kSparse; }

bool is_private(const Tensor& tensor) {
  return tensor.is_unique() && !tensor->traits && tensor->storage.is_unique() && !tensor->storage->owner &&
         !tensor->is_inference && (tensor.is_contiguous() || is_dense(tensor.sizes(), tensor.strides()));
}

// A gradient is laid out like its leaf, or is contiguous if the leaf has gaps or repeats.
Dims gradient_strides(const Tensor& leaf) {
  return is_dense(leaf.sizes(), leaf.strides()) ? leaf.strides() : contiguous_strides(leaf.sizes());
}

bool has_gradient_layout(const Tensor& gradient, const Tensor& leaf) {
  if (!leaf.is_contiguous() && !is_dense(leaf.sizes(), leaf.strides())) return gradient.is_contiguous();
  for (int64_t d = 0; d < leaf.dim(); ++d)
    if (leaf.sizes()[d] == 1 ? gradient.strides()[d] == 0 : gradient.strides()[d] != leaf.strides()[d]) return false;
  return true;
}

Tensor first_gradient(const Tensor& leaf, Tensor gradient) {
  if (is_sparse(gradient) || is_handled(gradient)) return call("clone", gradient);
  if (!grad_enabled() && gradient.is_unique() && has_gradient_layout(gradient, leaf))
    return gradient->base || gradient.requires_grad() ? detach(gradient) : gradient;
  const Tensor copy = empty_strided(leaf.sizes(), gradient_strides(leaf), gradient.dtype(), gradient.is_meta());
  copy_(copy, gradient);
  copy->counter->value = 0;
  return copy;
}

Tensor sum_of(const Tensor& a, const Tensor& b) {
  return is_sparse(a) ? call("add", b, a) : is_sparse(b) ? call("add", a, b) : a + b;
}

void add_into(const Tensor& total, const Tensor& addend) {
  if (is_sparse(addend))
    call("Tensor.add_", total, addend);
  else
    add_(total, addend);
}

// One thread's turn to add into a leaf's gradient. Large kernels release the GIL, and without turns two backward
// passes would then overwrite each other's sums. The GIL guards the list of turns.
class Turn {
 public:
  explicit Turn(const Tensor& leaf) : leaf_(leaf.ptr()), thread_(&thread_state()) {
    const auto is_rival = [this](const Turn* other) { return other->leaf_ == leaf_ && other->thread_ != thread_; };
    while (std::any_of(taken().begin(), taken().end(), is_rival)) {
      const Unlocked unlocked(INT64_MAX, {});
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    taken().push_back(this);
  }
  Turn(const Turn&) = delete;
  ~Turn() { std::erase(taken(), this); }

 private:
  static std::vector<const Turn*>& taken() {
    // The threads that hold turns do not live on in a forked child.
    static auto& turns = (pthread_atfork(nullptr, nullptr, [] { taken().clear(); }), *new std::vector<const Turn*>);
    return turns;
  }

  const PyObject* leaf_;
  const ThreadState* thread_;
};

}  // namespace

Ref<Node> accumulator_of(const Tensor& leaf) {
  if (leaf->stands_for) return leaf->stands_for;
  // A node with no references is only waiting for its turn to be freed. One for an earlier shape stays with its graphs.
  if (Node* const known = leaf->accumulator; known && Py_REFCNT(known) > 0 && known->outputs[0].sizes == leaf.sizes())
    return Ref<Node>::borrow(known);
  Ref<Node> node = new_node("AccumulateGrad");
  node->leaf = leaf;
  node->sequence = UINT64_MAX;  // runs as soon as it can, which frees its gradient early
  OutputInfo& info = node->outputs[add_output(*node, leaf)];
  info.any_dtype = leaf->grad_dtype_rule == GradDType::Any;
  if (leaf->grad_dtype_rule == GradDType::Given) info.dtype = leaf->grad_dtype;
  leaf->accumulator = node.get();
  return node;
}

void add_gradient(Tensor& total, Tensor addend) {
  if (!addend) return;
  if (!total)
    total = std::move(addend);
  else if (!grad_enabled() && is_private(total) && !is_handled(addend) && total.dtype() == addend.dtype())
    add_into(total, addend);
  else
    total = sum_of(total, addend);
}

void accumulate_into_leaf(const Tensor& leaf, Tensor gradient) {
  require(gradient.sizes() == leaf.sizes(), "backward: a gradient of shape ", gradient.sizes(),
          " reached a leaf whose shape has since become ", leaf.sizes());
  const Turn turn(leaf);
  const Tensor held = leaf->grad;
  PyObject* const operands[] = {leaf.ptr(), held.ptr()};
  const InUse in_use(is_sparse(gradient) ? InUse::kPython : InUse::kNative, {operands, 2});
  if (!held)
    leaf->grad = first_gradient(leaf, std::move(gradient));
  else if (grad_enabled() || (is_sparse(held) && !is_sparse(gradient)) || (is_handled(gradient) && !is_handled(held)))
    leaf->grad = sum_of(held, gradient);
  else
    add_into(held, gradient);
}

}  // namespace tt
