// Factories of evenly spaced values and of coordinates.
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "core/map.h"
#include "ops/framework/lanes.h"

namespace tt {
namespace {

// A vector whose element i is value_at(i).
template <class T, class F>
Tensor tabulated(int64_t count, F value_at) {
  const Tensor result = empty({count}, dtype_of<T>, thread_state().factories_on_meta);
  if (result.is_meta()) return result;
  T* const out = result.data<T>();
  const Unlocked unlocked(count, {result});
  parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    // Copies, which the stores cannot alias.
    const F formula = value_at;
    T* const to = out;
    for (int64_t i = begin; i < end; ++i) to[i] = static_cast<T>(formula(i));
  });
  return result;
}

// `is_closed` lets the last value be `end` itself.
Tensor stepped(const char* op, const Scalar& start, const Scalar& end, const Scalar& step, DType dtype,
               bool is_closed) {
  require_dtype(op, dtype, kReals);
  const double first = start.to<double>(), last = end.to<double>(), stride = step.to<double>();
  require(stride > 0 || stride < 0, op, ": the step must not be ", stride);
  require(std::isfinite(first) && std::isfinite(last), op, ": cannot count from ", first, " to ", last);
  require(stride > 0 ? last >= first : last <= first, op, ": steps of ", stride, " never lead from ", first, " to ",
          last);
  const double steps = (last - first) / stride, length = is_closed ? std::floor(steps) + 1 : std::ceil(steps);
  require(length < 0x1p63, op, ": ", length, " elements are too many");
  int64_t count = length;
  if (is_inexact(dtype)) {
    const auto value_at = [first, stride](int64_t i) { return first + stride * i; };
    return dtype == DType::Float64 ? tabulated<double>(count, value_at) : to(tabulated<float>(count, value_at), dtype);
  }
  for (const Scalar& bound : {start, end, step}) bound.require_fits(op, DType::Int64);
  const int64_t from = start.to<int64_t>(), by = step.to<int64_t>();
  if (dtype == DType::Int64) {
    require<ValueError>(by != 0, op, ": a step of ", stride, " is 0 in int64");
    const __int128 distance = __int128{end.to<int64_t>()} - from;
    count = std::max<__int128>(is_closed ? distance / by + 1 : (distance + by - (by > 0 ? 1 : -1)) / by, 0);
  }
  return to(tabulated<int64_t>(count, [from, by](int64_t i) { return from + by * i; }), dtype);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, MaybeDType dtype) {
  const bool is_inexact = start.is_inexact() || end.is_inexact() || step.is_inexact();
  return stepped("arange", start, end, step, dtype.value_or(is_inexact ? default_dtype() : DType::Int64), false);
}

Tensor range(const Scalar& start, const Scalar& end, const Scalar& step, MaybeDType dtype) {
  warn({"range is deprecated, as it includes its end; use arange"});
  return stepped("range", start, end, step, dtype.value_or(default_dtype()), true);
}

Scalar bound_of(const char* op, const Tensor& bound) {
  require(bound.dim() == 0, op, ": start and end must be numbers or 0-dim tensors, got shape ", bound.sizes());
  return bound.is_meta() ? item(scalar_tensor(0, bound.dtype())) : item(bound);
}

DType spaced_dtype(const char* op, const Scalar& start, const Scalar& end, int64_t steps, MaybeDType dtype) {
  require(steps >= 0, op, ": the number of steps must not be negative, got ", steps);
  const bool has_complex = start.is_complex() || end.is_complex();
  require(!has_complex || !dtype || is_complex(*dtype), op, ": complex bounds need a complex dtype");
  if (dtype && steps > 1) require_dtype(op, *dtype, kNumbers);
  return dtype.value_or(has_complex ? complex_dtype(default_dtype()) : default_dtype());
}

// Each half is counted from its own end, so that both ends are exact. The step is rounded to `step_dtype`.
Tensor spaced(const Scalar& start, const Scalar& end, int64_t steps, DType step_dtype) {
  const auto table = [&]<class T>() {
    const auto rounded = [&](T value) { return item(scalar_tensor(value, step_dtype)).template to<T>(); };
    const T first = start.to<T>(), last = end.to<T>();
    const T step = steps > 1 ? rounded(rounded(last - first) / double(steps - 1)) : T(0);
    const int64_t half = std::max<int64_t>(steps / 2, 1);
    return tabulated<T>(
        steps, [=](int64_t i) { return i < half ? first + step * double(i) : last - step * double(steps - 1 - i); });
  };
  return is_complex(step_dtype) ? table.operator()<Complex128>() : table.operator()<double>();
}

Tensor linspace(const Operand& from, const Operand& until, int64_t steps, MaybeDType wanted) {
  const Scalar start = bound_of("linspace", from), end = bound_of("linspace", until);
  const DType dtype = spaced_dtype("linspace", start, end, steps, wanted);
  if (steps > 0) start.require_fits("linspace", dtype);
  if (steps > 1) end.require_fits("linspace", dtype);
  const auto rounded = [dtype](const Scalar& bound) { return item(scalar_tensor(bound, dtype)); };
  if (is_inexact(dtype)) return to(spaced(rounded(start), rounded(end), steps, dtype), dtype);
  // Truncation shows the last bit, so the product is fused with the sum, as PyTorch's is.
  const double first = rounded(start).to<double>(), last = rounded(end).to<double>();
  const double step = steps > 1 ? (last - first) / (steps - 1) : 0;
  const auto value_at = [=](int64_t i) {
    return i < std::max<int64_t>(steps / 2, 1) ? std::fma(step, i, first) : std::fma(-step, steps - 1 - i, last);
  };
  return to(tabulated<double>(steps, value_at), dtype);
}

Tensor logspace(const Operand& from, const Operand& until, int64_t steps, double base, MaybeDType wanted) {
  const Scalar start = bound_of("logspace", from), end = bound_of("logspace", until);
  const DType dtype = spaced_dtype("logspace", start, end, steps, wanted);
  const auto rounded = [&](const Scalar& bound) { return steps > 1 ? item(scalar_tensor(bound, dtype)) : bound; };
  const DType wide = is_complex(dtype) ? DType::Complex128 : DType::Float64;
  const Tensor powers = call("pow", base, spaced(rounded(start), rounded(end), steps, wide));
  // Unlike a cast, PyTorch's logspace overflows uint8 by way of int32.
  return to(dtype == DType::UInt8 ? to(powers, DType::Int32) : powers, dtype);
}

template <bool is_upper>
Tensor triangle_indices(int64_t rows, int64_t columns, int64_t offset, MaybeDType dtype) {
  const char* const op = is_upper ? "triu_indices" : "tril_indices";
  require(rows >= 0 && columns >= 0, op, ": the matrix must not have a negative size, got ", Dims{rows, columns});
  require_dtype(op, dtype.value_or(DType::Int64), kReals);
  offset = std::clamp(offset, -rows, columns);
  const int64_t first = is_upper ? 0 : std::max<int64_t>(-offset, 0);
  const int64_t end = columns == 0 ? 0 : is_upper ? std::min<__int128>(rows, __int128{columns} - offset) : rows;
  const auto span = [=](int64_t row) {
    const int64_t cut = std::clamp<__int128>(__int128{row} + offset + !is_upper, 0, columns);
    return is_upper ? std::pair(cut, columns) : std::pair(int64_t{0}, cut);
  };
  // The sum of clamp(i, 0, columns) over i < k.
  const auto area = [columns](__int128 k) {
    const __int128 rising = std::clamp<__int128>(k, 0, columns);
    return rising * (rising - 1) / 2 + std::max<__int128>(k - columns, 0) * columns;
  };
  const __int128 shift = __int128{offset} + !is_upper, left = area(shift + rows) - area(shift);
  const __int128 total = is_upper ? __int128{rows} * columns - left : left;
  require(total < INT64_MAX / 16, op, ": a matrix of ", Dims{rows, columns}, " is too large");
  const int64_t count = total;
  if (thread_state().factories_on_meta) return empty({2, count}, dtype.value_or(DType::Int64), true);
  const Tensor result = empty({2, count}, DType::Int64);
  int64_t* out = result.data<int64_t>();
  for (int64_t row = first; row < end; ++row) {
    const auto [from, until] = span(row);
    std::iota(out + count, out + count + until - from, from);
    out = std::fill_n(out, until - from, row);
  }
  return to(result, dtype.value_or(DType::Int64));
}

// Unlike other ops, these fill an `out` of any shape that has the right number of elements.
template <auto make>
struct Filling;
template <class... Args, Tensor (*make)(Args...)>
struct Filling<make> {
  static Tensor run(Args... arguments, const Into& into) {
    const Tensor values = make(arguments...), &out = into.tensor;
    if (!out) return values;
    const Dims sizes = out.numel() == values.numel() ? out.sizes() : values.sizes();
    prepare_out("a range", out, sizes, {}, values.dtype(), false);
    return copy_(out, view(values, sizes));
  }
};

Tensor arange_to(const Scalar& end, MaybeDType dtype) { return arange(0, end, 1, dtype); }

const Family family([] {
  constexpr uint32_t kForms = kFunction | kFactory | kOut;
  def("arange(end, *, dtype=None)", Filling<arange_to>::run, kForms);
  def("arange(start, end, step=1, *, dtype=None)", Filling<arange>::run, kForms);
  def("range(start, end, step=1, *, dtype=None)", Filling<range>::run, kForms);
  def("linspace(start, end, steps, *, dtype=None)", Filling<linspace>::run, kForms);
  def("tril_indices(row, col, offset=0, *, dtype=None)", triangle_indices<false>, kFunction | kFactory);
  def("triu_indices(row, col, offset=0, *, dtype=None)", triangle_indices<true>, kFunction | kFactory);
  def("logspace(start, end, steps, base=10.0, *, dtype=None)", Filling<logspace>::run, kForms);
});

}  // namespace
}  // namespace tt
