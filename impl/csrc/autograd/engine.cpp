#include "autograd/engine.h"

#include <queue>

#include "autograd/accumulate.h"
#include "autograd/in_use.h"
#include "autograd/required_ops.h"
#include "autograd/saved.h"
#include "autograd/views.h"

namespace tt {
namespace {

// Brings a gradient to the shape and dtype that its edge expects.
Tensor fit_to_edge(Tensor gradient, const Edge& edge, const char* giver, int64_t position) {
  const OutputInfo& info = edge.node->outputs[edge.index];
  if (gradient.sizes() != info.sizes) {
    require(expands_to(info.sizes, gradient.sizes()), giver, ": gradient ", position, " has shape ", gradient.sizes(),
            ", which does not suit an input of shape ", info.sizes);
    gradient = sum_to(gradient, info.sizes);
  }
  if (info.any_dtype || gradient.dtype() == info.dtype) return gradient;
  if (gradient->traits & kSparse) return call("Tensor._cast", gradient, info.dtype);
  return to(is_complex(gradient.dtype()) && !is_complex(info.dtype) ? real(gradient) : gradient, info.dtype);
}

void fit_to_edges(Node& node, Gradients& results, Span<bool> needed) {
  for (int64_t i = 0; i < results.size(); ++i) {
    if (!needed[i])
      results[i].reset();
    else if (results[i])
      results[i] = fit_to_edge(std::move(results[i]), node.edges[i], node_name(node), i);
  }
}

Object as_tuple(const Gradients& gradients) {
  return tuple_of(gradients, [](const Tensor& gradient) { return gradient.or_none(); });
}

// Replaces the gradients by those that Python gives back for them.
void take_from(const Object& tuple, Gradients& gradients) {
  require(PyTuple_Check(tuple.ptr()) && PyTuple_GET_SIZE(tuple.ptr()) == gradients.size(), "backward: expected ",
          gradients.size(), " gradients from a hook");
  for (int64_t i = 0; i < gradients.size(); ++i) gradients[i] = from_python<OptionalTensor>(items_of(tuple.ptr())[i]);
}

class Pass;
thread_local Pass* current_pass = nullptr;

class Pass {
 public:
  Pass(Span<Edge> roots, Span<Edge> targets, BackwardOptions options)
      : options_(options), has_targets_(!targets.empty()), results_(options.accumulate ? 0 : targets.size()) {
    static uint64_t last_id = 0;
    id = ++last_id;
    // No Python code runs while the graph is laid out, so no other pass can disturb the marks on its nodes.
    for (const Edge& root : roots) root_tasks_.push_back(reach(root.node));
    for (size_t t = 0; t < tasks_.size(); ++t) {
      tasks_[t].first_edge = edge_tasks_.size();
      for (const Edge& edge : tasks_[t].node->edges) edge_tasks_.push_back(edge.node ? reach(edge.node) : -1);
    }
    if (has_targets_) keep_paths_to(targets);
  }

  TensorList run(Span<Edge> roots, Tensors seeds) {
    const Scoped<Pass*> current(current_pass, this);
    const Scoped<bool> grad_mode(thread_state().grad_enabled, options_.create_graph);
    // A lone root's hooks see its gradient even if nothing that is asked for lies beyond it.
    if (roots.size() == 1 && !tasks_[0].is_wanted()) tasks_[0].is_captured = true;
    for (int64_t i = 0; i < roots.size(); ++i)
      deliver(root_tasks_[i], roots[i].index, seeds[i] ? fit_to_edge(seeds[i], roots[i], "backward", i) : Tensor());
    for (int64_t steps = 1; !ready_.empty(); ++steps) {
      Task& task = tasks_[ready_.top().second];
      ready_.pop();
      const Ref<Node> node = std::move(task.node);
      try {
        run_task(task, node);
      } catch (...) {
        if (anomaly_mode) report_anomaly(node);
        throw;
      }
      if (steps % 16 == 0) check_status(PyErr_CheckSignals());
    }
    for (size_t i = 0; i < callbacks.size(); ++i) call_object(Object(callbacks[i]), {});
    return std::move(results_);
  }

  bool will_run(const Node& node) const {
    return std::any_of(tasks_.begin(), tasks_.end(),
                       [&](const Task& task) { return task.address == &node && task.is_wanted(); });
  }
  bool accumulates_everywhere() const { return !has_targets_; }

  uint64_t id;
  std::vector<Object> callbacks;

 private:
  struct Task {
    Ref<Node> node;
    const Node* address;
    Gradients grads;
    int64_t first_edge = 0, waiting_for = 0;
    bool runs = true, is_captured = false;

    bool is_wanted() const { return runs || is_captured; }
  };
  struct Capture {
    int64_t task, output, place;
  };

  int64_t reach(const Ref<Node>& node) {
    if (node->seen_in_run != id) {
      node->seen_in_run = id;
      node->task = tasks_.size();
      tasks_.push_back({node, node.get(), Gradients(node->outputs.size())});
    }
    ++tasks_[node->task].waiting_for;
    return node->task;
  }

  Span<int64_t> edge_tasks(const Task& task, const Node& node) const {
    return {edge_tasks_.data() + task.first_edge, node.edges.size()};
  }

  void keep_paths_to(Span<Edge> targets) {
    for (Task& task : tasks_) task.runs = false;
    for (int64_t i = 0; i < targets.size(); ++i) {
      const Ref<Node>& node = targets[i].node;
      if (!node || node->seen_in_run != id) continue;
      (options_.accumulate ? tasks_[node->task].runs : tasks_[node->task].is_captured) = true;
      if (!options_.accumulate) captures_.push_back({node->task, targets[i].index, i});
    }
    std::sort(captures_.begin(), captures_.end(), [](const Capture& a, const Capture& b) { return a.task < b.task; });
    std::vector<int64_t> order, arrivals(tasks_.size());
    const auto arrive = [&](int64_t t) {
      if (t >= 0 && ++arrivals[t] == tasks_[t].waiting_for) order.push_back(t);
    };
    for (int64_t t : root_tasks_) arrive(t);
    for (size_t i = 0; i < order.size(); ++i)
      for (int64_t t : edge_tasks(tasks_[order[i]], *tasks_[order[i]].node)) arrive(t);
    for (auto t = order.rbegin(); t != order.rend(); ++t)
      for (int64_t next : edge_tasks(tasks_[*t], *tasks_[*t].node))
        tasks_[*t].runs |= next >= 0 && tasks_[next].is_wanted();
  }

  void deliver(int64_t t, int32_t output, Tensor gradient) {
    Task& task = tasks_[t];
    if (!task.is_wanted()) return;
    add_gradient(task.grads[output], std::move(gradient));
    // Later ops go first, so sums are made in PyTorch's order.
    if (--task.waiting_for == 0) ready_.emplace(task.node->sequence, t);
  }

  void run_task(Task& task, const Ref<Node>& node) {
    Gradients grads = std::move(task.grads);
    const Tensor leaf = node->leaf;
    if (leaf && leaf->hooks)
      grads[0] = from_python<OptionalTensor>(
          call_object(python_attribute("autograd._hooks", "run_tensor_hooks"), {leaf->hooks.ptr(), grads[0].ptr()})
              .ptr());
    if (node->hooks) take_from(call_method(node->hooks.ptr(), "on_arrival", {as_tuple(grads).ptr()}), grads);
    if (task.is_captured) {
      const int64_t t = &task - tasks_.data();
      auto capture =
          std::partition_point(captures_.begin(), captures_.end(), [t](const Capture& c) { return c.task < t; });
      for (; capture != captures_.end() && capture->task == t; ++capture)
        results_[capture->place] = grads[capture->output];
    }
    if (!task.runs) return;
    if (node->hooks) take_from(call_method(node->hooks.ptr(), "before", {as_tuple(grads).ptr()}), grads);

    const Span<int64_t> next = edge_tasks(task, *node);
    SmallVector<bool, 8> needed;
    for (int64_t t : next) needed.push_back(t >= 0 && tasks_[t].is_wanted());
    const bool hooks_after = node->hooks && call_method(node->hooks.ptr(), "has_after").ptr() == Py_True;
    const bool is_sole = hooks_after && leaf && grads[0] && grads[0].is_unique() && !grad_enabled();
    const Object arrived = hooks_after ? as_tuple(grads) : Object();
    // Keeping a gradient for the hooks does not stop its memory from becoming `.grad`.
    if (is_sole) grads[0] = detach(grads[0]);
    Gradients results;
    if (!leaf) {
      results = apply_rule(*node, grads, needed);
    } else {
      require(!grads[0] || !grad_fn(leaf),
              "backward: a leaf of this graph has since been written by an op that requires grad");
      if (grads[0] && leaf->wants_grad) accumulate_into_leaf(leaf, std::move(grads[0]));
      if (leaf->post_accumulate_hooks)
        call_object(python_attribute("autograd._hooks", "run_post_accumulate_hooks"), {leaf.ptr()});
    }
    grads.clear();
    if (hooks_after) {
      take_from(call_method(node->hooks.ptr(), "after", {as_tuple(results).ptr(), arrived.ptr()}), results);
      fit_to_edges(*node, results, needed);
    }
    if (!options_.retain_graph) release_saved(*node);
    if (anomaly_mode && anomaly_checks_nan)
      call_object(python_attribute("autograd.anomaly_mode", "_refuse_nan"),
                  {expose(node).ptr(), as_tuple(results).ptr()});
    for (int64_t i = 0; i < next.size(); ++i)
      if (next[i] >= 0) deliver(next[i], node->edges[i].index, std::move(results[i]));
  }

  // Shows where the failing node was made, and lets its error go on.
  static void report_anomaly(const Ref<Node>& node) {
    raise_in_python();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (guarded_status(
            [&] { call_object(python_attribute("autograd.anomaly_mode", "_show_origin"), {expose(node).ptr()}); }))
      PyErr_Clear();
    PyErr_Restore(type, value, traceback);
    throw PythonError();
  }

  BackwardOptions options_;
  bool has_targets_;
  TensorList results_;
  std::vector<Task> tasks_;
  std::vector<int64_t> root_tasks_, edge_tasks_;
  std::vector<Capture> captures_;
  using Ready = std::pair<uint64_t, int64_t>;  // a node's sequence number, and its task
  // Accumulators all tie. Leaving ties to the heap runs them, and so their hooks, in PyTorch's order.
  struct IsEarlier {
    bool operator()(const Ready& a, const Ready& b) const { return a.first < b.first; }
  };
  std::priority_queue<Ready, std::vector<Ready>, IsEarlier> ready_;
};

Gradients run_rule(Node& node, Gradients& grads, Span<bool> needed) {
  Backward backward(node, grads, needed);
  if (!*node.name) {
    const Object flags = tuple_of(needed, [](bool flag) { return to_python(flag); });
    take_from(call_method(&node.head, "_run", {as_tuple(grads).ptr(), flags.ptr()}), backward.results);
  } else {
    const InUse in_use(node, grads);
    const bool has_gradient = std::any_of(grads.begin(), grads.end(), [](const Tensor& grad) { return bool(grad); });
    // The node of a write through a view leaves the checking of saved tensors to the op inside it.
    if (has_gradient || !node.inner) require_saved_intact(node);
    if (has_gradient && (node.inner || std::find(needed.begin(), needed.end(), true) != needed.end())) {
      // Rules are written for dense gradients.
      for (Tensor& grad : grads)
        if (grad && grad->traits & kSparse) grad = call("Tensor.to_dense", grad);
      std::optional<Sketching> on_meta;
      if (!node.outputs.empty() && node.outputs[0].is_meta) on_meta.emplace(true);
      node.rule(backward);
    }
  }
  fit_to_edges(node, backward.results, needed);
  return std::move(backward.results);
}

}  // namespace

Gradients apply_rule(Node& node, Gradients& grads, Span<bool> needed) {
  if (!has_interpreters) [[likely]]
    return run_rule(node, grads, needed);
  std::optional<Observation> observation;
  if (thread_state().watched & kObserved) observation.emplace(join({"node ", node_name(node)}), Span<PyObject*>());
  try {
    return run_rule(node, grads, needed);
  } catch (const PythonError&) {
    if (std::none_of(grads.begin(), grads.end(), is_handled) || !is_hollow_refusal()) throw;
    PyErr_Clear();
  }
  Gradients results(node.edges.size());
  const Object flags = tuple_of(needed, [](bool flag) { return to_python(flag); });
  take_from(call_object(python_attribute("_transforms.reverse", "rule_by_samples"),
                        {&node.head, as_tuple(grads).ptr(), flags.ptr()}),
            results);
  return results;
}

TensorList run_backward(Span<Edge> roots, Tensors seeds, Span<Edge> targets, BackwardOptions options) {
  return Pass(roots, targets, options).run(roots, seeds);
}

uint64_t current_backward_id() { return current_pass ? current_pass->id : 0; }

bool backward_will_run(const Node& node) {
  require(current_pass, "only a running backward pass knows which nodes it will reach");
  return current_pass->will_run(node);
}

bool backward_accumulates_everywhere() { return !current_pass || current_pass->accumulates_everywhere(); }

void call_after_backward(Object callback) {
  require(current_pass, "queue_callback: no backward pass is running");
  current_pass->callbacks.push_back(std::move(callback));
}

}  // namespace tt
