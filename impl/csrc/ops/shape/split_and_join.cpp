// Cutting a tensor into views along a dimension, and joining tensors along one.
#include "autograd/views.h"
#include "base/parallel.h"
#include "core/map.h"
#include "kernels/cast.h"
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

// For old times' sake, a tensor of shape (0,) joins with any other.
bool is_skipped(const Tensor& tensor) { return tensor.dim() == 1 && tensor.numel() == 0; }

// If all are contiguous and alike, each row of the result is a row of bytes from each tensor. Tells whether it was so.
bool join_rows(const Tensor& result, const TensorList& tensors, int64_t dim) {
  for (const Tensor& tensor : tensors)
    if (!tensor.is_contiguous() || tensor->traits || tensor.dtype() != result.dtype()) return false;
  if (!result.is_contiguous() || result.numel() == 0) return false;
  int64_t rows = 1;
  for (int64_t d = 0; d < dim; ++d) rows *= result.sizes()[d];
  struct Part {
    const char* data;
    int64_t width;
  };
  SmallVector<Part, 8> parts;
  for (const Tensor& tensor : tensors)
    if (tensor.numel()) parts.push_back({tensor.data(), tensor.numel() / rows * tensor.itemsize()});
  const int64_t bytes = result.numel() * result.itemsize(), width = bytes / rows;
  // A strided copy is faster than a call for every few bytes.
  if (rows > 64 && width < 32 * parts.size()) return false;
  char* const out = result.data();
  const Unlocked unlocked(result.numel(), tensors, result);
  parallel_for(bytes, 4 * kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / width, start = row * width; start < end; ++row) {
      for (const Part& part : parts) {
        const int64_t first = std::max(start, begin), last = std::min(start + part.width, end);
        if (first < last) move_bytes(out + first, part.data + row * part.width + (first - start), last - first);
        start += part.width;
      }
    }
  });
  return true;
}

void join_windows(const Tensor& result, const TensorList& tensors, int64_t dim) {
  const Tensor window = shallow_copy(result, result.geometry());
  Geometry geometry = result.geometry();
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;
    geometry.sizes[dim] = tensor.sizes()[dim];
    set_geometry(window, geometry);
    copy_elements(window, tensor);
    geometry.offset += geometry.sizes[dim] * geometry.strides[dim];
  }
}

Tensor cat(const TensorList& tensors, int64_t dim) {
  if (is_any_seen(tensors)) return call("cat", tensors, dim);
  require<ValueError>(!tensors.empty(), "cat: expected at least one tensor");
  const auto first = std::find_if_not(tensors.begin(), tensors.end(), is_skipped);
  const Tensor& model = first == tensors.end() ? tensors[0] : *first;
  for (const Tensor& tensor : tensors) require(tensor.dim() > 0, "cat: 0-dim tensors cannot be joined; use stack()");
  dim = first == tensors.end() ? 0 : wrap_dim("cat", dim, model.dim());
  Dims sizes = model.sizes(), lengths;
  int64_t total = 0;
  MemoryFormat format = suggested_format(model.sizes(), model.strides());
  for (const Tensor& tensor : tensors) {
    if (suggested_format(tensor.sizes(), tensor.strides()) != format) format = MemoryFormat::Contiguous;
    require(tensor.is_meta() == model.is_meta() || sketching(), "cat: got tensors on two devices, cpu and meta");
    lengths.push_back(is_skipped(tensor) ? -1 : tensor.dim() == model.dim() ? tensor.sizes()[dim] : 0);
    if (is_skipped(tensor)) continue;
    sizes[dim] = lengths.back();
    require(tensor.sizes() == sizes, "cat: shapes ", model.sizes(), " and ", tensor.sizes(),
            " differ outside dimension ", dim);
    require(!__builtin_add_overflow(total, sizes[dim], &total), "cat: the result is too long");
  }
  sizes[dim] = total;

  Recording recording("CatBackward0", tensors);
  const Tensor result = empty_strided(sizes, format_strides(sizes, format), result_type(tensors), model.is_meta());
  if (!result.is_meta() && !join_rows(result, tensors, dim)) join_windows(result, tensors, dim);
  return recording.finish(result, [dim, lengths](Backward& b) {
    for (int64_t i = 0, start = 0; i < lengths.size(); start += std::max<int64_t>(lengths[i++], 0))
      if (b.needs(i))
        b.give(i, lengths[i] < 0 ? zeros({0}, b.grad().dtype()) : narrow(b.grad(), dim, start, lengths[i]));
  });
}

Tensor stack(const TensorList& tensors, int64_t dim) {
  if (is_any_seen(tensors)) return call("stack", tensors, dim);
  require(!tensors.empty(), "stack: expected at least one tensor");
  dim = wrap_dim("stack", dim, tensors[0].dim() + 1);
  Recording recording("StackBackward0", tensors);
  for (const Tensor& tensor : tensors)
    require(tensor.sizes() == tensors[0].sizes(), "stack: shapes ", tensors[0].sizes(), " and ", tensor.sizes(),
            " differ");
  Dims sizes = tensors[0].sizes();
  sizes.insert(dim, tensors.size());
  const Tensor& first = tensors[0];
  Tensor result;
  if (dim < first.dim() && !is_skipped(first)) {
    result = cat(tensors, dim);
    set_geometry(result, {sizes, *view_strides(result.sizes(), result.strides(), sizes)});
  } else {
    TensorList slices;
    for (const Tensor& tensor : tensors) slices.push_back(unsqueeze(tensor, dim));
    result = cat(slices, dim);
  }
  return recording.finish(result, [dim](Backward& b) {
    for (int64_t i = 0; i < b.results.size(); ++i)
      if (b.needs(i)) b.give(i, select(b.grad(), dim, i));
  });
}

template <Tensor (*join)(const TensorList&, int64_t)>
Tensor joined_into(const TensorList& tensors, int64_t dim, const Into& into) {
  const Tensor result = join(tensors, dim);
  if (into.tensor)
    require<TypeError>(can_cast(result.dtype(), into.tensor.dtype()), "cat: a result of ", result.dtype(),
                       " cannot be written into an 'out' of ", into.tensor.dtype());
  return deliver("cat", result, into);
}

template <Tensor (*rejoin)(const TensorList&, int64_t)>
TensorList recorded_pieces(const char* node, const Tensor& input, TensorList pieces, int64_t dim) {
  mark_as_several(pieces);
  return Recording(node, {input}).finish_view(std::move(pieces), [dim](Backward& b) {
    TensorList grads;
    for (int64_t i = 0; i < b.grads.size(); ++i) grads.push_back(b.grad_or_zeros(i));
    b.give(0, rejoin(grads, dim));
  });
}

int64_t length_to_cut(const char* op, const Tensor& input, int64_t dim) {
  require(input.dim() > 0, op, ": a 0-dim tensor cannot be cut");
  return input.sizes()[wrap_dim(op, dim, input.dim())];
}

TensorList pieces_of(const char* node, const Tensor& input, const Dims& lengths, int64_t dim) {
  if (is_seen(input)) return call<TensorList>("split_with_sizes", input, lengths, dim);
  int64_t left = length_to_cut("split", input, dim);
  dim = wrap_dim("split", dim, input.dim());
  Geometry geometry = input.geometry();
  TensorList pieces;
  for (int64_t length : lengths) {
    if (length < 0 || (left -= length) < 0) break;
    geometry.sizes[dim] = length;
    pieces.push_back(make_view(input, geometry));
    geometry.offset += length * geometry.strides[dim];
  }
  require(left == 0 && std::ssize(pieces) == lengths.size(), "split: ", lengths, " are not lengths that add up to ",
          input.sizes()[dim]);
  return recorded_pieces<cat>(node, input, std::move(pieces), dim);
}

TensorList split_with_sizes(const Tensor& input, const Dims& lengths, int64_t dim) {
  return pieces_of("SplitWithSizesBackward0", input, lengths, dim);
}

TensorList split(const Tensor& input, int64_t length, int64_t dim) {
  const int64_t size = length_to_cut("split", input, dim);
  require(length > 0 || (length == 0 && size == 0), "split: pieces of ", length, " cannot cover a dimension of ", size);
  Dims lengths(size ? (size - 1) / length + 1 : 1, length);
  lengths.back() = size - length * (lengths.size() - 1);
  return pieces_of("SplitBackward0", input, lengths, dim);
}

TensorList chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  const int64_t size = length_to_cut("chunk", input, dim);
  require(chunks > 0, "chunk: the number of chunks must be positive, got ", chunks);
  return size ? split(input, (size - 1) / chunks + 1, dim) : split_with_sizes(input, Dims(chunks, 0), dim);
}

TensorList unbind(const Tensor& input, int64_t dim) {
  require<IndexError>(input.dim() > 0, "unbind: a 0-dim tensor has no dimension ", dim);
  dim = wrap_dim("unbind", dim, input.dim());
  Geometry geometry = input.geometry();
  geometry.sizes.erase(dim), geometry.strides.erase(dim);
  TensorList pieces;
  pieces.reserve(input.sizes()[dim]);
  for (int64_t i = 0; i < input.sizes()[dim]; ++i, geometry.offset += input.strides()[dim])
    pieces.push_back(make_view(input, geometry));
  return recorded_pieces<stack>("UnbindBackward0", input, std::move(pieces), dim);
}

const Family family([] {
  def("cat(tensors, dim=0)", joined_into<cat>, kFunction | kOutCasts | kAnyTensor)
      .kind("along linear")
      .alias("concat")
      .alias("concatenate");
  def("stack(tensors, dim=0)", joined_into<stack>, kFunction | kOutCasts | kAnyTensor).kind("along linear");
  def("split(tensor, split_size_or_sections, dim=0)", split, kFunction | kView).kind("composite");
  def("split(tensor, split_size_or_sections, dim=0)", split_with_sizes, kFunction | kView).kind("composite");
  def("split(input, split_size, dim=0)", split, kMethod | kView).kind("composite");
  def("split(input, split_size, dim=0)", split_with_sizes, kMethod | kView).kind("composite");
  def("split_with_sizes(input, split_sizes, dim=0)", split_with_sizes, kCommon | kView).kind("view along linear");
  def("chunk(input, chunks, dim=0)", chunk, kCommon | kView).kind("composite");
  def("unbind(input, dim=0)", unbind, kCommon | kView).kind("view along linear");
});

}  // namespace
}  // namespace tt
