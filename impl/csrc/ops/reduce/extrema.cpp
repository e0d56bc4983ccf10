// The largest and smallest elements, their places, and the same for truth values: any and all.
#include <cstring>
#include <limits>

#include "kernels/folds.h"
#include "kernels/runs.h"
#include "ops/reduce/slabs.h"

namespace tt {
namespace {

// NaN beats every number, and the first of equals stays.
template <bool largest, class T>
bool beats(T challenger, T best) {
  return !(largest ? challenger <= best : challenger >= best) & (best == best);
}

// Without a branch that depends on the order of the elements, which could not be foreseen.
template <bool largest, class T>
T extreme_of_few(const T* data, int64_t n) {
  T best = data[0];
  bool has_nan = false;
  for (int64_t i = 0; i < n; ++i)
    best = largest ? std::max(best, data[i]) : std::min(best, data[i]), has_nan |= data[i] != data[i];
  return has_nan ? std::numeric_limits<T>::quiet_NaN() : best;
}

template <bool largest, class T>
void find_extremes(const Lanes& lanes, T* out, const T* data) {
  using Limits = std::numeric_limits<T>;
  constexpr T high = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T low = Limits::has_infinity ? -high : Limits::lowest();
  const auto better = [](T a, T b) { return ((largest ? b > a : b < a) | (b != b)) ? b : a; };
  fold_pieces(
      lanes, out,
      [&](T* best, const Piece& piece) {
        if constexpr (std::is_floating_point_v<T>) {
          if (piece.stride == 1 && piece.rows <= 8)
            return void(*best = extreme_of_few<largest>(data + piece.start, piece.rows));
          if (const auto& runs = tuned<RunKernels<T>>(); piece.stride == 1)
            return void(*best = (largest ? runs.max : runs.min)(data + piece.start, piece.rows));
          if (const auto& folds = tuned<FoldKernels<T>>(); piece.stride > 1)
            return (largest ? folds.max_of_rows : folds.min_of_rows)(best, data + piece.start, piece.rows,
                                                                     piece.columns, piece.stride);
        }
        fold_columns(best, data, piece, largest ? low : high, [](T x, int64_t) { return x; }, better);
      },
      [&](T a, T b, int64_t) { return better(a, b); });
}

template <bool largest, class T>
void find_rows(int64_t* rows, const T* data, const Piece piece) {
  if (piece.stride == 1) {
    if constexpr (std::is_floating_point_v<T>) {
      if (const auto& runs = tuned<RunKernels<T>>(); piece.rows > 8)
        return void(*rows = piece.row + (largest ? runs.argmax : runs.argmin)(data, piece.rows));
    }
    T best = data[0];
    int64_t row = 0;
    for (int64_t i = 1; i < piece.rows; ++i)
      if (beats<largest>(data[i], best)) best = data[i], row = i;
    *rows = piece.row + row;
    return;
  }
  T best[Piece::kMostColumns];
  int32_t found[Piece::kMostColumns];
  std::copy_n(data, piece.columns, best);
  std::fill_n(found, piece.columns, 0);
  for (int32_t i = 1; i < piece.rows; ++i) {
    data += piece.stride;
    for (int64_t j = 0; j < piece.columns; ++j) {
      const T x = data[j], old = best[j];
      const int32_t wins = -int32_t{beats<largest>(x, old)};
      best[j] = ((largest ? x > old : x < old) | (x != x)) ? x : old;
      found[j] = (i & wins) | (found[j] & ~wins);
    }
  }
  for (int64_t j = 0; j < piece.columns; ++j) rows[j] = piece.row + found[j];
}

template <bool largest>
Tensor extremes(const char* op, const Tensor& input, const Reduction& reduction) {
  const DType dtype = ordered_dtype(input.dtype());
  return reduce_merging(input, reduction, dtype, largest ? "maximum" : "minimum",
                        [&](const Tensor& slab, const Reduction& part) {
                          const Tensor block = part.block(slab, dtype), result = empty(part.sizes, dtype);
                          dispatch<kOrdered>(op, dtype, [&]<class T>() {
                            T* out = result.data<T>();
                            const T* data = block.data<T>();
                            const Unlocked unlocked(block.numel(), {result, block});
                            find_extremes<largest>(part.lanes, out, data);
                          });
                          return to(result, input.dtype());
                        });
}

template <bool largest>
Tensor places(const char* op, const Tensor& input, const Reduction& reduction);

// For one reduced dimension. A slab gives its places, and the values there.
template <bool largest>
Tensor places_in_slabs(const char* op, const Tensor& input, const Reduction& reduction) {
  const int64_t dim = reduced_dims(reduction.flags)[0];
  const auto reduce = [&](const Tensor& slab, const Reduction& part) {
    const Tensor found = places<largest>(op, slab, part);
    return TensorList{found, gather(slab, dim, found)};
  };
  const auto merge = [](const Partial& earlier, const Partial& later) {
    const Tensor &a = earlier.results[1], &b = later.results[1];
    const Tensor stays = where(ne(a, a), true, largest ? ge(a, b) : le(a, b));
    return TensorList{where(stays, earlier.results[0], later.results[0] + earlier.length), where(stays, a, b)};
  };
  return reduce_in_slabs(input, reduction, reduce, merge)[0];
}

template <bool largest>
Tensor places(const char* op, const Tensor& input, const Reduction& reduction) {
  const NoGrad no_grad;
  if (needs_slabs(input, ordered_dtype(input.dtype()))) return places_in_slabs<largest>(op, input, reduction);
  const Tensor block = reduction.block(input, ordered_dtype(input.dtype()));
  const Tensor result = empty(reduction.sizes, DType::Int64);
  const Lanes& lanes = reduction.lanes;
  dispatch<kOrdered>(op, block.dtype(), [&]<class T>() {
    int64_t* out = result.data<int64_t>();
    const T* data = block.data<T>();
    const Unlocked unlocked(block.numel(), {result, block});
    fold_pieces(
        lanes, out, [&](int64_t* rows, const Piece& piece) { find_rows<largest>(rows, data + piece.start, piece); },
        [&](int64_t a, int64_t b, int64_t lane) {
          const T* first = data + lanes.start(lane);
          return beats<largest>(first[b * lanes.inner], first[a * lanes.inner]) ? b : a;
        });
  });
  return result;
}

Reduction of_something(const char* op, const Tensor& input, const Dims& dims, bool keepdim) {
  Reduction reduction(op, input, dims, keepdim);
  if (reduction.lanes.length == 0)
    throw_error(dims.empty() ? RuntimeError : IndexError,
                {op, ": there is nothing to choose from in shape ", input.sizes(), "; name a dim that is not empty"});
  require_dtype(op, input.dtype(), kBool | kReals);
  return reduction;
}

// Ties share the gradient.
template <bool largest>
Tensor amax(const Tensor& input, const MaybeDims& dims, bool keepdim) {
  const char* const op = largest ? "amax" : "amin";
  const Reduction reduction = of_something(op, input, dims.value_or(Dims()), keepdim);
  Recording recording(largest ? "AmaxBackward0" : "AminBackward0", {input});
  const Tensor result = extremes<largest>(op, input, reduction);
  return recording.save(input).save(result).finish(result, [reduction](Backward& b) {
    const Tensor ties = eq(b.saved(0), reduction.kept(b.saved(1)));
    b.give(0, reduction.kept(b.grad()) / sum_to(to(ties, DType::Int64), reduction.kept_sizes) * ties);
  });
}

// As amax, but NaNs tie too.
template <bool largest>
Tensor max_of_all(const Tensor& input) {
  const char* const op = largest ? "max" : "min";
  const Reduction reduction = of_something(op, input, {}, false);
  Recording recording(largest ? "MaxBackward1" : "MinBackward1", {input});
  const Tensor result = extremes<largest>(op, input, reduction);
  return recording.save(input).save(result).finish(result, [](Backward& b) {
    const Tensor x = b.saved(0), best = b.saved(1);
    const Tensor ties = where(ne(best, best), ne(x, x), eq(x, best));
    b.give(0, where(ties, b.grad() / sum(ties), 0));
  });
}

template <bool largest>
TensorList max_along(const Tensor& input, int64_t dim, bool keepdim) {
  const char* const op = largest ? "max" : "min";
  dim = wrap_dim(op, dim, input.dim());
  require(!is_complex(input.dtype()), op, ": complex numbers have no order");
  const Tensor indices = places<largest>(op, input, of_something(op, input, {dim}, true));
  return picked(largest ? "MaxBackward0" : "MinBackward0", input, dim, indices, keepdim);
}

template <bool largest>
Tensor argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  const char* const op = largest ? "argmax" : "argmin";
  require(input.dtype() != DType::Bool && !is_complex(input.dtype()), op, ": expected real numbers, got ",
          input.dtype());
  require<IndexError>(dim || input.numel(), op, ": an empty tensor needs a dim");
  if (dim) return places<largest>(op, input, of_something(op, input, {*dim}, keepdim));
  // A flat index counts in the order of the dimensions, which a reduction need not follow.
  const Tensor values = dense(detach(input)), flat = shallow_copy(values, {{input.numel()}, {1}, values.offset()});
  const Tensor place = places<largest>(op, flat, of_something(op, flat, {}, false));
  if (keepdim) set_geometry(place, {Dims(input.dim(), 1), Dims(input.dim(), 1)});
  return place;
}

// Empty `dims` reduce nothing here. As in PyTorch, bytes give bytes.
template <bool is_any>
Tensor any(const Tensor& input, const MaybeDims& dims, bool keepdim) {
  const NoGrad no_grad;
  const DType dtype = input.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool;
  if (dims && dims->empty()) return contiguous(to(ne(input, 0), dtype));
  const Reduction reduction(is_any ? "any" : "all", input, dims.value_or(Dims()), keepdim);
  return reduce_merging(input, reduction, DType::Bool, is_any ? "maximum" : "minimum",
                        [dtype](const Tensor& slab, const Reduction& part) {
                          const Tensor block = part.block(slab, DType::Bool), result = empty(part.sizes, dtype);
                          if (sketching()) return result;
                          uint8_t* out = result.data<uint8_t>();
                          const uint8_t* data = block.data<uint8_t>();
                          const Unlocked unlocked(block.numel(), {result, block});
                          fold<uint8_t>(
                              part.lanes, out, data, !is_any, [](uint8_t x, int64_t) { return x != 0; },
                              [](uint8_t a, uint8_t b) { return is_any ? a | b : a & b; });
                          return result;
                        });
}

bool equal(const Tensor& input, const Tensor& other) {
  require<NotImplementedError>(!input.is_meta() && !other.is_meta(), "equal: a meta tensor has no values to compare");
  if (input.sizes() != other.sizes()) return false;
  const Tensor same = eq(input, other);
  return same.numel() == 0 || !std::memchr(same.data(), 0, same.numel());
}

template <bool largest>
Tensor max_of_two(const Tensor& input, const Tensor& other) {
  return call(largest ? "maximum" : "minimum", input, other);
}

const Family family([] {
  constexpr uint32_t kForms = kCommon | kOut;
  def("max(input)", max_of_all<true>, kForms).kind("reduction");
  def("max(input, other)", max_of_two<true>, kCommon | kOutCasts | kAnyTensor).kind("composite");
  def("max(input, dim, keepdim=False) -> (values, indices)", max_along<true>, kForms).kind("reduction");
  def("min(input)", max_of_all<false>, kForms).kind("reduction");
  def("min(input, other)", max_of_two<false>, kCommon | kOutCasts | kAnyTensor).kind("composite");
  def("min(input, dim, keepdim=False) -> (values, indices)", max_along<false>, kForms).kind("reduction");
  def("amax(input, dim=None, keepdim=False)", amax<true>, kForms).kind("reduction");
  def("amin(input, dim=None, keepdim=False)", amax<false>, kForms).kind("reduction");
  def("argmax(input, dim=None, keepdim=False)", argmax<true>, kForms).kind("reduction");
  def("argmin(input, dim=None, keepdim=False)", argmax<false>, kForms).kind("reduction");
  def("any(input, dim=None, keepdim=False)", any<true>, kForms).kind("reduction");
  def("all(input, dim=None, keepdim=False)", any<false>, kForms).kind("reduction");
  def("equal(input, other)", equal, kCommon).kind("values");
});

}  // namespace
}  // namespace tt
