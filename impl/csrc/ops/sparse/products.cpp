// Products of a matrix's entries with dense matrices. The derivatives are in torchtwin/_ops/sparse/entry_products.py.
#include "base/parallel.h"
#include "ops/framework/basic.h"
#include "ops/index/bags.h"

namespace tt {
namespace {

constexpr const char* kOp = "sparse.mm";

BagTensors rows_as_bags(const Tensor& values, const Tensor& bounds, const Tensor& columns, const Tensor& factor) {
  const BagTensors bags(kOp, factor, columns, bounds, values);
  require(sketching() || bags.bounds.data<int64_t>()[bounds.numel() - 1] == columns.numel(), kOp,
          ": the compressed indices must end at the number of entries, ", columns.numel());
  return bags;
}

Tensor rows_times(const Tensor& values, const Tensor& bounds, const Tensor& columns, const Tensor& factor) {
  return rows_as_bags(values, bounds, columns, factor).sums();
}

TensorList extreme_terms(const Tensor& values, const Tensor& bounds, const Tensor& columns, const Tensor& factor,
                         bool largest, bool with_winners) {
  return rows_as_bags(values, bounds, columns, factor)
      .extremes(largest ? Extreme::largest : Extreme::smallest, with_winners);
}

// The entries may come in any order, and those of a row are added in theirs.
Tensor entries_times(const Tensor& given_values, const Tensor& given_rows, const Tensor& given_columns,
                     const Tensor& factor, int64_t height) {
  NoGrad unrecorded;
  const Tensor rows = index_vector(kOp, given_rows), columns = index_vector(kOp, given_columns);
  const Tensor values = dense(given_values);
  require(height >= 0 && rows.sizes() == columns.sizes() && rows.sizes() == values.sizes(), kOp,
          ": needs a row and a column for each value, and a height that is not negative");
  const Tensor bounds = zeros({height + 1}, DType::Int64);
  if (sketching()) return rows_times(values, bounds, columns, factor);
  require_rows(kOp, rows, height);
  const int64_t *const row = rows.data<int64_t>(), count = rows.numel();
  int64_t* const starts = bounds.data<int64_t>();
  if (std::is_sorted(row, row + count)) {
    for (int64_t i = 0; i < count; ++i) starts[row[i] + 1] = i + 1;
    for (int64_t r = 0; r < height; ++r) starts[r + 1] = std::max(starts[r + 1], starts[r]);
    return rows_times(values, bounds, columns, factor);
  }
  // A counting sort. Each row's end moves back to its start as the row fills.
  for (int64_t i = 0; i < count; ++i) ++starts[row[i]];
  for (int64_t r = 0; r < height; ++r) starts[r + 1] += starts[r];
  const Tensor sorted_columns = empty({count}, DType::Int64), sorted_values = empty({count}, values.dtype());
  dispatch_size(values.dtype(), [&]<class T>() {
    const int64_t* const column = columns.data<int64_t>();
    const T* const value = values.data<T>();
    int64_t* const to_column = sorted_columns.data<int64_t>();
    T* const to_value = sorted_values.data<T>();
    for (int64_t i = count - 1; i >= 0; --i) {
      const int64_t place = --starts[row[i]];
      to_column[place] = column[i], to_value[place] = value[i];
    }
  });
  return rows_times(sorted_values, bounds, sorted_columns, factor);
}

// The elements of `left` times the transpose of `right`, at these places.
Tensor sampled_products(const Tensor& given_left, const Tensor& given_right, const Tensor& given_rows,
                        const Tensor& given_columns) {
  NoGrad unrecorded;
  const Tensor left = dense(given_left), right = dense(given_right);
  const Tensor rows = index_vector(kOp, given_rows), columns = index_vector(kOp, given_columns);
  require(left.dim() == 2 && right.dim() == 2 && left.size(1) == right.size(1) && left.dtype() == right.dtype() &&
              rows.sizes() == columns.sizes(),
          kOp, ": cannot sample the products of the rows of ", left.sizes(), " and ", right.sizes());
  require_rows(kOp, rows, left.size(0)), require_rows(kOp, columns, right.size(0));
  const Tensor samples = empty(rows.sizes(), left.dtype());
  dispatch<kAll>(kOp, left.dtype(), [&]<class T>() {
    const T *const a = left.data<T>(), *const b = right.data<T>();
    const int64_t *const row = rows.data<int64_t>(), *const column = columns.data<int64_t>();
    const int64_t count = rows.numel(), width = left.size(1);
    T* const to = samples.data<T>();
    Unlocked unlocked(count * width, {left, right, rows, columns});
    parallel_for(count, grain_for(width / 8 + 4), [=](int64_t begin, int64_t end) {
      if constexpr (is_in(dtype_of<T>, kFloats)) {
        tuned<BagKernels<T>>().dot_rows(to + begin, a, row + begin, b, column + begin, end - begin, width);
      } else {
        for (int64_t i = begin; i < end; ++i) {
          T sum = 0;
          for (int64_t j = 0; j < width; ++j) sum = sum + a[row[i] * width + j] * b[column[i] * width + j];
          to[i] = sum;
        }
      }
    });
  });
  return samples;
}

const Family family([] {
  def("_rows_times(values, bounds, columns, dense)", rows_times, kFunction);
  def("_entries_times(values, rows, columns, dense, height)", entries_times, kFunction);
  def("_extreme_terms(values, bounds, columns, dense, largest, with_winners)", extreme_terms, kFunction);
  def("_sampled_products(left, right, rows, columns)", sampled_products, kFunction);
});

}  // namespace
}  // namespace tt
