#include "kernels/attention.h"

#include <algorithm>
#include <limits>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/box_copy.h"
#include "kernels/gemm.h"
#include "kernels/loops.h"
#include "kernels/random_engine.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

constexpr int64_t kColumns = kAttentionColumns;
constexpr int64_t kKeys = 96;
// Multiply-adds that repay handing work to another thread.
constexpr double kTaskWork = 1 << 17;

// A matrix with a query in each column. It starts as zeros, so that idle lanes hold nothing that is slow to compute on.
template <class T>
class Block {
 public:
  explicit Block(int64_t rows) : memory_(rows * kColumns) { std::fill_n(data(), rows * kColumns, T{0}); }

  T* data() const { return memory_.data(); }

  void read(const T* from, int64_t stride, int64_t queries, int64_t rows) {
    tuned<TransposeKernels<T>>().copy(data(), kColumns, from, stride, queries, rows);
  }

  void write(T* to, int64_t stride, int64_t queries, int64_t rows) const {
    tuned<TransposeKernels<T>>().copy(to, stride, data(), kColumns, rows, queries);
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
template <class T>
class Dropout {
 public:
  explicit Dropout(const Attention<T>& attention)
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

  const Attention<T>& a_;
  Scratch<bool> kept_;
  Scratch<T> rows_;
  Block<T> factors_;
  int64_t queries_ = 0, keys_ = 0;
};

// One head's keys and values. If they are read many times and lie spread out, they are first copied together.
template <class T>
class Head {
 public:
  explicit Head(const Attention<T>& attention)
      : a_(attention),
        copies_(a_.queries > kColumns && (a_.key.row_stride != a_.key_size || a_.value.row_stride != a_.value_size)),
        memory_(copies_ ? a_.keys * (a_.key_size + a_.value_size) : 0) {}

  void select(int64_t number) {
    if (number == batch * a_.heads + head) return;
    batch = number / a_.heads, head = number % a_.heads;
    key = fetch(a_.key, a_.key_size, 0);
    value = fetch(a_.value, a_.value_size, a_.keys * a_.key_size);
  }

  // How many keys the queries below `end` can see.
  int64_t visible_keys(int64_t end) const { return a_.causal ? std::min(end, a_.keys) : a_.keys; }

  // The masked scores of `keys` keys from `first_key` on, against `queries` queries from `first` on.
  void score(Block<T>& scores, const Block<T>& query, int64_t first_key, int64_t keys, int64_t first,
             int64_t queries) const {
    if (a_.mask.data) scores.read(a_.mask.row(batch, head, first) + first_key, a_.mask.row_stride, queries, keys);
    scores.multiply(key.from(first_key, 0), query, keys, a_.key_size, queries, a_.scale, a_.mask.data ? 1 : 0);
    for (int64_t i = std::max<int64_t>(first + 1 - first_key, 0); a_.causal && i < keys; ++i) {
      std::fill_n(scores.data() + i * kColumns, first_key + i - first, -std::numeric_limits<T>::infinity());
    }
    // Idle lanes would otherwise keep what the last block left there, and be raised to it again and again.
    const int64_t idle = round_up(queries, 16) - queries;
    for (int64_t i = 0; idle && i < keys; ++i) std::fill_n(scores.data() + i * kColumns + queries, idle, T{0});
  }

  int64_t batch = 0, head = -1;
  Matrix<const T> key{}, value{};

 private:
  Matrix<const T> fetch(const Heads<const T>& all, int64_t size, int64_t at) {
    const T* rows = all.row(batch, head, 0);
    if (!copies_) return {rows, all.row_stride, 1};
    tuned<BoxCopyKernels<T>>().copy(&memory_[at], {0, size, 1}, rows, {0, all.row_stride, 1}, {1, a_.keys, size});
    return {&memory_[at], size, 1};
  }

  const Attention<T>& a_;
  bool copies_;
  Scratch<T> memory_;
};

}  // namespace

template <class T>
void attention_forward(const Attention<T>& a) {
  const int64_t blocks = divide_up(a.queries, kColumns);
  const double work = 1.0 * std::min(a.queries + 8, kColumns) * a.keys * (a.key_size + a.value_size + 32);
  parallel_for(a.batch * a.heads * blocks, kTaskWork / work, [&](int64_t begin, int64_t end) {
    Head<T> head(a);
    Dropout<T> dropout(a);
    Block<T> query(a.key_size), scores(std::min(kKeys, a.keys)), output(a.value_size);
    for (int64_t task = begin; task < end; ++task) {
      head.select(task / blocks);
      const int64_t first = task % blocks * kColumns, n = std::min(kColumns, a.queries - first);
      query.read(a.query.row(head.batch, head.head, first), a.query.row_stride, n, a.key_size);
      dropout.draw(task, n);
      alignas(64) T peaks[kColumns], sums[kColumns] = {};
      std::fill_n(peaks, kColumns, -std::numeric_limits<T>::infinity());
      const int64_t visible = head.visible_keys(first + n), step = even_block(visible, kKeys);
      for (int64_t key = 0; key < visible; key += step) {
        const int64_t keys = std::min(step, visible - key);
        head.score(scores, query, key, keys, first, n);
        tuned<AttentionKernels<T>>().advance(scores.data(), keys, n, peaks, sums, output.data(),
                                             key ? a.value_size : 0);
        dropout.select(key, keys);
        dropout.apply(scores);
        output.multiply(head.value.from(key, 0).transposed(), scores, a.value_size, keys, n, 1, key ? 1 : 0);
      }
      T* const statistics = a.statistics + task / blocks * 2 * a.queries + first;
      for (int64_t j = 0; j < n; ++j) {
        statistics[j] = sums[j] == 0 ? 0 : peaks[j];
        statistics[a.queries + j] = sums[j] = sums[j] == 0 ? 0 : 1 / sums[j];
      }
      for (T* row = output.data(); row < output.data() + a.value_size * kColumns; row += kColumns) {
        for (int64_t j = 0; j < n; ++j) row[j] *= sums[j];
      }
      output.write(a.output.row(head.batch, head.head, first), a.output.row_stride, n, a.value_size);
    }
  });
}

template <class T>
void attention_backward(Heads<T> grad_query, Heads<T> grad_key, Heads<T> grad_value, Heads<const T> grad,
                        const Attention<T>& a) {
  const auto& tiles = tuned<TileKernels<T>>();
  const int64_t width = tiles.panel_width;
  const double work = 2.0 * (a.queries + 8) * a.keys * (a.key_size + a.value_size + 32);
  // Every block of queries adds to a head's keys and values, so a head stays with one thread.
  parallel_for(a.batch * a.heads, kTaskWork / work, [&](int64_t begin, int64_t end) {
    Head<T> head(a);
    Dropout<T> dropout(a);
    Block<T> query(a.key_size), query_sums(a.key_size), output_grad(a.value_size);
    Block<T> weights(std::min(kKeys, a.keys)), grads(std::min(kKeys, a.keys));
    Scratch<T> query_panels(round_up(a.key_size, width) * kColumns),
        grad_panels(round_up(a.value_size, width) * kColumns);
    Scratch<T> key_sums(a.keys * a.key_size), value_sums(a.keys * a.value_size);
    for (int64_t number = begin; number < end; ++number) {
      head.select(number);
      const auto rows = [&](const auto& all, int64_t first) { return all.row(head.batch, head.head, first); };
      std::fill_n(key_sums.data(), a.keys * a.key_size, T{0});
      std::fill_n(value_sums.data(), a.keys * a.value_size, T{0});
      for (int64_t first = 0; first < a.queries; first += kColumns) {
        const int64_t n = std::min(kColumns, a.queries - first);
        query.read(rows(a.query, first), a.query.row_stride, n, a.key_size);
        dropout.draw(number * divide_up(a.queries, kColumns) + first / kColumns, n);
        output_grad.read(rows(grad, first), grad.row_stride, n, a.value_size);
        tiles.pack_rows(query_panels.data(), rows(a.query, first), a.query.row_stride, n, a.key_size);
        tiles.pack_rows(grad_panels.data(), rows(grad, first), grad.row_stride, n, a.value_size);
        alignas(64) T peaks[kColumns] = {}, scales[kColumns] = {}, baselines[kColumns] = {};
        std::copy_n(a.statistics + 2 * number * a.queries + first, n, peaks);
        std::copy_n(a.statistics + (2 * number + 1) * a.queries + first, n, scales);
        const int64_t visible = head.visible_keys(first + n), step = even_block(visible, kKeys);
        // A query's baseline is the mean gradient of its weights, under those weights. One block of keys sums it
        // itself, which cancels exactly where one weight is all. For more, it follows from the output.
        const bool is_split = visible > step;
        for (int64_t j = 0; is_split && j < n; ++j) {
          tiles.dot_rows(baselines + j, rows(grad, first + j), 0, 1, rows(a.output, first + j), 0, 1, a.value_size,
                         nullptr);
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
      const auto write = [&](const Heads<T>& to, const T* sums, int64_t size) {
        tuned<BoxCopyKernels<T>>().copy(rows(to, 0), {0, to.row_stride, 1}, sums, {0, size, 1}, {1, a.keys, size});
      };
      write(grad_key, key_sums.data(), a.key_size);
      write(grad_value, value_sums.data(), a.value_size);
    }
  });
}

#define INSTANTIATE(T)                                  \
  template void attention_forward(const Attention<T>&); \
  template void attention_backward(Heads<T>, Heads<T>, Heads<T>, Heads<const T>, const Attention<T>&)
INSTANTIATE(float);
INSTANTIATE(double);

}  // namespace tt
