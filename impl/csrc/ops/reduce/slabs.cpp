#include "ops/reduce/slabs.h"

#include "core/map.h"

namespace tt {
namespace {

constexpr int64_t kSlab = 1 << 20;
// Partial results are kept for no more lanes than this at once.
constexpr int64_t kMostLanes = kSlab / 16;

Tensor stretch(const Tensor& tensor, int64_t dim, int64_t start, int64_t length) {
  Geometry geometry = tensor.geometry();
  geometry.sizes[dim] = length, geometry.offset += start * geometry.strides[dim];
  return shallow_copy(tensor, std::move(geometry));
}

Partial reduced(const Tensor& input, const Dims& dims, const ReduceSlab& reduce, const MergeSlabs& merge) {
  check_status(PyErr_CheckSignals());
  const Reduction reduction("reduce", input, dims, true);
  const int64_t length = reduction.lanes.length, lanes = reduction.lanes.count();
  if (input.numel() <= kSlab) return {reduce(input, reduction), length};
  const bool has_many_lanes = lanes > kMostLanes;
  int64_t dim = -1;
  for (int64_t d = 0; d < input.dim(); ++d) {
    const bool may_cut = input.sizes()[d] > 1 && !(has_many_lanes && reduction.flags[d]);
    if (may_cut && (dim < 0 || input.strides()[d] > input.strides()[dim])) dim = d;
  }
  const int64_t size = input.sizes()[dim];
  if (reduction.flags[dim]) {
    const Partial earlier = reduced(stretch(input, dim, 0, size / 2), dims, reduce, merge);
    return {merge(earlier, reduced(stretch(input, dim, size / 2, size - size / 2), dims, reduce, merge)), length};
  }
  const int64_t step =
      std::max<int64_t>({kSlab / (input.numel() / size), has_many_lanes ? kMostLanes / (lanes / size) : 0, 1});
  TensorList results;
  for (int64_t start = 0; start < size; start += step) {
    const int64_t count = std::min(step, size - start);
    const TensorList parts = reduced(stretch(input, dim, start, count), dims, reduce, merge).results;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (start == 0) results.push_back(empty(reduction.kept_sizes, parts[i].dtype()));
      copy_elements(stretch(results[i], dim, start, count), parts[i]);
    }
  }
  return {results, length};
}

}  // namespace

Dims reduced_dims(const Dims& flags) {
  Dims dims;
  for (int64_t d = 0; d < flags.size(); ++d)
    if (flags[d]) dims.push_back(d);
  return dims;
}

bool needs_slabs(const Tensor& input, DType dtype) {
  return input.numel() > kSlab && !input.is_meta() && !sketching() &&
         (input.dtype() != dtype || !is_dense(input.sizes(), input.strides()));
}

TensorList reduce_in_slabs(const Tensor& input, const Reduction& reduction, const ReduceSlab& reduce,
                           const MergeSlabs& merge) {
  const NoGrad no_grad;
  TensorList results = reduced(input, reduced_dims(reduction.flags), reduce, merge).results;
  for (Tensor& result : results)
    result = shallow_copy(dense(result), {reduction.sizes, contiguous_strides(reduction.sizes)});
  return results;
}

}  // namespace tt
