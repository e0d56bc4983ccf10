#include "autograd/views.h"

#include "autograd/engine.h"
#include "autograd/required_ops.h"
#include "core/map.h"

namespace tt {

PyObject* write_observer = nullptr;

namespace {

// All that sets a view apart from its root.
struct Window {
  Geometry geometry;
  bool complex;
  uint8_t flips;

  explicit Window(const Tensor& tensor)
      : geometry(tensor.geometry()), complex(is_complex(tensor.dtype())), flips(tensor->traits & (kConj | kNeg)) {}

  // The geometry of a complex tensor's real and imaginary parts.
  Geometry in_reals() const {
    if (!complex) return geometry;
    Geometry parts = geometry;
    for (int64_t& stride : parts.strides) stride *= 2;
    parts.sizes.push_back(2), parts.strides.push_back(1), parts.offset *= 2;
    return parts;
  }
};

Tensor flipped(Tensor tensor, uint8_t flips) {
  if (flips & kConj) tensor = conj(tensor);
  return flips & kNeg ? neg_view(tensor) : tensor;
}

// The same view of `stand_in`, a fresh tensor with the root's sizes and strides.
Tensor replay(const Tensor& stand_in, const Window& root, const Window& window) {
  const bool same_kind = root.complex == window.complex;
  const Geometry from = same_kind ? root.geometry : root.in_reals(),
                 to = same_kind ? window.geometry : window.in_reals();
  Tensor result = same_kind || !root.complex ? stand_in : view_as_real(stand_in);
  result = as_strided(result, to.sizes, to.strides, to.offset - from.offset);
  return flipped(same_kind || !window.complex ? result : view_as_complex(result), window.flips);
}

Tensor view_backward(const Tensor& grad, const Window& root, const Window& window) {
  const Tensor physical = resolved(flipped(grad, window.flips));
  if (root.complex == window.complex)
    return flipped(as_strided_backward(physical, root.geometry, window.geometry), root.flips);
  const Tensor parts =
      as_strided_backward(window.complex ? view_as_real(physical) : physical, root.in_reals(), window.in_reals());
  return flipped(root.complex ? view_as_complex(clone(parts, MemoryFormat::Contiguous)) : parts, root.flips);
}

// The root's gradient passes through, but for the part under the view, which goes through the op that wrote it.
void write_through_view(Backward& b, const Window& root, const Window& window) {
  const Tensor& grad = b.grad();
  const Tensor physical = is_handled(grad)
                              ? call("Tensor.new_empty_strided", grad, root.geometry.sizes, root.geometry.strides)
                              : empty_strided(root.geometry.sizes, root.geometry.strides, grad.dtype(), grad.is_meta());
  copy_(physical, flipped(grad, root.flips));
  const Tensor part = replay(physical, root, window);
  const Ref<Node> inner = b.node.inner;
  Gradients grads(inner->outputs.size());
  grads[0] = clone(part, MemoryFormat::Contiguous);
  SmallVector<bool, 8> needed(b.needed.begin(), b.needed.end());
  for (int64_t i = 0; i < needed.size(); ++i) needed[i] &= bool(inner->edges[i].node);
  b.results = apply_rule(*inner, grads, needed);
  if (!b.needs(0)) return;
  if (b.results[0])
    copy_(part, b.results[0]);
  else
    zero_(part);
  b.give(0, flipped(physical, root.flips));
}

// A flat tensor of `length` into which each element of `values` is added at its place under `geometry`.
Tensor scatter_by_geometry(const Tensor& values, const Geometry& geometry, int64_t length) {
  const bool overlaps = may_overlap(geometry.sizes, geometry.strides);
  if (is_seen(values) && !overlaps) {
    const Tensor flat = new_zeros(values, {length});
    copy_(as_strided(flat, geometry.sizes, geometry.strides, geometry.offset), values);
    return flat;
  }
  Recording recording("AsStridedScatterBackward0", {values});
  const Tensor flat = zeros({length}, overlaps ? compute_dtype(values.dtype()) : values.dtype(), values.is_meta());
  const Tensor places = shallow_copy(flat, geometry);
  if (!overlaps) {
    copy_(places, values);
  } else if (!values.is_meta()) {
    const Tensor source = dense(values, flat.dtype());
    const StridedLoop walk(source.sizes(),
                           {loop_operand(places, source.sizes()), loop_operand(source, source.sizes())});
    dispatch<kWideFloats | kComplex>("as_strided", flat.dtype(), [&]<class T>() {
      walk.for_each_run([](char* const* data, const int64_t* steps, int64_t n) {
        for (int64_t i = 0; i < n; ++i)
          *reinterpret_cast<T*>(data[0] + i * steps[0]) += *reinterpret_cast<T*>(data[1] + i * steps[1]);
      });
    });
  }
  return recording.finish(to(flat, values.dtype()), [geometry](Backward& b) {
    const Tensor grad = clone(b.grad(), MemoryFormat::Contiguous);
    b.give(0, as_strided(grad, geometry.sizes, geometry.strides, geometry.offset));
  });
}

[[noreturn]] void refuse_rewrite(const Tensor& view) {
  const char* const reasons[] = {"", "was made in no_grad mode", "was made in inference mode",
                                 "is one of several that one op returned", "was returned by a custom Function"};
  fail("this view ", reasons[static_cast<int>(view->origin)],
       ", so neither it nor its base may be modified inplace while gradients are recorded; clone it first");
}

}  // namespace

Tensor make_view(const Tensor& source, Geometry geometry) {
  Tensor view = shallow_copy(source, std::move(geometry));
  if (source->is_inference) return view;
  share_version(view, source);
  view->base = source->base ? source->base : source;
  view->grad_fn_version = view.version();
  const ThreadState& state = thread_state();
  view->origin = state.inference ? ViewOrigin::Inference : state.grad_enabled ? source->origin : ViewOrigin::NoGrad;
  return view;
}

void mark_as_several(Tensors views) {
  for (const Tensor& view : views)
    if (view->base && view->origin == ViewOrigin::Ordinary) view->origin = ViewOrigin::OneOfSeveral;
}

const Ref<Node>& grad_fn(const Tensor& tensor) {
  const bool is_stale = tensor->base && tensor->grad_fn_version != tensor.version();
  if (!is_stale || (!tensor->grad_fn && !tensor->base.requires_grad())) return tensor->grad_fn;
  if (tensor->origin != ViewOrigin::Ordinary) refuse_rewrite(tensor);
  const Tensor root = tensor->base;
  const Ref<Node> node = new_node("AsStridedBackward0");
  node->edges.push_back(gradient_edge(root));
  node->rule = [root = Window(root), window = Window(tensor)](Backward& b) {
    b.give(0, view_backward(b.grad(), root, window));
  };
  set_history(tensor, {node, add_output(*node, tensor)});
  return tensor->grad_fn;
}

void require_writable(const Tensor& tensor, bool recorded) {
  require(!tensor->is_inference || thread_state().inference,
          "a tensor made in inference mode cannot be modified inplace outside it; clone it first");
  if (write_observer) [[unlikely]]
    call_object(Object::borrow(write_observer), {tensor.ptr()});
  if (!recorded) return;
  if (const Tensor& root = tensor->base) {
    if (tensor->origin != ViewOrigin::Ordinary) refuse_rewrite(tensor);
    require(root->grad_fn || !tensor.requires_grad(),
            "a view of a leaf that requires grad cannot be modified inplace; write to it under no_grad");
  }
  require(!tensor->wants_grad || grad_fn(tensor),
          "a leaf that requires grad cannot be modified inplace; write to it under no_grad");
}

void rebase_history(const Tensor& tensor, Edge edge) {
  const Tensor root = tensor->base;
  if (!root) return set_history(tensor, std::move(edge));
  const Ref<Node> node = new_node("CopySlices");
  node->edges = edge.node->edges;
  node->edges[0] = gradient_edge(root);
  node->inner = std::move(edge.node);
  node->rule = [root = Window(root), window = Window(tensor)](Backward& b) { write_through_view(b, root, window); };
  set_history(root, {node, add_output(*node, root)});
  tensor->grad_fn_version = -1;
  grad_fn(tensor);
}

Tensor as_strided_backward(const Tensor& grad, const Geometry& input, const Geometry& output) {
  if (count_elements(input.sizes) == 0 || count_elements(output.sizes) == 0)
    return zeros(input.sizes, grad.dtype(), grad.is_meta());
  const int64_t start = std::min(input.offset, output.offset), length = std::max(extent(input), extent(output)) - start;
  Tensor flat = scatter_by_geometry(grad, {output.sizes, output.strides, output.offset - start}, length);
  const Geometry window{input.sizes, input.strides, input.offset - start};
  // Elements of the input that share a place share its gradient.
  if (may_overlap(input.sizes, input.strides))
    flat = flat / scatter_by_geometry(full(input.sizes, 1, grad.dtype(), grad.is_meta()), window, length);
  return as_strided(flat, window.sizes, window.strides, window.offset);
}

}  // namespace tt
