// Reading rows of a table, singly or summed in bags, and adding rows back into one.
#include <cstring>

#include "base/parallel.h"
#include "ops/framework/basic.h"
#include "ops/index/bags.h"

namespace tt {
namespace {

// Contiguous int64 indices, all of which name one of `rows` rows.
Tensor row_indices(const char* op, const Tensor& indices, int64_t rows) {
  require(indices.dtype() == DType::Int64 || indices.dtype() == DType::Int32, op,
          ": indices must be int64 or int32, but are ", indices.dtype());
  require(rows > 0 || indices.numel() == 0, op, ": the table has no rows");
  const Tensor result = dense(indices, DType::Int64);
  if (sketching()) return result;
  for (const int64_t row : Span<int64_t>(result.data<int64_t>(), result.numel())) {
    require<IndexError>(row >= 0 && row < rows, op, ": index ", row, " is outside a table of ", rows, " rows");
  }
  return result;
}

void require_table(const char* op, const Tensor& weight) {
  require(weight.dim() == 2, op, ": the weight must be a matrix, but its shape is ", weight.sizes());
}

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding, bool by_frequency, bool sparse);

// The table of zeros with each row of `values` added at its index.
Tensor add_rows(const Tensor& values, const Tensor& indices, int64_t rows, int64_t padding) {
  Recording recording("EmbeddingDenseBackwardBackward0", {values});
  const int64_t width = values.size(1), count = indices.numel();
  const Tensor source = dense(values, compute_dtype(values.dtype())), table = zeros({rows, width}, source.dtype());
  dispatch<kWideFloats | kComplex>("embedding", source.dtype(), [&]<class T>() {
    const T* from = source.data<T>();
    const int64_t* at = indices.data<int64_t>();
    T* to = table.data<T>();
    Unlocked unlocked(source.numel(), {source, indices});
    // Each thread owns some rows of the table, and picks out the values for those.
    const int64_t parts = source.numel() > 1 << 17 && width >= 16 ? num_threads() : 1;
    parallel_for(parts, 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = 0; i < count; ++i) {
        if (at[i] == padding || at[i] < rows * begin / parts || at[i] >= rows * end / parts) continue;
        T* __restrict row = to + at[i] * width;
        const T* __restrict term = from + i * width;
        int64_t j = 0;
        for (; j + 8 <= width; j += 8) {
          for (int k = 0; k < 8; ++k) row[j + k] += term[j + k];
        }
        for (; j < width; ++j) row[j] += term[j];
      }
    });
  });
  return recording.save(indices).finish(to(table, values.dtype()), [padding](Backward& b) {
    b.give(0, where(unsqueeze(eq(b.saved(0), padding), 1), 0, embedding(b.grad(), b.saved(0), -1, false, false)));
  });
}

Tensor table_gradient(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t padding, bool by_frequency,
                      bool sparse) {
  const Tensor flat = row_indices("embedding", reshape(indices, {-1}), rows);
  Tensor values = reshape(grad, {flat.numel(), grad.size(-1)});
  require(!(sparse && by_frequency), "embedding: a sparse gradient cannot be scaled by frequency");
  if (sparse) return call("_sparse_rows", flat, values, rows, padding);
  if (by_frequency) {
    const Tensor counts = add_rows(full({flat.numel(), 1}, 1, DType::Float32), flat, rows, -1);
    values = to(values / embedding(counts, flat, -1, false, false), grad.dtype());
  }
  return add_rows(values, flat, rows, padding);
}

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding, bool by_frequency, bool sparse) {
  require_table("embedding", weight);
  Recording recording("EmbeddingBackward0", {weight});
  const int64_t rows = weight.size(0), bytes = weight.size(1) * weight.itemsize();
  const Tensor flat = row_indices("embedding", indices, rows);
  Tensor result;
  if (weight.is_contiguous() && !weight->traits) {
    Dims sizes = indices.sizes();
    sizes.push_back(weight.size(1));
    result = empty(sizes, weight.dtype());
    const int64_t *at = flat.data<int64_t>(), count = bytes ? flat.numel() : 0;
    const char* from = weight.data();
    char* to = result.data();
    Unlocked unlocked(result.numel(), {weight, flat});
    parallel_for(count, grain_for(bytes / 8), [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) std::memcpy(to + i * bytes, from + at[i] * bytes, bytes);
    });
  } else {
    result = clone(index(weight, {flat}), MemoryFormat::Contiguous);
  }
  return recording.save(indices).finish(result, [=](Backward& b) {
    b.give(0, table_gradient(b.grad(), b.saved(0), rows, padding, by_frequency, sparse));
  });
}

// The offsets and then the number of indices. If the offsets end in a bound of their own, `keeps_last` leaves it.
Tensor bag_bounds(const Tensor& given_offsets, int64_t indices, bool has_last, bool keeps_last) {
  const Tensor offsets = index_vector("embedding_bag", given_offsets);
  const int64_t count = offsets.numel() - has_last;
  require(count >= 0, "embedding_bag: include_last_offset needs at least one offset");
  const Tensor bounds = empty({count + 1}, DType::Int64);
  if (sketching()) return bounds;
  int64_t* const limits = bounds.data<int64_t>();
  limits[count] = count ? indices : 0;
  std::copy_n(offsets.data<int64_t>(), offsets.numel(), limits);
  require(limits[0] == 0 && limits[count] <= indices && std::is_sorted(limits, limits + count + 1),
          "embedding_bag: offsets must rise from 0 to at most ", indices);
  if (count && !keeps_last) limits[count] = indices;
  return bounds;
}

BagTensors bags_of(const Tensor& weight, const Tensor& indices, const Tensor& bounds, const Tensor& scales) {
  require(is_in(weight.dtype(), kFloats), "embedding_bag: the weight must be floating, but is ", weight.dtype());
  return {"embedding_bag", weight, indices, bounds, scales};
}

// The last two arguments are for the derivative, which is in torchtwin/_ops/nn/embedding.py.
Tensor sum_bags(const Tensor& weight, const Tensor& indices, const Tensor& bounds, const OptionalTensor& scales, bool,
                bool) {
  return bags_of(weight, indices, bounds, scales).sums();
}

// For each bag and column the row with the first largest value, or -1 if the bag is empty.
Tensor bag_winners(const Tensor& weight, const Tensor& indices, const Tensor& bounds) {
  const BagTensors bags = bags_of(weight, indices, bounds, {});
  const Tensor winners = bags.extremes(Extreme::largest_number, true)[1];
  if (sketching()) return winners;
  const int64_t* const rows = bags.indices.data<int64_t>();
  for (int64_t *entry = winners.data<int64_t>(), *const end = entry + winners.numel(); entry < end; ++entry)
    *entry = *entry < 0 ? -1 : rows[*entry];
  return winners;
}

const Family family([] {
  def("embedding(weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False)", embedding, kFunction)
      .kind("linear");
  def("_embedding_gradient(grad, indices, rows, padding_idx, scale_grad_by_freq, sparse)", table_gradient, kFunction);
  def("_sum_bags(weight, indices, bounds, scales, scale_grad_by_freq, sparse)", sum_bags, kFunction);
  def("_bag_bounds(offsets, indices, has_last, keeps_last)", bag_bounds, kFunction);
  def("_bag_winners(weight, indices, bounds)", bag_winners, kFunction);
});

}  // namespace
}  // namespace tt
