// Products, variances, norms, and sums that leave out NaNs.
#include <cmath>

#include "kernels/folds.h"
#include "ops/pointwise/building_blocks.h"
#include "ops/reduce/slabs.h"

namespace tt {
namespace {

constexpr auto plus = [](auto a, auto b) { return a + b; };

// Its derivative is in Python.
Tensor prod(const Tensor& input, std::optional<int64_t> dim, bool keepdim, MaybeDType wanted) {
  const DType dtype = wanted.value_or(is_inexact(input.dtype()) ? input.dtype() : DType::Int64);
  require_dtype("prod", dtype, kAll);
  const Reduction reduction("prod", input, dim ? Dims{*dim} : Dims(), keepdim);
  const auto multiply = [dtype](const Tensor& slab, const Reduction& part) {
    const Tensor block = part.block(to(slab, dtype), arithmetic_dtype(dtype));
    const Tensor result = empty(part.sizes, block.dtype());
    dispatch<kArithmetic>("prod", block.dtype(), [&]<class T>() {
      T* out = result.data<T>();
      const T* data = block.data<T>();
      const Unlocked unlocked(block.numel(), {result, block});
      fold(part.lanes, out, data, T(1), [](T x, int64_t) { return x; }, [](T a, T b) -> T { return times(a, b); });
    });
    return result;
  };
  return to(reduce_merging(input, reduction, arithmetic_dtype(dtype), "mul", multiply), dtype);
}

// The sum of squared deviations from the mean, and that mean, in two passes and in double precision.
TensorList scatter_and_mean(const Tensor& input, const Reduction& reduction) {
  const Tensor block = reduction.block(input, compute_dtype(input.dtype()));
  const Tensor result = empty(reduction.sizes, DType::Float64), means = empty(reduction.sizes, DType::Float64);
  const Lanes& lanes = reduction.lanes;
  dispatch<kWideFloats>("var", block.dtype(), [&]<class T>() {
    double *const out = result.data<double>(), *const mean = means.data<double>();
    const T* data = block.data<T>();
    const Unlocked unlocked(block.numel(), {result, block});
    fold(lanes, mean, data, 0.0, [](double x, int64_t) { return x; }, plus);
    for (int64_t lane = 0; lane < lanes.count(); ++lane) mean[lane] /= lanes.length;
    fold(lanes, out, data, 0.0, [mean](double x, int64_t lane) { return (x - mean[lane]) * (x - mean[lane]); }, plus);
    // Equal doubles deviate from their rounded mean. As in PyTorch, that is taken out unless there is only one lane.
    bool is_nearly_flat = false;
    for (int64_t lane = 0; lane < lanes.count(); ++lane)
      is_nearly_flat |= out[lane] > 0 && out[lane] < mean[lane] * mean[lane] * 1e-20 * lanes.length;
    if (!is_nearly_flat || lanes.count() == 1) return;
    const Scratch<double> drifts(lanes.count());
    double* const drift = drifts.data();
    fold(lanes, drift, data, 0.0, [mean](double x, int64_t lane) { return x - mean[lane]; }, plus);
    for (int64_t lane = 0; lane < lanes.count(); ++lane)
      if (std::isfinite(out[lane])) out[lane] = std::max(out[lane] - drift[lane] / lanes.length * drift[lane], 0.0);
  });
  return {result, means};
}

// The update of Chan, Golub and LeVeque (1979).
TensorList merge_scatters(const Partial& a, const Partial& b) {
  const double share = double(b.length) / (a.length + b.length);
  const Tensor gap = b.results[1] - a.results[1];
  return {a.results[0] + b.results[0] + gap * gap * (a.length * share), a.results[1] + gap * share};
}

Tensor scatter_of(const Tensor& input, const Reduction& reduction) {
  if (is_complex(input.dtype())) return scatter_of(real(input), reduction) + scatter_of(imag(input), reduction);
  if (!needs_slabs(input, compute_dtype(input.dtype()))) return scatter_and_mean(input, reduction)[0];
  return reduce_in_slabs(input, reduction, scatter_and_mean, merge_scatters)[0];
}

template <bool takes_root>
Tensor variance(const Tensor& input, const MaybeDims& dims, const std::optional<Scalar>& correction, bool keepdim) {
  const char* const op = takes_root ? "std" : "var";
  require(is_inexact(input.dtype()), op, ": expected a floating-point or complex dtype, got ", input.dtype());
  const Reduction reduction(op, input, dims.value_or(Dims()), keepdim);
  const int64_t length = reduction.lanes.length;
  const double freedom = length - correction.value_or(1).to<double>();
  if (freedom <= 0) warn({op, ": ", length, " elements leave no degrees of freedom after the correction"});
  Recording recording(takes_root ? "StdBackward0" : "VarBackward0", {input});
  const Tensor exact = scatter_of(input, reduction);
  const double divisor = length ? std::max(freedom, 0.0) : 0;
  if (!sketching())
    for (double *value = exact.data<double>(), *end = value + exact.numel(); value != end; ++value)
      *value = takes_root ? std::sqrt(*value / divisor) : *value / divisor;
  const Tensor result = to(exact, real_dtype(input.dtype()));
  recording.save(input).save(takes_root ? result : Tensor());
  return recording.finish(result, [reduction, freedom, is_whole = !dims || !input.dim()](Backward& b) {
    const Tensor x = b.saved(0);
    Tensor grad = b.grad();
    if (takes_root) grad = where(eq(b.saved(1), 0), 0, grad / (b.saved(1) * 2));
    const Tensor deviation = x - call("mean", x, reduced_dims(reduction.flags), true);
    if (is_whole && freedom <= 0) return b.give(0, grad * where(eq(deviation, 0), NAN, INFINITY));
    b.give(0, reduction.kept(grad) * (2 / freedom) * deviation);
  });
}

template <bool takes_root>
Tensor variance_along(const Tensor& input, const MaybeDims& dims, bool unbiased, bool keepdim) {
  return variance<takes_root>(input, dims, int{unbiased}, keepdim);
}

template <bool takes_root>
Tensor variance_of_all(const Tensor& input, bool unbiased) {
  return variance_along<takes_root>(input, {}, unbiased, false);
}

// The sum of term(element) in each lane. `tuned_sum` gives the same for a contiguous run.
template <class T, class S, class Term>
void sum_terms(const Lanes& lanes, T* out, const S* data, T (*tuned_sum)(const S*, int64_t), Term term) {
  fold_pieces(
      lanes, out,
      [&](T* totals, const Piece& piece) {
        if (piece.stride == 1 && piece.rows > 8) return void(*totals = tuned_sum(data + piece.start, piece.rows));
        fold_columns(totals, data, piece, T(0), [term](T x, int64_t) { return term(x); }, plus);
      },
      [](T a, T b, int64_t) { return a + b; });
}

template <class S, class T>
void find_norms(const Lanes& lanes, T* out, const S* data, double order) {
  if (order == 1) return fold(lanes, out, data, T(0), [](T x, int64_t) { return std::abs(x); }, plus);
  sum_terms(lanes, out, data, tuned<SquareKernels<S>>().sum, [](T x) { return x * x; });
  for (int64_t lane = 0; lane < lanes.count(); ++lane) out[lane] = std::sqrt(out[lane]);
}

Tensor nansum(const Tensor& input, const MaybeDims& given, bool keepdim, MaybeDType wanted) {
  require(!is_complex(input.dtype()), "nansum: expected real numbers, got ", input.dtype());
  const Dims dims = given.value_or(Dims());
  const DType dtype = wanted.value_or(input.dtype());
  if (!is_floating(input.dtype())) return sum(input, dims, keepdim, wanted);
  if (!is_floating(dtype)) return sum(where(eq(input, input), input, 0), dims, keepdim, dtype);
  const Reduction reduction("nansum", input, dims, keepdim);
  Recording recording("NansumBackward0", {input});
  const Tensor result =
      reduce_merging(input, reduction, compute_dtype(dtype), "add", [dtype](const Tensor& slab, const Reduction& part) {
        const Tensor block = part.block(to(slab, dtype), compute_dtype(dtype)),
                     totals = empty(part.sizes, block.dtype());
        dispatch<kWideFloats>("nansum", block.dtype(), [&]<class T>() {
          T* out = totals.data<T>();
          const T* data = block.data<T>();
          const Unlocked unlocked(block.numel(), {totals, block});
          sum_terms(part.lanes, out, data, tuned<FoldKernels<T>>().sum_of_numbers, [](T x) { return x == x ? x : 0; });
        });
        return totals;
      });
  return recording.save(input).finish(to(result, dtype), [reduction](Backward& b) {
    b.give(0, reduction.kept(b.grad()) * eq(b.saved(0), b.saved(0)));
  });
}

// Its derivative is in Python.
Tensor vector_norm(const Tensor& input, const Scalar& ord, const MaybeDims& given, bool keepdim, MaybeDType wanted) {
  const char* const op = "linalg.vector_norm";
  const DType dtype = wanted.value_or(input.dtype());
  require(is_inexact(input.dtype()), op, ": expected a floating-point or complex dtype, got ", input.dtype());
  require(is_inexact(dtype) && is_complex(dtype) == is_complex(input.dtype()) &&
              promote_types(input.dtype(), dtype) == dtype,
          op, ": dtype must be of the input's kind and no narrower, got ", dtype, " for ", input.dtype());
  require(!ord.is_complex(), op, ": the order must be real");
  const double order = ord.to<double>();
  const Dims dims = given.value_or(Dims());
  const Reduction reduction(op, input, dims, keepdim);
  const DType result_dtype = real_dtype(dtype), compute = compute_dtype(result_dtype);
  if (reduction.lanes.length == 0) {
    require(order >= 0 && order != INFINITY, op, ": the norm of order ", order, " needs elements, but the shape is ",
            input.sizes());
    return zeros(reduction.sizes, result_dtype);
  }
  // The kernel widens the squares of long runs itself.
  const bool stays_narrow =
      is_in(dtype, kHalves) && order == 2 && reduction.lanes.inner == 1 && reduction.lanes.length > 8;
  const DType read = stays_narrow ? dtype : compute_dtype(dtype);
  if (needs_slabs(input, read)) {
    const auto reduce = [&](const Tensor& slab, const Reduction&) {
      return TensorList{vector_norm(slab, ord, dims, true, compute_dtype(dtype))};
    };
    // The norm of the parts' norms is that of the whole, but counts of order 0 add up.
    const auto merge = [&](const Partial& a, const Partial& b) {
      const Tensor both = call("stack", TensorList{a.results[0], b.results[0]});
      return TensorList{order == 0 ? sum(both, {0}) : vector_norm(both, ord, Dims{0}, false, {})};
    };
    return to(reduce_in_slabs(input, reduction, reduce, merge)[0], result_dtype);
  }
  Tensor x = to(input, read);
  if (order == 0) return to(sum(ne(x, 0), dims, keepdim), result_dtype);
  const bool is_tuned = (order == 1 || order == 2) && reduction.lanes.length > 1;
  if (is_complex(dtype) || !is_tuned) x = call("abs", x);
  if (reduction.lanes.length == 1) return to(view(dense(x), reduction.sizes), result_dtype);
  if (std::isinf(order)) return to(call(order > 0 ? "amax" : "amin", x, dims, keepdim), result_dtype);
  if (!is_tuned) return to(call("pow", sum(call("pow", x, order), dims, keepdim), 1 / order), result_dtype);
  const Tensor block = reduction.block(x, real_dtype(read)), result = empty(reduction.sizes, compute);
  dispatch<kFloats>(op, block.dtype(), [&]<class S, class T = Compute<S>>() {
    T* out = result.data<T>();
    const S* data = block.data<S>();
    const Unlocked unlocked(block.numel(), {result, block});
    find_norms(reduction.lanes, out, data, order);
  });
  return to(result, result_dtype);
}

Tensor vector_norm_into(const Tensor& input, const Scalar& ord, const MaybeDims& dims, bool keepdim, MaybeDType dtype,
                        const Into& into) {
  // The binder has put the dtype of `out`, which is real, in place of a missing one.
  if (into.tensor && dtype == into.tensor.dtype() && is_complex(input.dtype())) dtype = complex_dtype(*dtype);
  const Tensor result = vector_norm(input, ord, dims, keepdim, dtype);
  require_out_dtype("linalg.vector_norm", into, result.dtype());
  return deliver("linalg.vector_norm", result, into);
}

const Family family([] {
  def("prod(input, dim=None, keepdim=False, *, dtype=None)", prod, kCommon | kOut).kind("reduction");
  def("nansum(input, dim=None, keepdim=False, *, dtype=None)", nansum, kCommon | kOut).kind("reduction");
  constexpr uint32_t kForms = kCommon | kOutCasts;
  def("var(input, unbiased)", variance_of_all<false>, kCommon).kind("reduction");
  def("var(input, dim=None, *, correction=None, keepdim=False)", variance<false>, kForms).kind("reduction");
  def("var(input, dim=None, unbiased=True, keepdim=False)", variance_along<false>, kForms).kind("reduction");
  def("std(input, unbiased)", variance_of_all<true>, kCommon).kind("reduction");
  def("std(input, dim=None, *, correction=None, keepdim=False)", variance<true>, kForms).kind("reduction");
  def("std(input, dim=None, unbiased=True, keepdim=False)", variance_along<true>, kForms).kind("reduction");
  def("linalg.vector_norm(input, ord=2, dim=None, keepdim=False, *, dtype=None)", vector_norm_into, kFunction | kOut)
      .kind("reduction");
});

}  // namespace
}  // namespace tt
