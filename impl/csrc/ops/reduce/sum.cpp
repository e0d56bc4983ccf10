// Sums and means.
#include "base/parallel.h"
#include "core/deferral.h"
#include "core/map.h"
#include "kernels/runs.h"
#include "ops/reduce/slabs.h"

namespace tt {
namespace {

// Long runs are cut at fixed places, so that the result does not depend on the number of threads.
constexpr int64_t kChunk = 16384, kColumns = 1024;

// A bool's byte. Borrowed memory may hold any value but 0 for true.
struct Flag {
  uint8_t byte;
  operator uint8_t() const { return byte != 0; }
};

template <class T, class In>
T sum_run(const In* data, int64_t n) {
  if constexpr (std::is_floating_point_v<T>) {
    if (n > 8) return tuned<SumKernels<In>>().sum(data, n);
  }
  // A run of bytes is too short to overflow this.
  std::conditional_t<sizeof(In) == 1, uint32_t, T> total = 0;
  for (int64_t i = 0; i < n; ++i) total += data[i];
  return total;
}

template <class T, class In>
void sum_rows(T* __restrict total, const In* data, int64_t rows, int64_t columns, int64_t stride) {
  std::fill_n(total, columns, T(0));
  if constexpr (std::is_floating_point_v<T>) {
    const auto add_rows = tuned<SumKernels<In>>().add_rows;
    // Rows narrower than a vector are first summed in groups, each taken as one wide row.
    constexpr int64_t kGroup = 16;
    if (columns < kGroup && columns == stride && rows >= 4 * kGroup) {
      T wide[kGroup * kGroup] = {};
      add_rows(wide, data, rows / kGroup, kGroup * columns, kGroup * columns);
      tuned<SumKernels<T>>().add_rows(total, wide, kGroup, columns, columns);
      data += (rows - rows % kGroup) * stride, rows %= kGroup;
    }
    add_rows(total, data, rows, columns, stride);
  } else {
    // Four rows at a time, so that a total is loaded and stored less often.
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4, data += 4 * stride)
      for (int64_t j = 0; j < columns; ++j)
        total[j] += T{data[j]} + data[stride + j] + data[2 * stride + j] + data[3 * stride + j];
    for (; i < rows; ++i, data += stride)
      for (int64_t j = 0; j < columns; ++j) total[j] += data[j];
  }
}

// Sums the middle dimension of a contiguous (outer, n, inner) block.
template <class T, class In>
void sum_middle(T* out, const In* data, int64_t outer, int64_t n, int64_t inner) {
  const int64_t width = std::min(inner, kColumns), bands = (inner + kColumns - 1) / kColumns;
  const int64_t most = std::max<int64_t>(kChunk / width, 256), pieces = std::max<int64_t>((n + most - 1) / most, 1);
  std::vector<T> partial(pieces > 1 ? outer * pieces * inner : 0);
  T* const totals = pieces > 1 ? partial.data() : out;
  parallel_for(outer * pieces * bands, 2 * grain_for(std::min(n, most) * width), [&](int64_t begin, int64_t end) {
    if (inner == 1 && pieces == 1) {
      if constexpr (std::is_floating_point_v<T>) {
        if (n > 8) return tuned<SumKernels<In>>().sum_each(out + begin, data + begin * n, end - begin, n);
      }
      for (int64_t o = begin; o < end; ++o) out[o] = sum_run<T>(data + o * n, n);
      return;
    }
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task / bands, column = task % bands * kColumns, row = block % pieces * most;
      const In* from = data + (block / pieces * n + row) * inner + column;
      const int64_t rows = std::min(most, n - row);
      if (inner == 1)
        totals[block] = sum_run<T>(from, rows);
      else
        sum_rows(totals + block * inner + column, from, rows, std::min(width, inner - column), inner);
    }
  });
  if (pieces > 1) sum_middle(out, totals, outer, pieces, inner);
}

// Masks and other bytes are counted as they are, without a wider copy.
bool is_byte(DType dtype) { return dtype == DType::Bool || dtype == DType::UInt8; }

// Sums a contiguous tensor over each run of flagged dimensions in turn. The result's shape means nothing.
Tensor sum_flagged(Tensor values, Dims sizes, const Dims& flags) {
  // Long contiguous runs go first, as they leave the least for the next pass.
  Dims trailing(flags.size(), false);
  int64_t length = 1, kept = sizes.size();
  for (; kept > 0 && flags[kept - 1]; --kept) trailing[kept - 1] = true, length *= sizes[kept - 1];
  if (length >= 64 && trailing != flags) {
    values = sum_flagged(values, sizes, trailing);
    std::fill(sizes.begin() + kept, sizes.end(), 1);
  }
  for (int64_t first = 0, last; first < sizes.size(); first = last + 1) {
    int64_t outer = 1, n = 1, inner = 1;
    for (last = first; last < sizes.size() && (flags[last] || sizes[last] == 1); ++last)
      n *= std::exchange(sizes[last], 1);
    if (n == 1) continue;
    for (int64_t d = 0; d < sizes.size(); ++d) (d < first ? outer : inner) *= sizes[d];
    if (has_deferred && inner == 1 && n > 8 && (n % kChunk == 0 || n % kChunk > 8)) [[unlikely]] {
      // The loops that make the values are still to run, and can take the first sums as they go.
      const int64_t pieces = (n + kChunk - 1) / kChunk;
      if (const Tensor partial = empty({outer, pieces}, values.dtype()); defer_sums(partial, values, n, kChunk)) {
        values = sum_flagged(partial, partial.sizes(), {false, true});
        continue;
      }
    }
    const Tensor totals =
        empty({outer * inner}, is_byte(values.dtype()) ? DType::Int64 : compute_dtype(values.dtype()));
    const DType dtype = values.dtype();
    const int64_t parts = is_complex(dtype) ? 2 : 1;
    dispatch<kWideFloats | set_of(DType::Int64)>("sum", real_dtype(totals.dtype()), [&]<class T>() {
      T* out = totals.data<T>();
      const T* data = values.data<T>();
      const Unlocked unlocked(values.numel(), {totals, values});
      if constexpr (std::is_integral_v<T>) {
        if (dtype == DType::Bool) return sum_middle(out, reinterpret_cast<const Flag*>(data), outer, n, inner);
        if (dtype == DType::UInt8) return sum_middle(out, reinterpret_cast<const uint8_t*>(data), outer, n, inner);
      }
      if constexpr (std::is_same_v<T, float>) {
        if (dtype == DType::Float16) return sum_middle(out, reinterpret_cast<const Half*>(data), outer, n, inner);
        if (dtype == DType::BFloat16) return sum_middle(out, reinterpret_cast<const BFloat16*>(data), outer, n, inner);
      }
      sum_middle(out, data, outer, n, inner * parts);
    });
    values = totals;
  }
  return values;
}

// The total in the dtype that it was computed in. `flags` marks the dimensions to sum.
Tensor total_of(const Tensor& input, const Dims& flags, bool keepdim, DType dtype) {
  const DType compute = is_inexact(dtype) ? compute_dtype(dtype) : DType::Int64;
  Dims sizes;
  for (int64_t d = 0; d < input.dim(); ++d)
    if (!flags[d] || keepdim) sizes.push_back(flags[d] ? 1 : input.sizes()[d]);
  if (input.numel() == 0 || input.is_meta()) return zeros(sizes, compute, input.is_meta());
  const DType stored = dtype == compute ? input.dtype() : dtype;
  const DType read =
      (compute == DType::Int64 && is_byte(stored)) || (compute == DType::Float32 && is_in(stored, kHalves)) ? stored
                                                                                                            : compute;
  if (needs_slabs(input, stored) || needs_slabs(input, read))
    return reduce_in_slabs(
        input, Reduction("sum", input, reduced_dims(flags), keepdim),
        [&](const Tensor& slab, const Reduction&) { return TensorList{total_of(slab, flags, true, dtype)}; },
        [](const Partial& a, const Partial& b) { return TensorList{a.results[0] + b.results[0]}; })[0];
  const Tensor source = to(input, stored);
  if (source.is_contiguous()) {
    Tensor total = to(sum_flagged(dense(source, read), source.sizes(), flags), compute);
    if (total.is(input)) total = clone(total);
    set_geometry(total, {sizes, contiguous_strides(sizes)});
    return total;
  }
  // A transposed tensor is summed in the order of its memory, and only the result is rearranged.
  const Dims strides = strides_following(source.sizes(), {source.strides()});
  Dims order, ordered_flags, inverse(source.dim());
  for (int64_t d = 0; d < source.dim(); ++d) order.push_back(d);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  for (int64_t d = 0; d < source.dim(); ++d) ordered_flags.push_back(flags[order[d]]), inverse[order[d]] = d;
  const Tensor total =
      clone(permute(total_of(dense(permute(source, order), read), ordered_flags, true, compute), inverse),
            MemoryFormat::Contiguous);
  set_geometry(total, {sizes, contiguous_strides(sizes)});
  return total;
}

Tensor reduce(const char* op, const Tensor& input, const Dims& dims, bool keepdim, DType dtype, bool averages) {
  require_dtype(op, dtype, kAll);
  Dims flags(input.dim(), dims.empty());
  require(dims.empty() || input.dim() <= 64, op, ": dim needs a tensor of at most 64 dimensions, got ", input.dim());
  for (int64_t d : wrap_dims(op, dims, input.dim()))
    if (input.dim()) flags[d] = true;
  int64_t count = 1;
  for (int64_t d = 0; d < input.dim(); ++d) count *= flags[d] ? input.sizes()[d] : 1;
  const char* const nodes[2][2] = {{"SumBackward1", "SumBackward0"}, {"MeanBackward1", "MeanBackward0"}};
  Recording recording(nodes[averages][dims.empty()], {input});
  Tensor total = total_of(input, flags, keepdim, averages ? compute_dtype(dtype) : dtype);
  if (averages) total = total / count;
  return recording.finish(to(total, dtype), [flags, divisor = averages ? count : 1, averages](Backward& b) {
    Dims kept = b.input(0).sizes;
    for (int64_t d = 0; d < kept.size(); ++d) kept[d] = flags[d] ? 1 : kept[d];
    const Tensor spread = expand(b.grad().dim() ? reshape(b.grad(), kept) : b.grad(), b.input(0).sizes);
    b.give(0, averages ? spread / divisor : spread);
  });
}

Tensor mean(const Tensor& input, const std::optional<Dims>& dims, bool keepdim, std::optional<DType> dtype) {
  require(is_inexact(dtype.value_or(input.dtype())), "mean: expected a floating-point or complex dtype, got ",
          dtype.value_or(input.dtype()));
  return reduce("mean", input, dims.value_or(Dims()), keepdim, dtype.value_or(input.dtype()), true);
}

const Family family([] {
  def(
      "sum(input, dim=None, keepdim=False, *, dtype=None)",
      [](const Tensor& input, const std::optional<Dims>& dims, bool keepdim, std::optional<DType> dtype) {
        return sum(input, dims.value_or(Dims()), keepdim, dtype);
      },
      kCommon | kOut | kAnyTensor)
      .kind("reduction linear");
  def("mean(input, dim=None, keepdim=False, *, dtype=None)", mean, kCommon | kOut | kAnyTensor)
      .kind("reduction linear");
  def(
      "sum_to_size(input, size)",
      [](const Tensor& input, const Dims& sizes) {
        require(expands_to(sizes, input.sizes()), "sum_to_size: ", sizes, " does not broadcast to the tensor's shape ",
                input.sizes());
        return sum_to(input, sizes);
      },
      kMethod | kAnyTensor)
      .kind("composite");
});

}  // namespace

Tensor sum(const Tensor& input, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  if (is_seen(input)) return call("sum", input, dims.empty() ? std::nullopt : std::optional(dims), keepdim, dtype);
  return reduce("sum", input, dims, keepdim, dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : DType::Int64),
                false);
}

Tensor sum_to(const Tensor& input, const Dims& sizes) {
  if (sizes.empty()) return sum(input);
  const int64_t lead = input.dim() - sizes.size();
  Dims dims;
  for (int64_t d = 0; d < input.dim(); ++d)
    if (d < lead || sizes[d - lead] != input.sizes()[d]) dims.push_back(d);
  if (dims.empty()) return input;
  return dims.size() == lead ? sum(input, dims) : view(sum(input, dims, true), sizes);
}

}  // namespace tt
