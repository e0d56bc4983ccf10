// The views that change only sizes, strides and offset.
#include "autograd/views.h"

#include "ops/framework/basic.h"

namespace tt {
namespace {

template <class F>
Tensor recorded_view(const char* node, const Tensor& input, Geometry geometry, F&& rule) {
  Tensor result = make_view(input, std::move(geometry));
  return Recording(node, {input}).finish_view(std::move(result), std::forward<F>(rule));
}

void reshape_back(Backward& b) { b.give(0, reshape(b.grad(), b.input(0).sizes)); }
void pass_on(Backward& b) { b.give(0, b.grad()); }

Tensor zeros_for_input(const Backward& b) { return new_zeros(b.grad(), b.input(0).sizes); }

// Fills in a size given as -1.
Dims infer_sizes(const char* op, const Dims& given, int64_t numel) {
  Dims sizes = given;
  int64_t* open = std::find(sizes.begin(), sizes.end(), -1);
  if (open != sizes.end()) {
    *open = 1;
    require(std::find(open, sizes.end(), -1) == sizes.end(), op, ": only one size of ", given, " may be -1");
    const int64_t rest = count_elements(sizes);
    require(rest > 0 && numel % rest == 0, op, ": no one size in place of -1 makes ", given, " hold ", numel,
            " elements");
    *open = numel / rest;
  }
  require(count_elements(sizes) == numel, op, ": shape ", sizes, " needs ", count_elements(sizes),
          " elements, but the tensor has ", numel);
  return sizes;
}

Tensor squeeze_dims(const char* node, const Tensor& input, const Dims& dims) {
  if (is_seen(input)) return call("squeeze", input, dims);
  const Dims chosen = wrap_dims("squeeze", dims, input.dim());
  Geometry geometry = input.geometry();
  for (int64_t d = input.dim() - 1; d >= 0; --d)
    if (input.sizes()[d] == 1 && std::find(chosen.begin(), chosen.end(), d) != chosen.end())
      geometry.sizes.erase(d), geometry.strides.erase(d);
  // A leaf would adopt a new view of the caller's gradient, and later add into it.
  const bool is_unchanged = geometry.sizes.size() == input.sizes().size();
  return recorded_view(node, input, std::move(geometry), is_unchanged ? pass_on : reshape_back);
}

Tensor squeeze_all(const Tensor& input) {
  Dims dims;
  for (int64_t d = 0; d < input.dim(); ++d) dims.push_back(d);
  return squeeze_dims("SqueezeBackward0", input, dims);
}

Tensor swapped(const char* node, const Tensor& input, int64_t a, int64_t b) {
  if (is_seen(input)) return call("transpose", input, a, b);
  a = wrap_dim("transpose", a, input.dim()), b = wrap_dim("transpose", b, input.dim());
  Geometry geometry = input.geometry();
  if (a != b) std::swap(geometry.sizes[a], geometry.sizes[b]), std::swap(geometry.strides[a], geometry.strides[b]);
  return recorded_view(node, input, std::move(geometry),
                       [a, b](Backward& back) { back.give(0, transpose(back.grad(), a, b)); });
}

Tensor t(const Tensor& input) {
  require(input.dim() <= 2, "t: expected at most 2 dimensions, got shape ", input.sizes(), "; use transpose()");
  return swapped("TBackward0", input, 0, -1);
}

Tensor flatten(const Tensor& input, int64_t first, int64_t last) {
  first = wrap_dim("flatten", first, input.dim()), last = wrap_dim("flatten", last, input.dim());
  require(first <= last, "flatten: start_dim ", first, " comes after end_dim ", last);
  if (input.dim() == 0) return reshape(input, {1});
  if (first == last) return input;
  Dims sizes = input.sizes();
  for (; last > first; --last) sizes[first] *= sizes[last], sizes.erase(last);
  return reshape(input, sizes);
}

Tensor unflatten(const Tensor& input, int64_t dim, const Dims& given) {
  dim = wrap_dim("unflatten", dim, input.dim());
  require(input.dim() > 0 && !given.empty(), "unflatten: cannot split a dimension of ", input.sizes(), " into ", given);
  Dims sizes = input.sizes();
  const Dims parts = infer_sizes("unflatten", given, sizes[dim]);
  sizes.erase(dim);
  for (int64_t size : parts) sizes.insert(dim++, size);
  return view(input, sizes);
}

Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination) {
  require(source.size() == destination.size(), "movedim: source ", source, " and destination ", destination,
          " differ in length");
  const Dims from = wrap_dims("movedim", source, input.dim()), to = wrap_dims("movedim", destination, input.dim());
  if (input.dim() == 0) return alias(input);
  Dims order(input.dim(), -1);
  for (int64_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int64_t d = 0; d < input.dim(); ++d)
    if (std::find(from.begin(), from.end(), d) == from.end()) *std::find(order.begin(), order.end(), -1) = d;
  return permute(input, order);
}

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  if (is_seen(input)) return call("diagonal", input, offset, dim1, dim2);
  dim1 = wrap_dim("diagonal", dim1, input.dim()), dim2 = wrap_dim("diagonal", dim2, input.dim());
  require(dim1 != dim2, "diagonal: dim1 and dim2 are both ", dim1);
  const int64_t rows = input.sizes()[dim1], columns = input.sizes()[dim2];
  offset = std::clamp(offset, -rows, columns);
  const int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0);
  Geometry geometry = input.geometry();
  geometry.sizes.push_back(std::min(rows - row, columns - column));
  geometry.strides.push_back(input.strides()[dim1] + input.strides()[dim2]);
  if (geometry.sizes.back()) geometry.offset += row * input.strides()[dim1] + column * input.strides()[dim2];
  for (int64_t d : {std::max(dim1, dim2), std::min(dim1, dim2)}) geometry.sizes.erase(d), geometry.strides.erase(d);
  return recorded_view("DiagonalBackward0", input, std::move(geometry), [offset, dim1, dim2](Backward& b) {
    const Tensor whole = zeros_for_input(b);
    copy_(diagonal(whole, offset, dim1, dim2), b.grad());
    b.give(0, whole);
  });
}

Tensor unfold(const Tensor& input, int64_t dim, int64_t size, int64_t step) {
  if (is_seen(input)) return call("Tensor.unfold", input, dim, size, step);
  dim = wrap_dim("unfold", dim, input.dim());
  require(size >= 0 && size <= input.size(dim), "unfold: a window of ", size, " does not fit a dimension of ",
          input.size(dim));
  require(step > 0, "unfold: the step must be positive, got ", step);
  Geometry geometry = input.geometry();
  geometry.sizes.push_back(size), geometry.strides.push_back(input.stride(dim));
  if (input.dim()) geometry.sizes[dim] = (input.size(dim) - size) / step + 1, geometry.strides[dim] *= step;
  return recorded_view("UnfoldBackward0", input, std::move(geometry), [dim, size, step](Backward& b) {
    const Tensor whole = zeros_for_input(b);
    if (whole.dim() == 0) return b.give(0, sum(b.grad()));
    // Within a step's width, the windows do not overlap.
    for (int64_t start = 0; start < size; start += step) {
      const int64_t stop = start + std::min(step, size - start);
      add_(slice(unfold(whole, dim, size, step), -1, start, stop), slice(b.grad(), -1, start, stop));
    }
    b.give(0, whole);
  });
}

Tensor view_dtype(const Tensor& input, DType dtype) {
  require(!(input->traits & (kConj | kNeg)),
          "view: resolve the tensor's conjugation or negation before changing its dtype");
  Geometry geometry = input.geometry();
  if (const int64_t from = input.itemsize(), to = itemsize(dtype); from != to) {
    require(input.dim() > 0 && geometry.strides.back() == 1, "view: ", input.dtype(), " to ", dtype,
            " needs a last dimension of stride 1");
    const auto rescale = [&](int64_t& count) {
      require(count * from % to == 0, "view: shape ", input.sizes(), ", strides ", input.strides(), " and offset ",
              input.offset(), " do not divide into elements of ", dtype);
      count = count * from / to;
    };
    rescale(geometry.sizes.back()), rescale(geometry.offset);
    std::for_each(geometry.strides.begin(), geometry.strides.end() - 1, rescale);
  }
  const Tensor result = shallow_copy(input, std::move(geometry));
  result->dtype = dtype;
  share_version(result, input);
  return result;
}

// Repeats a tensor for each sample of a vmap. Whether the samples' gradients are then added up is known only in
// backward.
Tensor lift(const Tensor& input, int64_t dim, int64_t size, int64_t level) {
  dim = wrap_dim("_lift", dim, input.dim() + 1);
  Geometry geometry = input.geometry();
  geometry.sizes.insert(dim, size), geometry.strides.insert(dim, 0);
  count_elements(geometry.sizes);
  return recorded_view("LiftBackward0", input, std::move(geometry), [dim, level](Backward& b) {
    b.give(0, from_python<Tensor>(call_object(python_attribute("_transforms.reverse", "unlift"),
                                              {b.grad().ptr(), to_python(dim).ptr(), to_python(level).ptr()})
                                      .ptr()));
  });
}

const Family family([] {
  def("view(input, size)", view, kMethod | kView).kind("view linear");
  def("view(input, dtype)", view_dtype, kMethod | kView).kind("view");
  def(
      "view_as(input, other)", [](const Tensor& input, const Tensor& other) { return view(input, other.sizes()); },
      kMethod | kView)
      .kind("composite");
  def("reshape(input, shape)", reshape, kCommon | kView).kind("composite");
  def(
      "reshape_as(input, other)",
      [](const Tensor& input, const Tensor& other) { return reshape(input, other.sizes()); }, kMethod | kView)
      .kind("composite");
  def("flatten(input, start_dim=0, end_dim=-1)", flatten, kCommon | kView).kind("composite");
  def("unflatten(input, dim, sizes)", unflatten, kCommon | kView).kind("composite");
  def("movedim(input, source, destination)", movedim, kCommon | kView).kind("composite").alias("moveaxis");
  def("diagonal(input, offset=0, dim1=0, dim2=1)", diagonal, kCommon | kView).kind("view along linear");
  def("unfold(input, dimension, size, step)", unfold, kMethod | kView).kind("view along linear");
  // `implicit` only tells PyTorch's tracer who asked for the broadcast.
  def(
      "expand(input, size, *, implicit=False)",
      [](const Tensor& input, const Dims& sizes, bool) { return expand(input, sizes); }, kMethod | kView)
      .kind("view linear");
  def("broadcast_to(input, size)", expand, kCommon | kView).kind("composite");
  def(
      "expand_as(input, other)", [](const Tensor& input, const Tensor& other) { return expand(input, other.sizes()); },
      kMethod | kView)
      .kind("composite");
  def("permute(input, dims)", permute, kCommon | kView).kind("view linear");
  def("transpose(input, dim0, dim1)", transpose, kCommon | kInplace | kView)
      .kind("view along linear")
      .alias("swapdims");
  def("swapaxes(input, axis0, axis1)", transpose, kCommon | kInplace | kView).kind("view along linear");
  def("t(input)", t, kCommon | kInplace | kView).kind("view linear");
  def("unsqueeze(input, dim)", unsqueeze, kCommon | kInplace | kView).kind("view along linear");
  def("squeeze(input)", squeeze_all, kCommon | kInplace | kView).kind("view linear");
  def(
      "squeeze(input, dim)",
      [](const Tensor& input, const Dims& dims) { return squeeze_dims("SqueezeBackward1", input, dims); },
      kCommon | kInplace | kView)
      .kind("view along linear");
  def("select(input, dim, index)", select, kCommon | kView).kind("view along linear");
  def(
      "narrow(input, dim, start, length)",
      [](const Tensor& input, int64_t dim, const Tensor& start, int64_t length) {
        require(start.dim() == 0 && is_integer(start.dtype()), "narrow: start must be one integer, got shape ",
                start.sizes(), " of ", start.dtype());
        return narrow(input, dim, item(start).to<int64_t>(), length);
      },
      kCommon | kView)
      .kind("composite");
  def("narrow(input, dim, start, length)", narrow, kCommon | kView).kind("composite");
  def("as_strided(input, size, stride, storage_offset=None)", as_strided, kCommon | kInplace | kInplaceFunction | kView)
      .kind("view linear");
  def("_slice(input, dim, start, end, step)", slice, kFunction | kView).kind("view along linear");
  def("_lift(input, dim, size, level)", lift, kFunction | kView).kind("view along linear");
  def("_alias(input)", alias, kMethod | kView).kind("view leading linear");
});

}  // namespace

Tensor alias(const Tensor& input) {
  if (is_seen(input)) return call("Tensor._alias", input);
  return recorded_view("AliasBackward0", input, input.geometry(), pass_on);
}

Tensor as_strided(const Tensor& input, const Dims& sizes, const Dims& strides, std::optional<int64_t> offset) {
  if (is_seen(input)) return call("as_strided", input, sizes, strides, offset);
  const Geometry geometry{sizes, strides, offset.value_or(input.offset())};
  // There is no end of a meta tensor's memory to pass.
  input.is_meta() ? void(extent(geometry)) : require_within("as_strided", *input->storage, geometry, input.dtype());
  return recorded_view("AsStridedBackward0", input, geometry, [from = input.geometry(), geometry](Backward& b) {
    b.give(0, as_strided_backward(b.grad(), from, geometry));
  });
}

Tensor view(const Tensor& input, const Dims& given) {
  if (is_seen(input)) return call("Tensor.view", input, given);
  Dims sizes = infer_sizes("view", given, input.numel());
  std::optional<Dims> strides = view_strides(input.sizes(), input.strides(), sizes);
  require(strides.has_value(), "view: shape ", input.sizes(), " with strides ", input.strides(), " cannot be seen as ",
          sizes, " without a copy; use reshape()");
  return recorded_view("ViewBackward0", input, {std::move(sizes), std::move(*strides), input.offset()}, reshape_back);
}

Tensor reshape(const Tensor& input, const Dims& given) {
  Dims sizes = infer_sizes("reshape", given, input.numel());
  if (is_seen(input))
    return view(view_strides(input.sizes(), input.strides(), sizes) ? input : clone(input, MemoryFormat::Contiguous),
                sizes);
  if (std::optional<Dims> strides = view_strides(input.sizes(), input.strides(), sizes))
    return recorded_view("ViewBackward0", input, {std::move(sizes), std::move(*strides), input.offset()}, reshape_back);
  Recording recording("UnsafeViewBackward0", {input});
  const Tensor result = clone(input, MemoryFormat::Contiguous);
  set_geometry(result, {sizes, contiguous_strides(sizes)});
  return recording.finish(result, reshape_back);
}

Tensor expand(const Tensor& input, const Dims& sizes) {
  if (is_seen(input)) return call("Tensor.expand", input, sizes);
  const int64_t lead = sizes.size() - input.dim();
  require(lead >= 0, "expand: ", sizes, " has fewer dimensions than the tensor's shape ", input.sizes());
  Geometry geometry{sizes, Dims(sizes.size()), input.offset()};
  for (int64_t d = sizes.size() - 1; d >= 0; --d) {
    const int64_t size = d < lead ? 1 : input.sizes()[d - lead];
    if (sizes[d] == -1 && d >= lead) geometry.sizes[d] = size;
    require(geometry.sizes[d] == size || (size == 1 && sizes[d] >= 0), "expand: shape ", input.sizes(),
            " cannot grow to ", sizes, "; only dimensions of 1 can");
    if (geometry.sizes[d] != size || input.dim() == 0) continue;
    geometry.strides[d] = d >= lead ? input.strides()[d - lead] : geometry.sizes[d + 1] * geometry.strides[d + 1];
  }
  count_elements(geometry.sizes);
  return recorded_view("ExpandBackward0", input, std::move(geometry), pass_on);
}

Tensor permute(const Tensor& input, const Dims& dims) {
  if (is_seen(input)) return call("permute", input, dims);
  require(dims.size() == input.dim(), "permute: ", dims, " does not order the ", input.dim(),
          " dimensions of the tensor");
  const Dims order = wrap_dims("permute", dims, input.dim());
  Geometry geometry = input.geometry();
  Dims inverse = order;
  for (int64_t d = 0; d < order.size(); ++d) {
    geometry.sizes[d] = input.sizes()[order[d]];
    geometry.strides[d] = input.strides()[order[d]];
    inverse[order[d]] = d;
  }
  return recorded_view("PermuteBackward0", input, std::move(geometry),
                       [inverse](Backward& b) { b.give(0, permute(b.grad(), inverse)); });
}

Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  return swapped("TransposeBackward0", input, dim0, dim1);
}

Tensor unsqueeze(const Tensor& input, int64_t dim) {
  if (is_seen(input)) return call("unsqueeze", input, dim);
  dim = wrap_dim("unsqueeze", dim, input.dim() + 1);
  Geometry geometry = input.geometry();
  geometry.strides.insert(dim, dim < input.dim() ? input.sizes()[dim] * input.strides()[dim] : 1);
  geometry.sizes.insert(dim, 1);
  return recorded_view("UnsqueezeBackward0", input, std::move(geometry),
                       [dim](Backward& b) { b.give(0, squeeze(b.grad(), dim)); });
}

Tensor squeeze(const Tensor& input, int64_t dim) { return squeeze_dims("SqueezeBackward1", input, {dim}); }

Tensor select(const Tensor& input, int64_t dim, int64_t index) {
  if (is_seen(input)) return call("select", input, dim, index);
  require<IndexError>(input.dim() > 0, "select: a 0-dim tensor cannot be indexed; use item()");
  dim = wrap_dim("select", dim, input.dim());
  const int64_t size = input.sizes()[dim];
  require<IndexError>(index >= -size && index < size, "index ", index, " is out of range for dimension ", dim,
                      " of size ", size);
  Geometry geometry = input.geometry();
  geometry.offset += (index < 0 ? index + size : index) * geometry.strides[dim];
  geometry.sizes.erase(dim), geometry.strides.erase(dim);
  return recorded_view("SelectBackward0", input, std::move(geometry), [dim, index](Backward& b) {
    const Tensor whole = zeros_for_input(b);
    copy_(select(whole, dim, index), b.grad());
    b.give(0, whole);
  });
}

Tensor slice(const Tensor& input, int64_t dim, int64_t start, int64_t stop, int64_t step) {
  if (is_seen(input)) return call("_slice", input, dim, start, stop, step);
  require<IndexError>(input.dim() > 0, "slice: a 0-dim tensor cannot be sliced");
  require<ValueError>(step > 0, "slice: the step must be positive, got ", step, "; use flip() to reverse");
  dim = wrap_dim("slice", dim, input.dim());
  const int64_t size = input.sizes()[dim];
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  stop = std::clamp<int64_t>(stop < 0 ? stop + size : stop, start, size);
  Geometry geometry = input.geometry();
  geometry.offset += start * geometry.strides[dim];
  geometry.sizes[dim] = stop == start ? 0 : (stop - start - 1) / step + 1;
  // A step past the end is never taken, and need not overflow.
  geometry.strides[dim] *= step > INT32_MAX ? std::min(step, size) : step;
  return recorded_view("SliceBackward0", input, std::move(geometry), [dim, start, stop, step](Backward& b) {
    const Tensor whole = zeros_for_input(b);
    copy_(slice(whole, dim, start, stop, step), b.grad());
    b.give(0, whole);
  });
}

Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  require(input.dim() > 0, "narrow: a 0-dim tensor cannot be narrowed");
  require(length >= 0, "narrow: the length must not be negative, got ", length);
  const int64_t size = input.sizes()[wrap_dim("narrow", dim, input.dim())];
  require<IndexError>(start >= -size && start <= size, "narrow: start ", start, " is out of range for a dimension of ",
                      size);
  if (start < 0) start += size;
  require(length <= size - start, "narrow: ", length, " elements from ", start, " pass the end of a dimension of ",
          size);
  return slice(input, dim, start, start + length);
}

}  // namespace tt
