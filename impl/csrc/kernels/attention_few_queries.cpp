// Attention of a few queries. Those of all the heads that share their keys stand as the rows of two thin products.
#include <algorithm>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/attention.h"
#include "kernels/few_rows.h"
#include "kernels/rounding.h"

namespace tt {

template <class S>
void attend_few_queries(const Attention<S>& a) {
  constexpr DType kDType = dtype_of<S>;
  const int64_t all_rows = a.group * a.queries, most = even_block(all_rows, 16), parts = divide_up(all_rows, most);
  const int64_t shared_heads = a.heads / a.group, scores_stride = round_up(a.keys, 16),
                sums_stride = round_up(a.value_size, 16);
  const int64_t work = (most + 2) * a.keys * (a.key_size + a.value_size) / 16;
  parallel_for(a.batch * shared_heads * parts, grain_for(work), [&](int64_t begin, int64_t end) {
    const auto& products = tuned<FewRowKernels>();
    const auto& packing = tuned<PackingKernels>();
    Scratch<float> queries(most * a.key_size), scores(most * scores_stride), sums(most * sums_stride);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t batch = task / parts / shared_heads, shared = task / parts % shared_heads;
      const int64_t first = task % parts * most, rows = std::min(most, all_rows - first);
      const auto row_of = [&](const auto& all, int64_t i) {
        return all.row(batch, shared * a.group + (first + i) / a.queries, (first + i) % a.queries);
      };
      for (int64_t i = 0; i < rows; ++i)
        packing.rows(&queries[i * a.key_size], 0, {row_of(a.query, i), kDType, 0, 1, a.key_size}, Word::widened);
      products.dots(scores.data(), scores_stride, {queries.data(), DType::Float32, a.key_size, rows, a.key_size},
                    {a.key.row(batch, shared, 0), kDType, a.key.row_stride, a.keys, a.key_size});
      for (int64_t i = 0; i < rows; ++i)
        tuned<AttentionKernels<float>>().weigh(&scores[i * scores_stride], a.keys, a.scale,
                                               a.mask.data ? row_of(a.mask, i) : nullptr);
      products.weighted_lines(sums.data(), sums_stride, {scores.data(), DType::Float32, scores_stride, rows, a.keys},
                              {a.value.row(batch, shared, 0), kDType, a.value.row_stride, a.keys, a.value_size});
      for (int64_t i = 0; i < rows; ++i)
        packing.finish({row_of(a.output, i), kDType, 0, 1, a.value_size, &sums[i * sums_stride], 0});
    }
  });
}

template void attend_few_queries(const Attention<float>&);
template void attend_few_queries(const Attention<Half>&);
template void attend_few_queries(const Attention<BFloat16>&);

}  // namespace tt
