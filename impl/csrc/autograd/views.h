// Views. A view holds its root and shares its version counter. A write through a view puts one node on the root,
// and every view of that root then rebuilds its own node, from geometry alone, when it is next asked for it.
#pragma once

#include "autograd/node.h"

namespace tt {

// A view with no history yet; the op gives it one through Recording::finish_view. The geometry is trusted.
Tensor make_view(const Tensor& source, Geometry geometry);
// Marks views that share one node, such as split's.
void mark_as_several(Tensors views);

// The tensor's node, brought up to date.
const Ref<Node>& grad_fn(const Tensor& tensor);
// While set, require_writable shows it each tensor that is about to be written.
extern PyObject* write_observer;
// Raises if the tensor may not be written; `recorded` tells whether the write would enter the graph.
void require_writable(const Tensor& tensor, bool recorded);
// Makes the edge the history of a tensor that was just written.
void rebase_history(const Tensor& tensor, Edge edge);

// The gradient of a tensor laid out as `input`, given that of another window on the same storage.
Tensor as_strided_backward(const Tensor& grad, const Geometry& input, const Geometry& output);

}  // namespace tt
