#include "kernels/attention.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/box_copy.h"
#include "kernels/gemm.h"
#include "kernels/loops.h"
#include "kernels/packing.h"
#include "kernels/random_engine.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"
#include "kernels/words.h"

namespace tt {
namespace {

constexpr int64_t kColumns = kAttentionColumns;
constexpr int64_t kKeys = 96;
// Multiply-adds that repay handing work to another thread.
constexpr double kTaskWork = 1 << 17;

// The most queries that are better served as rows than as the lanes of a block.
constexpr int64_t kFewQueries = 6;

// Copies rows of `length` together, and widens them.
template <class S>
void gather_rows(Compute<S>* to, const S* from, int64_t stride, int64_t rows, int64_t length) {
  if constexpr (is_half_v<S>) {
    tuned<PackingKernels>().rows(to, length, {from, dtype_of<S>, stride, rows, length}, Word::widened);
  } else {
    tuned<BoxCopyKernels<S>>().copy(to, {0, length, 1}, from, {0, stride, 1}, {1, rows, length});
  }
}

template <class S>
void scatter_rows(S* to, int64_t stride, const Compute<S>* from, int64_t rows, int64_t length) {
  if constexpr (is_half_v<S>) {
    tuned<PackingKernels>().finish({to, dtype_of<S>, stride, rows, length, from, length});
  } else {
    tuned<BoxCopyKernels<S>>().copy(to, {0, stride, 1}, from, {0, length, 1}, {1, rows, length});
  }
}

// A matrix with a query in each column. It starts as zeros, so that idle lanes hold nothing that is slow to compute on.
template <class T>
class Block {
 public:
  explicit Block(int64_t rows) : memory_(rows * kColumns) { std::fill_n(data(), rows * kColumns, T{0}); }

  T* data() const { return memory_.data(); }

  template <class S>
  void read(const S* from, int64_t stride, int64_t queries, int64_t rows, bool pairs = false) {
    if constexpr (is_half_v<S>) {
      tuned<PackingKernels>().columns(data(), kColumns, {from, dtype_of<S>, stride, queries, rows},
                                      pairs ? Word::pair_along : Word::widened);
    } else {
      tuned<TransposeKernels<T>>().copy(data(), kColumns, from, stride, queries, rows);
    }
  }

  template <class S>
  void write(S* to, int64_t stride, int64_t queries, int64_t rows) const {
    if constexpr (is_half_v<S>) {
      tuned<PackingKernels>().finish({to, dtype_of<S>, stride, queries, rows, data(), kColumns, true});
    } else {
      tuned<TransposeKernels<T>>().copy(to, stride, data(), kColumns, rows, queries);
    }
  }

  // this = alpha a b, plus this if `adds`, where a has m rows of `words` pairs. A block is then as wide as a panel.
  void multiply_pairs(const T* a, int64_t a_row, const Block& b, int64_t m, int64_t words, int64_t queries, T alpha,
                      bool adds) {
    tuned<WordKernels>().multiply_pairs(
        {m, queries, words, a, 4 * a_row, b.data(), 0, data(), kColumns, adds ? data() : nullptr, kColumns, alpha});
  }

  // this = alpha a b + beta this, where a is m × k.
  void multiply(Matrix<const T> a, const Block& b, int64_t m, int64_t k, int64_t queries, T alpha, T beta) {
    const auto& tiles = tuned<TileKernels<T>>();
    tiles.multiply({m, queries, k, a.data, a.row_stride, a.column_stride, b.data(), tiles.panel_width, kColumns, data(),
                    kColumns, alpha, beta, data(), kColumns});
  }

  void scale(const Block& factors, int64_t rows, int64_t queries) {
    static const Loop multiply = tuned_loop("mul", sizeof(T) == 8);
    const int64_t runs = queries > kColumns / 2 ? 1 : rows, length = runs == 1 ? rows * kColumns : queries;
    for (int64_t at = 0; at < runs * kColumns; at += kColumns) {
      void* const operands[] = {data() + at, data() + at, factors.data() + at};
      multiply(operands, length);
    }
  }

 private:
  Scratch<T> memory_;
};

// What dropout multiplies the weights of one block of queries by.
template <class S, class T = Compute<S>>
class Dropout {
 public:
  explicit Dropout(const Attention<S>& attention)
      : a_(attention), kept_(a_.streams ? kColumns * a_.keys : 0), rows_(kColumns * size()), factors_(size()) {}

  void draw(int64_t block, int64_t queries) {
    if (a_.streams) RandomEngine(a_.streams[block]).fill_trials(kept_.data(), queries * a_.keys, 1 - a_.dropout);
    queries_ = queries;
  }

  void select(int64_t first_key, int64_t keys) {
    if (!a_.streams) return;
    const T scale = 1 / static_cast<T>(1 - a_.dropout);
    for (int64_t i = 0; i < queries_; ++i) {
      const uint8_t* __restrict kept = reinterpret_cast<uint8_t*>(&kept_[i * a_.keys + first_key]);
      T* __restrict row = &rows_[i * keys];
      for (int64_t j = 0; j < keys; ++j) row[j] = kept[j] * scale;
    }
    factors_.read(rows_.data(), keys, queries_, keys_ = keys);
  }

  void apply(Block<T>& block) const {
    if (a_.streams) block.scale(factors_, keys_, queries_);
  }

 private:
  int64_t size() const { return a_.streams ? std::min(kKeys, a_.keys) : 0; }

  const Attention<S>& a_;
  Scratch<bool> kept_;
  Scratch<T> rows_;
  Block<T> factors_;
  int64_t queries_ = 0, keys_ = 0;
};

// One head's keys and values. They are first copied together if they are narrow, or are read many times and lie spread
// out.
template <class S, class T = Compute<S>>
class Head {
 public:
  Head(const Attention<S>& attention, bool is_forward)
      : a_(attention),
        is_forward_(is_forward),
        copies_(is_half_v<S> ||
                (a_.queries > kColumns && (a_.key.row_stride != a_.key_size || a_.value.row_stride != a_.value_size))),
        floats_(copies_ ? a_.keys * (a_.key_size + a_.value_size) : 0),
        value_pairs_stride_(round_up(divide_up(a_.keys, 2), 16) | 16),
        key_pairs_(may_pair() ? a_.keys * a_.key_size / 2 : 0),
        value_pairs_(may_pair() && is_forward ? a_.value_size * value_pairs_stride_ : 0) {}

  void select(int64_t number) {
    if (number == batch * a_.heads + head) return;
    batch = number / a_.heads, head = number % a_.heads;
    const S *const keys = a_.key.row(batch, head / a_.group, 0), *const values =
                                                                     a_.value.row(batch, head / a_.group, 0);
    if constexpr (kIsBFloat16) {
      const auto is_moderate = tuned<PairAttentionKernels>().is_moderate;
      if (std::exchange(paired_, number / a_.group) != number / a_.group) {
        has_pairs_ = may_pair() && is_moderate(keys, a_.key.row_stride, a_.keys, a_.key_size) &&
                     is_moderate(values, a_.value.row_stride, a_.keys, a_.value_size);
        if (has_pairs_) fetch_pairs(keys, values);
      }
      pairs = has_pairs_ && is_moderate(a_.query.row(batch, head, 0), a_.query.row_stride, a_.queries, a_.key_size);
    }
    if ((pairs && is_forward_) || std::exchange(fetched_, number / a_.group) == number / a_.group) return;
    key = fetch(keys, a_.key.row_stride, a_.key_size, 0);
    value = fetch(values, a_.value.row_stride, a_.value_size, a_.keys * a_.key_size);
  }

  // How many keys the queries below `end` can see.
  int64_t visible_keys(int64_t end) const { return a_.causal ? std::min(end, a_.keys) : a_.keys; }

  // The masked scores of `keys` keys from `first_key` on, against `queries` queries from `first` on.
  void score(Block<T>& scores, const Block<T>& query, int64_t first_key, int64_t keys, int64_t first,
             int64_t queries) const {
    if (a_.mask.data) scores.read(a_.mask.row(batch, head, first) + first_key, a_.mask.row_stride, queries, keys);
    if constexpr (kIsBFloat16) {
      const int64_t words = a_.key_size / 2;
      if (pairs)
        scores.multiply_pairs(&key_pairs_[first_key * words], words, query, keys, words, queries, a_.scale,
                              a_.mask.data);
    }
    if (!pairs)
      scores.multiply(key.from(first_key, 0), query, keys, a_.key_size, queries, a_.scale, a_.mask.data ? 1 : 0);
    for (int64_t i = std::max<int64_t>(first + 1 - first_key, 0); a_.causal && i < keys; ++i) {
      std::fill_n(scores.data() + i * kColumns, first_key + i - first, -std::numeric_limits<T>::infinity());
    }
    // Idle lanes would otherwise keep what the last block left there, and be raised to it again and again.
    const int64_t idle = round_up(queries, 16) - queries;
    for (int64_t i = 0; idle && i < keys; ++i) std::fill_n(scores.data() + i * kColumns + queries, idle, T{0});
  }

  // Takes the running softmax past a block of scores, and adds the block's share to the output.
  void absorb(Block<T>& output, Block<T>& scores, Block<T>& paired, T* peaks, T* sums, const Dropout<S>& dropout,
              int64_t first_key, int64_t keys, int64_t queries) const {
    const int64_t started = first_key ? a_.value_size : 0;
    if constexpr (kIsBFloat16) {
      if (pairs) {
        tuned<PairAttentionKernels>().advance(paired.data(), scores.data(), keys, queries, peaks, sums, output.data(),
                                              started);
        return output.multiply_pairs(&value_pairs_[first_key / 2], value_pairs_stride_, paired, a_.value_size,
                                     divide_up(keys, 2), queries, 1, started);
      }
    }
    tuned<AttentionKernels<T>>().advance(scores.data(), keys, queries, peaks, sums, output.data(), started);
    dropout.apply(scores);
    output.multiply(value.from(first_key, 0).transposed(), scores, a_.value_size, keys, queries, 1, started ? 1 : 0);
  }

  int64_t batch = 0, head = -1;
  bool pairs = false;  // whether the scores, and in the forward pass the output, are products of pairs
  Matrix<const T> key{}, value{};

 private:
  static constexpr bool kIsBFloat16 = std::is_same_v<S, BFloat16>;

  bool may_pair() const {
    return kIsBFloat16 && tuned<PairAttentionKernels>().advance && a_.key_size % 2 == 0 && !a_.streams;
  }

  Matrix<const T> fetch(const S* rows, int64_t stride, int64_t size, int64_t at) {
    if (!copies_) return {reinterpret_cast<const T*>(rows), stride, 1};
    gather_rows(&floats_[at], rows, stride, a_.keys, size);
    return {&floats_[at], size, 1};
  }

  // The keys pair their own neighbouring elements, and the values those of neighbouring keys.
  void fetch_pairs(const S* keys, const S* values) {
    const auto& packing = tuned<PackingKernels>();
    packing.rows(key_pairs_.data(), a_.key_size / 2, {keys, DType::BFloat16, a_.key.row_stride, a_.keys, a_.key_size},
                 Word::pair_along);
    if (is_forward_)
      packing.columns(value_pairs_.data(), value_pairs_stride_,
                      {values, DType::BFloat16, a_.value.row_stride, a_.keys, a_.value_size}, Word::pair_across);
  }

  const Attention<S>& a_;
  bool is_forward_, copies_, has_pairs_ = false;
  // The numbers of the shared heads whose floats and whose pairs are held.
  int64_t fetched_ = -1, paired_ = -1;
  Scratch<T> floats_;
  int64_t value_pairs_stride_;
  Scratch<float> key_pairs_, value_pairs_;
};

// Blocks of keys start at even places, so that none cuts a pair.
int64_t keys_at_a_time(int64_t visible) { return visible <= kKeys ? visible : even_block(visible, kKeys, 2); }

}  // namespace

template <class S>
void attention_forward(const Attention<S>& a) {
  using T = Compute<S>;
  if constexpr (std::is_same_v<T, float>) {
    if (a.queries <= kFewQueries && !a.causal && !a.streams && !a.statistics) return attend_few_queries(a);
  }
  const int64_t blocks = divide_up(a.queries, kColumns), most_keys = std::min(kKeys, a.keys);
  const double work = 1.0 * std::min(a.queries + 8, kColumns) * a.keys * (a.key_size + a.value_size + 32);
  parallel_for(a.batch * a.heads * blocks, kTaskWork / work, [&](int64_t begin, int64_t end) {
    Head<S> head(a, true);
    Dropout<S> dropout(a);
    Block<T> query(a.key_size), scores(most_keys), output(a.value_size),
        paired(is_half_v<S> ? divide_up(most_keys, 2) : 0);
    for (int64_t task = begin; task < end; ++task) {
      head.select(task / blocks);
      const int64_t first = task % blocks * kColumns, n = std::min(kColumns, a.queries - first);
      query.read(a.query.row(head.batch, head.head, first), a.query.row_stride, n, a.key_size, head.pairs);
      dropout.draw(task, n);
      alignas(64) T peaks[kColumns], sums[kColumns] = {};
      std::fill_n(peaks, kColumns, -std::numeric_limits<T>::infinity());
      const int64_t visible = head.visible_keys(first + n), step = keys_at_a_time(visible);
      for (int64_t key = 0; key < visible; key += step) {
        const int64_t keys = std::min(step, visible - key);
        head.score(scores, query, key, keys, first, n);
        dropout.select(key, keys);
        head.absorb(output, scores, paired, peaks, sums, dropout, key, keys, n);
      }
      for (int64_t j = 0; j < n; ++j) peaks[j] = sums[j] == 0 ? 0 : peaks[j], sums[j] = sums[j] == 0 ? 0 : 1 / sums[j];
      if (a.statistics) {
        T* const statistics = a.statistics + task / blocks * 2 * a.queries + first;
        std::copy_n(peaks, n, statistics), std::copy_n(sums, n, statistics + a.queries);
      }
      tuned<AttentionKernels<T>>().normalize(output.data(), a.value_size, n, sums);
      output.write(a.output.row(head.batch, head.head, first), a.output.row_stride, n, a.value_size);
    }
  });
}

template <class S>
void attention_backward(Heads<S> grad_query, Heads<S> grad_key, Heads<S> grad_value, Heads<const S> grad,
                        const Attention<S>& a) {
  using T = Compute<S>;
  const auto& tiles = tuned<TileKernels<T>>();
  const int64_t width = tiles.panel_width;
  const double work = 2.0 * (a.queries + 8) * a.keys * (a.key_size + a.value_size + 32);
  // Every block of queries adds to a head's keys and values, so a head stays with one thread.
  parallel_for(a.batch * a.heads, kTaskWork / work, [&](int64_t begin, int64_t end) {
    Head<S> head(a, false);
    Dropout<S> dropout(a);
    Block<T> query(a.key_size), query_sums(a.key_size), output_grad(a.value_size);
    Block<T> weights(std::min(kKeys, a.keys)), grads(std::min(kKeys, a.keys));
    Scratch<T> query_panels(round_up(a.key_size, width) * kColumns),
        grad_panels(round_up(a.value_size, width) * kColumns);
    Scratch<T> key_sums(a.keys * a.key_size), value_sums(a.keys * a.value_size);
    // A block's rows of the queries, of the output's gradient and of the output.
    constexpr int64_t kWidened = is_half_v<S> ? kColumns : 0;
    Scratch<T> query_rows(kWidened * a.key_size), grad_rows(kWidened * a.value_size),
        output_rows(kWidened * a.value_size);
    for (int64_t number = begin; number < end; ++number) {
      head.select(number);
      const auto rows = [&](const auto& all, int64_t first) { return all.row(head.batch, head.head, first); };
      std::fill_n(key_sums.data(), a.keys * a.key_size, T{0});
      std::fill_n(value_sums.data(), a.keys * a.value_size, T{0});
      for (int64_t first = 0; first < a.queries; first += kColumns) {
        const int64_t n = std::min(kColumns, a.queries - first);
        query.read(rows(a.query, first), a.query.row_stride, n, a.key_size, head.pairs);
        dropout.draw(number * divide_up(a.queries, kColumns) + first / kColumns, n);
        output_grad.read(rows(grad, first), grad.row_stride, n, a.value_size);
        const auto wide_rows = [&](const auto& all, const Scratch<T>& copy, int64_t size) -> Matrix<const T> {
          if constexpr (is_half_v<S>) {
            gather_rows(copy.data(), rows(all, first), all.row_stride, n, size);
            return {copy.data(), size, 1};
          } else {
            return {rows(all, first), all.row_stride, 1};
          }
        };
        const Matrix<const T> queries = wide_rows(a.query, query_rows, a.key_size),
                              slopes = wide_rows(grad, grad_rows, a.value_size),
                              outputs = wide_rows(a.output, output_rows, a.value_size);
        tiles.pack_rows(query_panels.data(), queries.data, queries.row_stride, n, a.key_size);
        tiles.pack_rows(grad_panels.data(), slopes.data, slopes.row_stride, n, a.value_size);
        alignas(64) T peaks[kColumns] = {}, scales[kColumns] = {}, baselines[kColumns] = {};
        std::copy_n(a.statistics + 2 * number * a.queries + first, n, peaks);
        std::copy_n(a.statistics + (2 * number + 1) * a.queries + first, n, scales);
        const int64_t visible = head.visible_keys(first + n), step = keys_at_a_time(visible);
        // A query's baseline is the mean gradient of its weights, under those weights. One block of keys sums it
        // itself, which cancels exactly where one weight is all. For more, it follows from the output.
        const bool is_split = visible > step;
        for (int64_t j = 0; is_split && j < n; ++j) {
          tiles.dot_rows(baselines + j, &slopes(j, 0), 0, 1, &outputs(j, 0), 0, 1, a.value_size, nullptr);
        }
        for (int64_t key = 0; key < visible; key += step) {
          const int64_t keys = std::min(step, visible - key);
          const auto add_product = [&](T* sums, int64_t size, const Block<T>& left, const T* panels, T alpha) {
            sums += key * size;
            tiles.multiply(
                {keys, size, n, left.data(), kColumns, 1, panels, n * width, width, sums, size, alpha, 1, sums, size});
          };
          head.score(weights, query, key, keys, first, n);
          grads.multiply(head.value.from(key, 0), output_grad, keys, a.value_size, n, 1, 0);
          dropout.select(key, keys);
          dropout.apply(grads);
          tuned<AttentionKernels<T>>().differentiate(weights.data(), grads.data(), keys, n, peaks, scales,
                                                     is_split ? baselines : nullptr);
          dropout.apply(weights);
          add_product(value_sums.data(), a.value_size, weights, grad_panels.data(), 1);
          add_product(key_sums.data(), a.key_size, grads, query_panels.data(), a.scale);
          query_sums.multiply(head.key.from(key, 0).transposed(), grads, a.key_size, keys, n, a.scale, key ? 1 : 0);
        }
        query_sums.write(rows(grad_query, first), grad_query.row_stride, n, a.key_size);
      }
      scatter_rows(rows(grad_key, 0), grad_key.row_stride, key_sums.data(), a.keys, a.key_size);
      scatter_rows(rows(grad_value, 0), grad_value.row_stride, value_sums.data(), a.keys, a.value_size);
    }
  });
}

#define INSTANTIATE(T)                                  \
  template void attention_forward(const Attention<T>&); \
  template void attention_backward(Heads<T>, Heads<T>, Heads<T>, Heads<const T>, const Attention<T>&)
INSTANTIATE(float);
INSTANTIATE(double);
INSTANTIATE(Half);
INSTANTIATE(BFloat16);

}  // namespace tt
