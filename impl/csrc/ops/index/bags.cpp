#include "ops/index/bags.h"

#include "base/parallel.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

// For the dtypes that have no tuned kernel.
template <class T>
bool sum_plainly(T* sums, const Bags<T>& bags, int64_t begin, int64_t end) {
  const int64_t width = bags.width;
  for (int64_t bag = begin; bag < end; ++bag) {
    T* const sum = sums + bag * width;
    std::fill_n(sum, width, T(0));
    for (int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
      if (bags.indices[i] < 0 || bags.indices[i] >= bags.rows) return false;
      const T *const row = bags.table + bags.indices[i] * bags.row_stride, scale = bags.scales ? bags.scales[i] : T(1);
      for (int64_t j = 0; j < width; ++j) sum[j] = sum[j] + scale * row[j];
    }
  }
  return true;
}

// Shares the bags among the threads, as kernel(bags, begin, end).
template <class T, class Kernel>
void run(const BagTensors& given, Kernel kernel) {
  const Bags<T> bags{given.table.data<T>(),        given.table.size(0),
                     given.table.size(1),          given.table.stride(0),
                     given.bounds.data<int64_t>(), given.indices.data<int64_t>(),
                     given.indices.numel(),        given.scales ? given.scales.data<T>() : nullptr};
  const int64_t count = given.bounds.numel() - 1, work = (bags.entries + count) * (bags.width / 8 + 2);
  std::atomic<bool> is_sound = true;
  {
    Unlocked unlocked(work, {given.table, given.indices, given.bounds}, given.scales);
    parallel_for(count, grain_for(work / std::max<int64_t>(count, 1)), [&](int64_t begin, int64_t end) {
      if (!kernel(bags, begin, end)) is_sound = false;
    });
  }
  if (!is_sound || !bags.width) require_rows(given.op, given.indices, bags.rows);
}

}  // namespace

Tensor index_vector(const char* op, const Tensor& indices) {
  require(indices.dim() == 1 && is_in(indices.dtype(), set_of(DType::Int32, DType::Int64)), op,
          ": needs a vector of int64 or int32 indices, got ", indices.dtype(), " of shape ", indices.sizes());
  return dense(indices, DType::Int64);
}

void require_rows(const char* op, const Tensor& indices, int64_t rows) {
  if (sketching()) return;
  const Span<int64_t> all(indices.data<int64_t>(), indices.numel());
  int64_t signs = 0;
  for (const int64_t row : all) signs |= row | (rows - 1 - row);
  if (signs >= 0) return;
  for (const int64_t row : all) require(row >= 0 && row < rows, op, ": index ", row, " is outside ", rows, " rows");
}

BagTensors::BagTensors(const char* op, const Tensor& given_table, const Tensor& given_indices,
                       const Tensor& given_bounds, const Tensor& given_scales)
    : op(op), indices(index_vector(op, given_indices)), bounds(index_vector(op, given_bounds)) {
  NoGrad unrecorded;
  require(given_table.dim() == 2, op, ": needs a matrix to take rows of, got shape ", given_table.sizes());
  require(!given_scales || (given_scales.dtype() == given_table.dtype() && given_scales.sizes() == indices.sizes()), op,
          ": the entries' weights must be ", given_table.dtype(), " of shape ", indices.sizes());
  require(bounds.numel() > 0, op, ": needs at least one bound");
  table = given_table.stride(1) == 1 ? resolved(given_table) : dense(given_table);
  scales = given_scales ? dense(given_scales) : Tensor();
  if (sketching()) return;
  const int64_t *const limits = bounds.data<int64_t>(), count = bounds.numel() - 1;
  int64_t signs = limits[0] | (indices.numel() - limits[count]);
  for (int64_t bag = 0; bag < count; ++bag) signs |= limits[bag + 1] | (limits[bag + 1] - limits[bag]);
  require(signs >= 0 && limits[0] == 0, op, ": the offsets must rise from 0 to at most ", indices.numel());
}

Tensor BagTensors::sums() const {
  const Tensor result = empty({bounds.numel() - 1, table.size(1)}, table.dtype());
  dispatch<kAll>(op, table.dtype(), [&]<class T>() {
    run<T>(*this, [to = result.data<T>()](const Bags<T>& bags, int64_t begin, int64_t end) {
      if constexpr (is_in(dtype_of<T>, kFloats)) {
        return tuned<BagKernels<T>>().sum(to, bags, begin, end);
      } else {
        return sum_plainly(to, bags, begin, end);
      }
    });
  });
  return result;
}

TensorList BagTensors::extremes(Extreme extreme, bool with_winners) const {
  require(!with_winners || indices.numel() <= INT32_MAX, op, ": cannot tell the winners among ", indices.numel(),
          " entries");
  const Tensor best = empty({bounds.numel() - 1, table.size(1)}, table.dtype());
  const Tensor winners = empty(with_winners ? best.sizes() : Dims{0}, DType::Int64);
  dispatch<kFloats>(op, table.dtype(), [&]<class T>() {
    int64_t* const places = with_winners ? winners.data<int64_t>() : nullptr;
    run<T>(*this, [=, to = best.data<T>()](const Bags<T>& bags, int64_t begin, int64_t end) {
      return tuned<BagKernels<T>>().extremes(to, places, bags, begin, end, extreme);
    });
  });
  return {best, winners};
}

}  // namespace tt
