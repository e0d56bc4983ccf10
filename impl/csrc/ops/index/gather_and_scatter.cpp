// Reading and writing along one dimension: gather and scatter take an index for each element, and the index_* ops one
// for each slice.
#include "core/map.h"
#include "ops/framework/lanes.h"
#include "ops/index/scatter_loops.h"

namespace tt {
namespace {

bool is_index(const Tensor& index) { return index.dtype() == DType::Int64 || index.dtype() == DType::Int32; }

// Checks the shape of an index that has an element for each one to move, and gives it as int64.
Tensor element_index(const char* op, const Tensor& input, int64_t dim, const Tensor& index) {
  if (index.numel() == 0) return to(index, DType::Int64);
  require(is_index(index), op, ": the index must be of int64 or int32, got ", index.dtype());
  bool fits = std::max<int64_t>(index.dim(), 1) == std::max<int64_t>(input.dim(), 1);
  for (int64_t d = 0; fits && d < index.dim(); ++d) fits = d == dim || index.size(d) <= input.size(d);
  require(fits, op, ": an index of shape ", index.sizes(), " does not fit a tensor of shape ", input.sizes(),
          " outside dimension ", dim);
  return to(index, DType::Int64);
}

// Likewise for an index that has an element for each slice, which is made ready to broadcast against `input`.
Tensor slice_index(const char* op, const Tensor& input, int64_t dim, const Tensor& index) {
  require<IndexError>(index.dim() <= 1, op, ": the index must be a vector, got shape ", index.sizes());
  require(is_index(index), op, ": the index must be of int64 or int32, got ", index.dtype());
  const Tensor wide = to(index, DType::Int64);
  Geometry geometry{Dims(std::max<int64_t>(input.dim(), 1), 1), Dims(std::max<int64_t>(input.dim(), 1)), wide.offset()};
  geometry.sizes[dim] = wide.numel(), geometry.strides[dim] = wide.stride(0);
  return shallow_copy(wide, std::move(geometry));
}

// The first corner of `source` that has the shape of `index`.
Tensor corner(const char* op, const Tensor& source, const Tensor& index) {
  bool fits = std::max<int64_t>(index.dim(), 1) == std::max<int64_t>(source.dim(), 1);
  Geometry geometry{index.sizes(), Dims(index.dim()), source.offset()};
  for (int64_t d = 0; fits && d < index.dim(); ++d)
    fits = index.size(d) <= source.size(d), geometry.strides[d] = source.stride(d);
  require(fits && source.numel(), op, ": an index of shape ", index.sizes(), " does not fit a source of shape ",
          source.sizes());
  return shallow_copy(source, std::move(geometry));
}

Tensor zeros_for(const Backward& b, int64_t input) { return new_zeros(b.grad(), b.input(input).sizes); }

void require_destination(const char* op, const Tensor& input, const Tensor& index, const Tensor& source) {
  require(source.dtype() == input.dtype(), op, ": expected a source of ", input.dtype(), ", got ", source.dtype());
  require_no_self_overlap(op, input);
  for (const Tensor& operand : {index, source}) require_apart(op, input, operand);
}

// Sums and products of 16-bit floats are kept in float32.
void scatter_rounding_once(const Tensor& input, int64_t dim, const Tensor& places, const Tensor& values,
                           Combine combine) {
  if (!is_in(input.dtype(), kHalves) || (combine != Combine::Add && combine != Combine::Multiply))
    return scatter_elements(input, dim, places, values, combine);
  const Tensor wide = dense(input, DType::Float32);
  scatter_elements(wide, dim, places, to(values, DType::Float32), combine);
  copy_elements(input, wide);
}

void write_elements(const char* op, const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    Combine combine) {
  require_destination(op, input, index, source);
  const Tensor places = element_index(op, input, dim, index);
  require_in_range(RuntimeError, op, places, input.size(dim));
  if (index.numel() == 0) return;
  scatter_rounding_once(input, dim, places, corner(op, source, index), combine);
}

Tensor scatter_value_(const Tensor& input, int64_t dim, const Tensor& index, const Scalar& value);

template <Combine combine>
Tensor scatter_(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source) {
  if (is_seen(input, index, source))
    return call(combine == Combine::Add ? "Tensor.scatter_add_" : "Tensor.scatter_", input, dim, index, source);
  const char* const op = combine == Combine::Add ? "scatter_add" : "scatter";
  dim = wrap_dim(op, dim, input.dim());
  Recording recording(combine == Combine::Add ? "ScatterAddBackward0" : "ScatterBackward0", {input, source},
                      Recording::kInPlace);
  write_elements(op, input, dim, index, source, combine);
  return recording.save(index).finish(input, [dim](Backward& b) {
    if (b.needs(0)) b.give(0, combine == Combine::Add ? b.grad() : scatter_value_(clone(b.grad()), dim, b.saved(0), 0));
    if (b.needs(1)) b.give(1, gather(b.grad(), dim, b.saved(0)));
  });
}

Tensor spread(const char* op, const Scalar& value, const Tensor& input, const Dims& sizes) {
  value.require_fits(op, input.dtype());
  return expand(scalar_tensor(value, input.dtype()), sizes);
}

Tensor scatter_value_(const Tensor& input, int64_t dim, const Tensor& index, const Scalar& value) {
  if (is_seen(input, index)) return call("Tensor.scatter_", input, dim, index, value);
  dim = wrap_dim("scatter", dim, input.dim());
  Recording recording("ScatterBackward1", {input}, Recording::kInPlace);
  write_elements("scatter", input, dim, index, spread("scatter", value, input, index.sizes()), Combine::Replace);
  return recording.save(index).finish(
      input, [dim](Backward& b) { b.give(0, scatter_value_(clone(b.grad()), dim, b.saved(0), 0)); });
}

// The older spelling of scatter_reduce, which has no derivative.
Tensor scatter_combined_(const Tensor& input, int64_t dim, const Tensor& index, const Operand& source,
                         std::string_view reduce) {
  require(reduce == "add" || reduce == "multiply", "scatter: reduce must be 'add' or 'multiply', got '", reduce, "'");
  Recording recording("NotImplemented", {input, source}, Recording::kInPlace);
  write_elements("scatter", input, wrap_dim("scatter", dim, input.dim()), index,
                 source->is_number ? spread("scatter", item(source), input, index.sizes()) : Tensor(source),
                 reduce == "add" ? Combine::Add : Combine::Multiply);
  return recording.finish(input, [](Backward&) { fail("scatter: reduce= has no derivative; use scatter_reduce()"); });
}

Tensor scatter_combined_value_(const Tensor& input, int64_t dim, const Tensor& index, const Scalar& value,
                               std::string_view reduce) {
  return scatter_combined_(input, dim, index, value, reduce);
}

// The kernel of scatter_reduce and index_reduce.
Tensor scatter_reduce_(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                       std::string_view reduce) {
  const Combine combine = reduce == "prod"   ? Combine::Multiply
                          : reduce == "amax" ? Combine::Largest
                          : reduce == "amin" ? Combine::Smallest
                                             : Combine::Add;
  write_elements("scatter_reduce", input, wrap_dim("scatter_reduce", dim, input.dim()), index, source, combine);
  return input;
}

void write_slices(const char* op, const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                  Combine combine, ErrorType count_error, ErrorType range_error) {
  require<IndexError>(index.dim() <= 1, op, ": the index must be a vector, got shape ", index.sizes());
  require_destination(op, input, index, source);
  const Dims shape = source.dim() ? source.sizes() : Dims{1};
  Dims expected = input.dim() ? input.sizes() : Dims{1};
  expected[dim] = index.numel();
  if (shape != expected)
    throw_error(shape.size() != expected.size() || shape[dim] != expected[dim] ? count_error : RuntimeError,
                {op, ": ", index.numel(), " indices into dimension ", dim, " of ", input.sizes(),
                 " need a source of shape ", expected, ", got ", source.sizes()});
  const Tensor places = slice_index(op, input, dim, index);
  require_in_range(range_error, op, places, input.size(dim));
  scatter_rounding_once(input, dim, places, expand(source, shape), combine);
}

Tensor slices_of_grad(const Backward& b, int64_t dim) {
  return reshape(index_select(b.grad(), dim, b.saved(0)), b.input(1).sizes);
}

Tensor index_add_(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
  if (is_seen(input, index, source)) return call("Tensor.index_add_", input, dim, index, source, alpha);
  dim = wrap_dim("index_add", dim, input.dim());
  alpha.require_fits("index_add", input.dtype());
  // PyTorch's type for this error depends on the kernel that it chooses.
  const bool is_at_edge = input.dim() > 1 && (dim == 0 || dim == input.dim() - 1);
  const ErrorType range_error = is_at_edge && alpha == 1 && index.dtype() == DType::Int64 ? RuntimeError : IndexError;
  Recording recording("IndexAddBackward0", {input, source}, Recording::kInPlace);
  write_slices("index_add", input, dim, index, alpha == 1 ? source : source * scalar_tensor(alpha, source.dtype()),
               Combine::Add, RuntimeError, range_error);
  return recording.save(index).finish(input, [dim, alpha](Backward& b) {
    b.give(0, b.grad());
    if (!b.needs(1)) return;
    const Tensor grad = slices_of_grad(b, dim);
    b.give(1, alpha == 1 ? grad : grad * conj(wrap_number(alpha)));
  });
}

// Alone among these, it counts negative indices from the end.
Tensor index_fill_(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value) {
  if (is_seen(input, index)) return call("Tensor.index_fill_", input, dim, index, value);
  dim = wrap_dim("index_fill", dim, input.dim());
  require(value.dim() == 0, "index_fill: the value must be a number or a 0-dim tensor, got shape ", value.sizes());
  require<IndexError>(index.dtype() == DType::Int64, "index_fill: the index must be of int64, got ", index.dtype());
  require(index.dim() <= 1, "index_fill: the index must be a vector, got shape ", index.sizes());
  require(is_complex(input.dtype()) || !is_complex(value.dtype()), "index_fill: a complex value does not fit ",
          input.dtype());
  require_apart("index_fill", input, index);
  warn_if_expanded("index_fill_", input);
  Recording recording(value->is_number ? "IndexFillBackward0" : "IndexFillBackward1", {input, value},
                      Recording::kInPlace);
  Dims sizes = input.dim() ? input.sizes() : Dims{1};
  const Tensor places = slice_index("index_fill", input, dim, where(lt(index, 0), index + sizes[dim], index));
  require_in_range(IndexError, "index_fill", places, sizes[dim]);
  sizes[dim] = index.numel();
  scatter_elements(input, dim, places, spread("index_fill", value.is_meta() ? 0 : item(value), input, sizes),
                   Combine::Replace);
  return recording.save(index).finish(input, [dim](Backward& b) {
    if (b.needs(0)) b.give(0, index_fill_(clone(b.grad()), dim, b.saved(0), 0));
    if (b.needs(1))
      b.give(1, sum(where(index_fill_(zeros(b.grad().sizes(), DType::Bool), dim, b.saved(0), true), b.grad(), 0)));
  });
}

Tensor index_copy_(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim("index_copy", dim, input.dim());
  require(index.dtype() == DType::Int64, "index_copy: the index must be of int64, got ", index.dtype());
  Recording recording("IndexCopyBackward0", {input, source}, Recording::kInPlace);
  write_slices("index_copy", input, dim, index, source, Combine::Replace, IndexError, IndexError);
  return recording.save(index).finish(input, [dim](Backward& b) {
    if (b.needs(0)) b.give(0, index_fill_(clone(b.grad()), dim, b.saved(0), 0));
    if (b.needs(1)) b.give(1, slices_of_grad(b, dim));
  });
}

template <auto write>
struct OnCopy;
template <class... Args, Tensor (*write)(const Tensor&, Args...)>
struct OnCopy<write> {
  static Tensor run(const Tensor& input, Args... arguments) {
    return write(clone(input, MemoryFormat::Contiguous), arguments...);
  }
};

// Declares the op that writes its input, and the one that writes a copy.
template <auto write>
void def_both(const std::string& name, const char* parameters, const char* kind) {
  def((name + "_" + parameters).c_str(), write, kMethod).kind(kind);
  def((name + parameters).c_str(), OnCopy<write>::run, kCommon | kOut).kind(kind);
}

const Family family([] {
  def(
      "gather(input, dim, index, *, sparse_grad=False)",
      [](const Tensor& input, int64_t dim, const Tensor& index, bool sparse_grad) {
        return sparse_grad ? call("_gather_with_sparse_grad", input, dim, index) : gather(input, dim, index);
      },
      kCommon | kOut)
      .kind("along linear");
  def("index_select(input, dim, index)", index_select, kCommon | kOut).kind("linear");
  def_both<scatter_<Combine::Replace>>("scatter", "(input, dim, index, src)", "along linear");
  def_both<scatter_value_>("scatter", "(input, dim, index, value)", "along linear");
  def_both<scatter_combined_>("scatter", "(input, dim, index, src, *, reduce)", "along");
  def_both<scatter_combined_value_>("scatter", "(input, dim, index, value, *, reduce)", "along");
  def_both<scatter_<Combine::Add>>("scatter_add", "(input, dim, index, src)", "along linear");
  def_both<index_add_>("index_add", "(input, dim, index, source, *, alpha=1)", "linear");
  def_both<index_copy_>("index_copy", "(input, dim, index, source)", "linear");
  def("index_fill_(input, dim, index, value)", index_fill_, kMethod).kind("linear");
  def(
      "index_fill(input, dim, index, value)",
      [](const Tensor& input, int64_t dim, const Tensor& index, const Operand& value) {
        return index_fill_(clone(input), dim, index, value);
      },
      kCommon)
      .kind("linear");
  def("_scatter_reduce_(input, dim, index, src, reduce)", scatter_reduce_, kFunction);
});

}  // namespace

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  if (is_seen(input, index)) return call("gather", input, dim, index);
  dim = wrap_dim("gather", dim, input.dim());
  Recording recording("GatherBackward0", {input});
  const Tensor result = empty(index.sizes(), input.dtype());
  const Tensor places = element_index("gather", input, dim, index);
  if (!gather_elements(result, resolved(input), dim, places))
    require_in_range(RuntimeError, "gather", places, input.size(dim));
  return recording.save(index).finish(
      result, [dim](Backward& b) { b.give(0, scatter_<Combine::Add>(zeros_for(b, 0), dim, b.saved(0), b.grad())); });
}

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  if (is_seen(input, index)) return call("index_select", input, dim, index);
  dim = wrap_dim("index_select", dim, input.dim());
  require(input.dim() || index.numel() == 1, "index_select: a 0-dim tensor takes one index, got ", index.numel());
  Recording recording("IndexSelectBackward0", {input});
  const bool says_index_error = input.size(dim) && (dim != 1 || input.dim() < 2);
  const Tensor places = slice_index("index_select", input, dim, index);
  Dims sizes = input.sizes();
  if (input.dim()) sizes[dim] = index.numel();
  const Tensor result = empty(sizes, input.dtype());
  if (!result.numel() || !gather_elements(result, resolved(input), dim, input.dim() ? places : view(places, {})))
    require_in_range(says_index_error ? IndexError : RuntimeError, "index_select", places, input.size(dim));
  return recording.save(index).finish(result, [dim](Backward& b) {
    // Where indices must repeat, 16-bit floats are added up in float32.
    const Tensor sums = zeros_for(b, 0);
    const DType dtype = b.grad().numel() > sums.numel() ? compute_dtype(sums.dtype()) : sums.dtype();
    b.give(0, index_add_(to(sums, dtype), dim, b.saved(0), to(b.grad(), dtype), 1));
  });
}

TensorList picked(const char* node, const Tensor& input, int64_t dim, const Tensor& indices, bool keepdim) {
  Recording recording(node, {input});
  const Dims kept_sizes = indices.sizes();
  TensorList results{empty_like(indices, input.dtype()), indices->base ? detach(indices) : indices};
  gather_elements(results[0], resolved(input), dim, indices);
  if (!keepdim && input.dim()) {
    Geometry geometry = indices.geometry();
    geometry.sizes.erase(dim), geometry.strides.erase(dim);
    for (const Tensor& result : results) set_geometry(result, geometry);
  }
  return recording.save(results[1]).finish(results, [dim, kept_sizes](Backward& b) {
    if (!b.grad()) return;
    b.give(0, scatter_<Combine::Add>(zeros_for(b, 0), dim, reshape(b.saved(0), kept_sizes),
                                     reshape(b.grad(), kept_sizes)));
  });
}

}  // namespace tt
