// Reading and writing the elements that index tensors and masks pick.
#include "base/parallel.h"
#include "core/map.h"
#include "ops/framework/basic.h"
#include "ops/index/scatter_loops.h"

namespace tt {
namespace {

// One row of coordinates for each dimension.
Tensor nonzero_rows(const Tensor& input) {
  require<NotImplementedError>(!input.is_meta(), "nonzero: its shape depends on values, which a meta tensor lacks");
  const Sketching in_earnest(false);
  const NoGrad no_grad;
  const Tensor mask = dense(input, DType::Bool);
  const int64_t numel = mask.numel(), count = item(sum(mask)).to<int64_t>();
  const Tensor rows = empty({input.dim(), count}, DType::Int64);
  if (input.dim() == 0 || count == 0) return rows;
  int64_t* const out = rows.data<int64_t>();
  const int64_t last = input.dim() - 1, width = input.sizes()[last];
  Dims position(last);
  const uint8_t* const flags = mask.data<uint8_t>();
  // Every column is written, and kept only if flagged; stopping at the last flag keeps those writes in bounds.
  int64_t end = numel;
  while (!flags[end - 1]) --end;
  for (int64_t start = 0, found = 0; start < end; start += width) {
    const int64_t before = found;
    int64_t* const columns = out + last * count;
    for (int64_t j = 0, n = std::min(width, end - start); j < n; ++j)
      columns[found] = j, found += flags[start + j] != 0;
    for (int64_t d = 0; d < last; ++d) std::fill(out + d * count + before, out + d * count + found, position[d]);
    for (int64_t d = last - 1; d >= 0 && ++position[d] == input.sizes()[d]; --d) position[d] = 0;
  }
  return rows;
}

Object nonzero(const Tensor& input, bool as_tuple) {
  if (as_tuple) return to_python(call<TensorList>("unbind", nonzero_rows(input.dim() ? input : unsqueeze(input, 0))));
  return detach(transpose(nonzero_rows(input), 0, 1)).or_none();
}

// One int64 index for each dimension that the masks among `indices` cover, or an undefined one.
TensorList as_coordinates(const Tensor& input, const TensorList& indices) {
  TensorList coordinates;
  for (const Tensor& index : indices) {
    if (!index || index.dtype() == DType::Int64 || index.dtype() == DType::Int32) {
      coordinates.push_back(index ? to(index, DType::Int64) : index);
      continue;
    }
    require<IndexError>(index.dtype() == DType::Bool || index.dtype() == DType::UInt8,
                        "an index tensor must be of int64, int32 or bool, got ", index.dtype());
    if (index.dtype() == DType::UInt8) warn({"indexing with a uint8 mask is deprecated; use a bool one"});
    const Tensor rows = nonzero_rows(index);
    for (int64_t d = 0; d < index.dim(); ++d) {
      const int64_t covered = coordinates.size();
      require<IndexError>(covered < input.dim() && input.sizes()[covered] == index.sizes()[d], "a mask of shape ",
                          index.sizes(), " does not match dimension ", covered, " of a tensor of shape ",
                          input.sizes());
      coordinates.push_back(select(rows, 0, d));
    }
  }
  require<IndexError>(std::ssize(coordinates) <= input.dim(), coordinates.size(),
                      " indices are too many for a tensor of shape ", input.sizes());
  require(std::any_of(coordinates.begin(), coordinates.end(), [](const Tensor& c) { return bool(c); }),
          "expected at least one index tensor");
  coordinates.resize(input.dim());
  return coordinates;
}

// The picked elements as a loop: each is at the tensor's strides, plus an offset looked up in `offsets`.
struct Selection {
  Dims sizes, tensor_strides, offset_strides;
  Tensor offsets;

  Selection(const Tensor& input, const TensorList& coordinates) {
    Dims picked;
    int64_t first = -1, last = -1, count = 0;
    for (int64_t d = 0; d < input.dim(); ++d) {
      if (!coordinates[d]) {
        sizes.push_back(input.sizes()[d]), tensor_strides.push_back(input.strides()[d]);
        continue;
      }
      try {
        picked = broadcast_sizes("index", picked, coordinates[d].sizes());
      } catch (Error& error) {
        error.type = IndexError;
        throw;
      }
      first = first < 0 ? d : first, last = d, ++count;
    }
    offsets = zeros(picked, DType::Int64);
    // Indices that stand apart put their dimensions first.
    const int64_t place = last - first + 1 == count ? first : 0;
    offset_strides.resize(sizes.size());
    for (int64_t d = 0; d < picked.size(); ++d) {
      sizes.insert(place + d, picked[d]);
      tensor_strides.insert(place + d, 0);
      offset_strides.insert(place + d, offsets.strides()[d]);
    }
    for (int64_t d = first; d <= last && !input.is_meta() && !sketching(); ++d)
      if (coordinates[d]) add_offsets(coordinates[d], d, input.sizes()[d], input.strides()[d] * input.itemsize());
  }

  void add_offsets(const Tensor& index, int64_t dim, int64_t size, int64_t step) const {
    require<IndexError>(size > 0 || offsets.numel() == 0, "dimension ", dim, " is empty, so it cannot be indexed");
    if (count_elements(sizes) == 0) return;  // As in PyTorch, an index that selects nothing is not checked.
    const StridedLoop walk(offsets.sizes(),
                           {loop_operand(offsets, offsets.sizes()), loop_operand(index, offsets.sizes())});
    walk.for_each_run([&](char* const* data, const int64_t* steps, int64_t n) {
      for (int64_t k = 0; k < n; ++k) {
        const int64_t i = *reinterpret_cast<int64_t*>(data[1] + k * steps[1]);
        require<IndexError>(i >= -size && i < size, "index ", i, " is out of range for dimension ", dim, " of size ",
                            size);
        *reinterpret_cast<int64_t*>(data[0] + k * steps[0]) += (i < 0 ? i + size : i) * step;
      }
    });
  }

  // Over `values`, the tensor and the offsets.
  StridedLoop loop(const Tensor& values, const Tensor& tensor, StridedLoop::Order order) const {
    return StridedLoop(sizes,
                       {loop_operand(values, sizes),
                        {tensor.data(), tensor_strides, tensor.itemsize()},
                        {offsets.data(), offset_strides, 8}},
                       order);
  }
};

// Calls visit(value, element of the tensor) along one run of Selection::loop.
template <class T, class F>
void visit_run(char* const* data, const int64_t* steps, int64_t n, F visit) {
  for (int64_t k = 0; k < n; ++k) {
    const int64_t offset = *reinterpret_cast<int64_t*>(data[2] + k * steps[2]);
    visit(*reinterpret_cast<T*>(data[0] + k * steps[0]), *reinterpret_cast<T*>(data[1] + k * steps[1] + offset));
  }
}

void save_all(Recording& recording, const TensorList& tensors) {
  for (const Tensor& tensor : tensors) recording.save(tensor);
}

TensorList saved_indices(const Backward& b) {
  TensorList indices;
  for (int64_t i = 0; i < b.node.saved.size(); ++i) indices.push_back(b.saved(i));
  return indices;
}

TensorList optional_tensors(const Object& indices) {
  require<TypeError>(is_sequence(indices.ptr()), "index_put_: 'indices' must be a tuple of tensors, got ",
                     type_name(indices.ptr()));
  return Convert<TensorList>::from(indices.ptr());
}

const Family family([] {
  def("_require_apart(name, destination, input)", require_apart, kFunction | kAnyTensor).kind("question");
  def(
      "_index(input, indices)",
      [](const Tensor& input, const Object& indices) { return index(input, optional_tensors(indices)); },
      kFunction | kAnyTensor)
      .kind("linear");
  def("nonzero(input, *, as_tuple=False)", nonzero, kCommon | kOut).kind("dynamic");
  def(
      "index_put_(input, indices, values, accumulate=False)",
      [](const Tensor& input, const Object& indices, const Tensor& values, bool accumulate) {
        return index_put_(input, optional_tensors(indices), values, accumulate);
      },
      kCommon | kAnyTensor)
      .kind("linear");
  def(
      "index_put(input, indices, values, accumulate=False)",
      [](const Tensor& input, const Object& indices, const Tensor& values, bool accumulate) {
        return index_put_(clone(input), optional_tensors(indices), values, accumulate);
      },
      kCommon | kAnyTensor)
      .kind("linear");
});

}  // namespace

Tensor index(const Tensor& input, const TensorList& indices) {
  if (is_seen(input) || is_any_seen(indices)) return call("_index", input, indices);
  Recording recording("IndexBackward0", {input});
  const Tensor source = resolved(input);
  const Selection selection(source, as_coordinates(source, indices));
  const Dims strides = strides_following(selection.sizes, {selection.tensor_strides, selection.offset_strides});
  const Tensor result = empty_strided(selection.sizes, strides, input.dtype(), input.is_meta());
  if (!result.is_meta()) {
    const StridedLoop walk = selection.loop(result, source, StridedLoop::kMemoryOrder);
    const Unlocked unlocked(walk.count(), {result, source});
    gather_at_offsets(walk, input.dtype());
  }
  save_all(recording, indices);
  return recording.finish(result, [](Backward& b) {
    b.give(0, index_put_(new_zeros(b.grad(), b.input(0).sizes), saved_indices(b), b.grad(), true));
  });
}

Tensor index_put_(const Tensor& input, const TensorList& indices, const Tensor& values, bool accumulate) {
  if (is_seen(input, values) || is_any_seen(indices)) return call("index_put_", input, indices, values, accumulate);
  if (input->traits & (kConj | kNeg)) return copy_(input, index_put_(clone(input), indices, values, accumulate));
  if (accumulate && input.dtype() == DType::Complex32 && values.dtype() == DType::Complex32)
    return copy_(input, index_put_(to(input, DType::Complex64), indices, to(values, DType::Complex64), true));
  // How many elements a mask picks does not show in the result.
  if (input.is_meta() && std::any_of(indices.begin(), indices.end(), [](const Tensor& index) {
        return index && index.is_meta() && index.dtype() == DType::Bool;
      }))
    return Recording("IndexPutBackward0", {input, values}, Recording::kInPlace).finish(input, [](Backward& b) {
      for (int i : {0, 1})
        if (b.needs(i)) b.give(i, new_zeros(b.grad(), b.input(i).sizes));
    });
  const Selection selection(input, as_coordinates(input, indices));
  const bool is_masked_fill =
      values.numel() == 1 && !accumulate && indices.back() && indices.back().dtype() == DType::Bool;
  require(values.dtype() == input.dtype() || is_masked_fill, "index_put_: expected values of ", input.dtype(), ", got ",
          values.dtype());
  require(expands_to(values.sizes(), selection.sizes), "index_put_: values of shape ", values.sizes(),
          " do not broadcast to the ", selection.sizes, " that are indexed");
  if (accumulate) require_dtype("index_put_", input.dtype(), kAll);
  require_no_partial_overlap("index_put_", input, values);
  // As in PyTorch, another view with the same gaps is given the benefit of the doubt.
  if (!is_masked_fill && (values.is(input) || is_dense(input.sizes(), input.strides())))
    require_apart("index_put_", input, values);
  for (const Tensor& index : indices)
    if (index && !is_masked_fill) require_apart("index_put_", input, index);
  warn_if_expanded(is_masked_fill ? "masked_fill_" : "index_put_", input);
  Recording recording("IndexPutBackward0", {input, values}, Recording::kInPlace);
  if (!input.is_meta() && !sketching()) {
    const Tensor source =
        values->storage.is(input->storage) ? clone(to(values, input.dtype())) : resolved(to(values, input.dtype()));
    // One thread, in index order: of repeated indices the last wins, and sums are repeatable.
    const StridedLoop walk = selection.loop(source, input, StridedLoop::kIndexOrder);
    const DType dtype = input.dtype();
    const Unlocked unlocked(walk.count(), {input, source});
    walk.for_each_run([&](auto... run) {
      if (!accumulate)
        return dispatch_size(dtype,
                             [&]<class T>() { visit_run<T>(run..., [](T& value, T& element) { element = value; }); });
      if (dtype == DType::Bool)
        return visit_run<uint8_t>(run..., [](uint8_t value, uint8_t& element) { element = element || value; });
      dispatch<kNumbers>("index_put_", dtype, [&]<class T>() {
        visit_run<T>(run..., [](T& value, T& element) { element = static_cast<T>(element + value); });
      });
    });
  }
  save_all(recording, indices);
  return recording.finish(input, [accumulate](Backward& b) {
    const TensorList indices = saved_indices(b);
    const Tensor& grad = b.grad();
    if (b.needs(0)) b.give(0, accumulate ? grad : index_put_(clone(grad), indices, zeros({}, grad.dtype())));
    if (b.needs(1)) b.give(1, index(grad, indices));
  });
}

}  // namespace tt
