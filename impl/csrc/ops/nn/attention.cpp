// The blocked kernel behind torchtwin/_ops/nn/attention.py.
#include "kernels/attention.h"

#include <memory>

#include "kernels/rounding.h"
#include "ops/framework/basic.h"
#include "ops/random/sampling.h"

namespace tt {
namespace {

Tensor with_contiguous_rows(const Tensor& tensor) {
  if (!tensor) return {};
  return tensor.stride(3) == 1 || tensor.size(3) == 1 ? resolved(tensor) : dense(tensor);
}

// A result laid out like `model` lets heads that were split off by a transpose be merged again without a copy.
Tensor empty_rows_like(const Tensor& model) {
  const Tensor result = empty_like(model);
  return result.stride(3) == 1 ? result : empty(model.sizes(), model.dtype());
}

template <class T>
Heads<T> heads(const Tensor& tensor) {
  if (!tensor) return {};
  const auto stride = [&](int d) { return tensor.size(d) == 1 ? 0 : tensor.stride(d); };
  return {tensor.data<T>(), stride(0), stride(1), stride(2)};
}

using Streams = std::vector<RandomEngine>;

struct Options {
  bool causal;
  double scale, dropout;
  std::shared_ptr<const Streams> streams;
};

struct Operands {
  Tensor query, key, value, mask, output, statistics;

  template <class S, class T = Compute<S>>
  Attention<S> describe(const Options& options) const {
    return {query.size(0),
            query.size(1),
            query.size(2),
            key.size(2),
            key.size(3),
            value.size(3),
            query.size(1) / key.size(1),
            heads<const S>(query),
            heads<const S>(key),
            heads<const S>(value),
            heads<const T>(mask),
            options.causal,
            static_cast<T>(options.scale),
            heads<S>(output),
            statistics ? statistics.data<T>() : nullptr,
            options.streams ? options.streams->data() : nullptr,
            options.dropout};
  }
  int64_t work() const { return query.numel() * key.size(2) / 16; }
};

// Takes the global stream past a dropout mask for all the weights, and keeps a copy of it from before each block.
std::shared_ptr<Streams> fork_streams(int64_t heads, int64_t queries, int64_t keys) {
  const auto streams = std::make_shared<Streams>();
  streams->reserve(heads * divide_up(queries, kAttentionColumns));
  RandomEngine& engine = engine_of("dropout", {});
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t first = 0; first < queries; first += kAttentionColumns) {
      streams->push_back(engine);
      engine.skip_trials(std::min(kAttentionColumns, queries - first) * keys);
    }
  }
  return streams;
}

Tensor dropout_factors(const Options& options, const Tensor& query, const Tensor& key) {
  const Tensor kept = empty({query.size(0), query.size(1), query.size(2), key.size(2)}, DType::Bool);
  RandomEngine(options.streams->front()).fill_trials(kept.data<bool>(), kept.numel(), 1 - options.dropout);
  return to(kept, query.dtype()) / (1 - options.dropout);
}

void backward(Backward& b, const Options& options) {
  if (needs_formula(b.grad())) {
    const auto wide = [](const Tensor& x) { return to(x, compute_dtype(x.dtype())); };
    const Tensor query = wide(b.saved(0)), key = wide(b.saved(1));
    const Tensor factors = options.streams ? dropout_factors(options, query, key) : Tensor();
    const auto slopes = call<TensorList>("_attention_gradients", wide(b.grad()), query, key, wide(b.saved(2)),
                                         b.saved(3), factors, options.causal, options.scale);
    for (int i = 0; i < 3; ++i) b.give(i, slopes[i]);
    return;
  }
  const auto saved = [&](int i) { return with_contiguous_rows(b.saved(i)); };
  const Operands x{saved(0), saved(1), saved(2), saved(3), saved(4), dense(b.saved(5))};
  const Tensor grad = with_contiguous_rows(b.grad());
  b.give(0, empty_rows_like(x.query)), b.give(1, empty_rows_like(x.key)), b.give(2, empty_rows_like(x.value));
  dispatch<kFloats>("attention", grad.dtype(), [&]<class T>() {
    const Attention<T> attention = x.describe<T>(options);
    const Heads<T> slopes[] = {heads<T>(b.results[0]), heads<T>(b.results[1]), heads<T>(b.results[2])};
    const Heads<const T> grads = heads<const T>(grad);
    const Unlocked unlocked(x.work(), {x.query, x.key, x.value, x.output, grad}, x.mask);
    attention_backward(slopes[0], slopes[1], slopes[2], grads, attention);
  });
}

Tensor with_heads_repeated(const Tensor& shared, int64_t count) {
  const int64_t batch = shared.size(0), own = shared.size(1), rows = shared.size(2), size = shared.size(3);
  return reshape(expand(unsqueeze(shared, 2), {batch, own, count / own, rows, size}), {batch, count, rows, size});
}

// Groups of the query's heads may share one head of keys and values. A mask has the dtype that the rest is computed in.
Tensor blocked_attention(const Tensor& query, const Tensor& key, const Tensor& value, const OptionalTensor& mask,
                         bool causal, double scale, double dropout) {
  require(dropout >= 0 && dropout < 1, "attention: dropout must be from 0 to below 1, got ", dropout);
  for (const Tensor& tensor : {query, key, value, static_cast<const Tensor&>(mask)}) {
    if (!tensor) continue;
    require(tensor.dim() == 4 && tensor.numel() &&
                tensor.dtype() == (tensor.is(mask) ? compute_dtype(query.dtype()) : query.dtype()),
            "attention: needs non-empty tensors of 4 dimensions and one dtype, got a ", tensor.dtype(),
            " one of shape ", tensor.sizes());
  }
  const int64_t batch = query.size(0), count = query.size(1), queries = query.size(2), keys = key.size(2);
  const int64_t shared = key.size(1);
  require(count % shared == 0 && key.sizes() == Dims{batch, shared, keys, query.size(3)} &&
              value.sizes() == Dims{batch, shared, keys, value.size(3)},
          "attention: query ", query.sizes(), ", key ", key.sizes(), " and value ", value.sizes(),
          " do not fit together");
  if (mask) {
    require(mask.size(3) == keys && expands_to(mask.sizes(), {batch, count, queries, keys}),
            "attention: a mask of shape ", mask.sizes(), " does not broadcast to the scores' shape ",
            Dims{batch, count, queries, keys});
  }
  if (shared != count && needs_grad({query, key, value}))
    return blocked_attention(query, with_heads_repeated(key, count), with_heads_repeated(value, count), mask, causal,
                             scale, dropout);

  Recording recording("ScaledDotProductFlashAttentionForCpuBackward0", {query, key, value});
  Operands x{with_contiguous_rows(query),
             with_contiguous_rows(key),
             with_contiguous_rows(value),
             with_contiguous_rows(mask),
             {},
             recording ? empty({batch, count, 2, queries}, compute_dtype(query.dtype())) : Tensor()};
  const Options options{causal, scale, dropout,
                        dropout > 0 && !sketching() ? fork_streams(batch * count, queries, keys) : nullptr};
  x.output = value.size(3) == key.size(3) && dropout == 0
                 ? empty_rows_like(x.query)
                 : empty({batch, count, queries, value.size(3)}, query.dtype());
  dispatch<kFloats>("attention", query.dtype(), [&]<class T>() {
    const Attention<T> attention = x.describe<T>(options);
    const Unlocked unlocked(x.work(), {x.query, x.key, x.value}, x.mask);
    attention_forward(attention);
  });
  recording.save(query).save(key).save(value).save(mask).save(x.output).save(x.statistics);
  return recording.finish(x.output, [options](Backward& b) { backward(b, options); });
}

const Family family([] {
  def("_blocked_attention(query, key, value, mask, is_causal, scale, dropout)", blocked_attention, kFunction)
      .kind("random");
});

}  // namespace
}  // namespace tt
