// A node of the backward graph. Like a tensor it is a Python object, so the cycle collector sees the whole graph.
#pragma once

#include <functional>

#include "core/tensor.h"

namespace tt {

// Where a gradient goes: to output `index` of the op that `node` stands for. No node means that none is needed.
struct Edge {
  Ref<Node> node;
  int32_t index = 0;
};

// What the gradient of one output must look like.
struct OutputInfo {
  Dims sizes;
  DType dtype = DType::Float32;
  bool any_dtype = false;
  bool is_meta = false;
};

// A tensor kept for backward. An output is kept without its node, which would make a cycle.
struct Saved {
  Object value;   // the tensor, or what a pack hook made of it
  Object unpack;  // that hook's inverse
  Edge history;   // of a packed input
  int64_t version = 0;
  int32_t output = -1;
  // An unpack hook or an assignment to `.data` can put any tensor in this one's place, and fused kernels trust these.
  DType dtype{};
  bool is_contiguous = false;
  uint64_t shape_hash = 0;
};

using Gradients = SmallVector<Tensor, 3>;

class Backward;
// Its captures are the node's attributes. It never captures a tensor, which the collector could not see.
using Rule = std::function<void(Backward&)>;

struct NodeFields {
  const char* name = "";  // "MulBackward0"; a node made in Python is named by its class
  Rule rule;
  SmallVector<Edge, 2> edges;  // one for each input
  SmallVector<OutputInfo, 1> outputs;
  SmallVector<Saved, 2> saved;
  Tensor leaf;      // an accumulator's
  Ref<Node> inner;  // the op that wrote through a view
  Object hooks;     // a torchtwin.autograd._hooks.NodeHooks
  uint64_t sequence = 0;
  bool is_released = false;
  // The engine's scratch space while it lays out a run.
  uint64_t seen_in_run = 0;
  int64_t task = 0;
};

struct NodeHeader {
  PyObject head;
  PyObject* dict;
  PyObject* weakrefs;
};

struct Node : NodeHeader, NodeFields {};

extern PyTypeObject* node_type;
extern bool anomaly_mode, anomaly_checks_nan;

Ref<Node> new_node(const char* name, PyTypeObject* type = node_type);
const char* node_name(const Node& node);
// The node as Python should see it, with a class that bears its name.
Object expose(const Ref<Node>& node);

Edge gradient_edge(const Tensor& tensor);
// Adds an output to the node, and returns its index. An undefined tensor holds a place.
int32_t add_output(Node& node, const Tensor& output);
// Makes the edge the tensor's history, taking a retained gradient along.
void set_history(const Tensor& tensor, Edge edge);

// `output` is the tensor's index among the node's outputs, or -1 for an input.
void seal_saved(Saved& saved, int32_t output);
Tensor unpack_saved(Node& node, int64_t index);
void release_saved(Node& node);

// What a rule works with. Gradients that it gives are summed and cast to the inputs' shapes and dtypes afterwards.
class Backward {
 public:
  Backward(Node& node, Gradients& grads, Span<bool> needed)
      : node(node), grads(grads), needed(needed), results(node.edges.size()) {}

  // With several outputs, one that was not used has an undefined gradient.
  const Tensor& grad(int64_t output = 0) const { return grads[output]; }
  Tensor grad_or_zeros(int64_t output) const;
  bool needs(int64_t input) const { return needed[input]; }
  Tensor saved(int64_t index) const { return unpack_saved(node, index); }
  // The shape and dtype of an input that needs a gradient.
  const OutputInfo& input(int64_t input) const { return node.edges[input].node->outputs[node.edges[input].index]; }
  void give(int64_t input, Tensor gradient) { results[input] = std::move(gradient); }

  Node& node;
  Gradients& grads;
  const Span<bool> needed;
  Gradients results;
};

}  // namespace tt
