// Picks a method from a product's shape and strides, and blocks it for the caches and the threads.
//
// The tiles read their left factor in place if they can, and need the right one packed. A product may therefore be
// turned: computed as its transpose, so that a large weight on the right is never copied.
#include "kernels/gemm_mixed.h"

#include <algorithm>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/cast.h"
#include "kernels/few_rows.h"
#include "kernels/rounding.h"
#include "kernels/runs.h"
#include "kernels/tiles.h"
#include "kernels/words.h"

namespace tt {
namespace {

// Multiply-adds that repay handing work to another thread.
constexpr int64_t kTaskWork = 1 << 18;
// PyTorch keeps subnormals up to this many multiply-adds, and beyond it multiplies pairs too.
constexpr int64_t kLargestExactProduct = 4096;

// a, or the transpose of b: `count` rows of `k` elements.
struct Factor {
  AnyMatrix matrix;
  int64_t count, k;

  bool lies_along_k() const { return matrix.column_stride == 1 || k == 1; }
  bool lies_across_k() const { return matrix.row_stride == 1 || count == 1; }
  Factor part(int64_t first, int64_t rows, int64_t p, int64_t depth) const {
    return {matrix.from(first, p), std::min(rows, count - first), std::min(depth, k - p)};
  }
  Lines along() const { return {matrix.data, matrix.dtype, matrix.row_stride, count, k}; }
  Lines across() const { return {matrix.data, matrix.dtype, matrix.column_stride, k, count}; }
};

// A product in the orientation in which it is computed: its sums have a row for each of `left`'s.
struct Plan {
  Plan(const MixedGemm& g, bool pairs, bool turned)
      : g(g), left{g.a, g.m, g.k}, right{g.b.transposed(), g.n, g.k}, pairs(pairs), turned(turned) {
    if (turned) std::swap(left, right);
  }

  int64_t words(int64_t elements) const { return pairs ? (elements + 1) / 2 : elements; }
  Word word(bool along) const { return !pairs ? Word::widened : along ? Word::pair_along : Word::pair_across; }
  bool is_left_in_place() const {
    return left.lies_along_k() && (pairs ? g.k % 2 == 0 : left.matrix.dtype == DType::Float32);
  }

  void pack_rows(float* to, int64_t stride, const Factor& x) const {
    const auto& packing = tuned<PackingKernels>();
    if (x.lies_along_k()) return packing.rows(to, stride, x.along(), word(true));
    packing.columns(to, stride, x.across(), word(false));
  }

  void pack_panels(float* to, const Factor& x) const {
    const auto& packing = tuned<PackingKernels>();
    const auto& tiles = tuned<WordKernels>();
    const int64_t width = tiles.panel_width, size = words(x.k) * width;
    // Idle lanes must hold nothing that is slow to compute on.
    if (x.count % tiles.lanes) std::fill_n(to + x.count / width * size, size, 0.0f);
    if (!x.lies_along_k()) return packing.panels(to, size, x.across(), word(false));
    for (int64_t j = 0; j < x.count; j += width, to += size)
      packing.columns(to, width, x.part(j, width, 0, x.k).along(), word(true));
  }

  // Whether the tiles can round their sums into c themselves.
  bool rounds_in_tiles() const {
    return pairs && !turned && g.c.dtype == DType::BFloat16 && (g.beta == 0 || (g.bias && g.beta == 1));
  }

  // Writes the part of c that a block of finished sums stands for.
  void finish(const float* sums, int64_t stride, int64_t i, int64_t rows, int64_t j, int64_t columns) const {
    if (turned) std::swap(i, j), std::swap(rows, columns);
    void* const c = const_cast<void*>(g.c.from(i, j).data);
    const void* const addend = g.beta == 0 ? nullptr : g.bias ? AnyMatrix{g.bias, g.c.dtype, 0, 1}.from(0, j).data : c;
    tuned<PackingKernels>().finish({c, g.c.dtype, g.c.row_stride, rows, columns, sums, stride, turned, g.alpha, g.beta,
                                    addend, g.bias ? 0 : g.c.row_stride});
    g.epilogue({c, rows, g.c.row_stride, columns});
  }

  const MixedGemm& g;
  Factor left, right;
  bool pairs, turned;
};

int64_t threads_for(double work) {
  return in_parallel_region() ? 1 : std::clamp<double>(work / kTaskWork, 1, num_threads());
}

bool has_few_rows(const Plan& plan) {
  const int64_t rows = plan.left.count;
  if (!plan.right.lies_along_k()) return rows <= 4;
  if (rows > 8) return plan.pairs && rows <= 12 && plan.g.k >= 64 * rows;
  return plan.g.k >= (rows == 1 ? 4 : 16 * rows);
}

// The left factor has few rows, and the right one is read once as it lies.
void multiply_few_rows(Plan plan) {
  const Factor &left = plan.left, &right = plan.right;
  const bool by_dots = right.lies_along_k();
  plan.pairs &= by_dots;
  const bool in_place = left.lies_along_k() && (plan.pairs || left.matrix.dtype == DType::Float32);
  const int64_t stride = round_up(plan.words(left.k), 16);
  Scratch<float> packed(in_place ? 0 : left.count * stride);
  Lines rows = left.along();
  if (!in_place) {
    plan.pack_rows(packed.data(), stride, left);
    rows = {packed.data(), plan.pairs ? DType::BFloat16 : DType::Float32, stride << plan.pairs, left.count, left.k};
  }
  // A share for each thread, since long streams are the fastest.
  const int64_t tasks = threads_for(1.0 * (left.count + 4) * right.count * right.k);
  const int64_t share = round_up(divide_up(right.count, tasks), 32), most = even_block(share, 4096, 32);
  parallel_for(divide_up(right.count, share), 1, [&](int64_t begin, int64_t end) {
    const auto& kernels = tuned<FewRowKernels>();
    Scratch<float> sums(left.count * most);
    for (int64_t j = begin * share, last = std::min(end * share, right.count); j < last; j += most) {
      const Factor part = right.part(j, std::min(most, last - j), 0, right.k);
      by_dots ? kernels.dots(sums.data(), most, rows, part.along())
              : kernels.weighted_lines(sums.data(), most, rows, part.across());
      plan.finish(sums.data(), most, 0, left.count, j, part.count);
    }
  });
}

// One thread's block of the sums, `depth` elements of k at a time.
void multiply_block(const Plan& plan, int64_t first_row, int64_t rows, int64_t j, int64_t columns, int64_t depth) {
  const auto& tiles = tuned<WordKernels>();
  const auto multiply = plan.pairs ? tiles.multiply_pairs : tiles.multiply_floats;
  const bool in_place = plan.is_left_in_place(), is_split = depth < plan.g.k;
  const MixedGemm& g = plan.g;
  const bool rounds = !is_split && plan.rounds_in_tiles(), adds_bias = rounds && g.beta != 0;
  // A turned strip becomes whole cache lines of the result.
  const int64_t strip = std::min<int64_t>(rows, plan.turned ? 96 : 48);
  const int64_t words = plan.words(depth), strip_stride = round_up(words, 16) | 16, stride = round_up(columns, 16) | 16;
  // Tiles that round keep no sums, and the one row holds their bias.
  const int64_t kept_rows = rounds ? 1 : is_split ? rows : strip;
  Scratch<float> panels(round_up(columns, tiles.panel_width) * words), strip_copy(in_place ? 0 : strip * strip_stride),
      all_sums(kept_rows * stride);
  if (adds_bias) {
    std::fill_n(all_sums.data(), stride, 0.0f);
    tuned<PackingKernels>().rows(
        all_sums.data(), 0, {static_cast<const BFloat16*>(g.bias) + j, DType::BFloat16, 0, 1, columns}, Word::widened);
  }
  for (int64_t p = 0; p < plan.g.k; p += depth) {
    plan.pack_panels(panels.data(), plan.right.part(j, columns, p, depth));
    for (int64_t i = 0; i < rows; i += strip) {
      const Factor a = plan.left.part(first_row + i, std::min(strip, rows - i), p, depth);
      if (!in_place) plan.pack_rows(strip_copy.data(), strip_stride, a);
      float* const sums = &all_sums[is_split ? i * stride : 0];
      void* const c = rounds ? const_cast<void*>(g.c.from(first_row + i, j).data) : nullptr;
      multiply({.m = a.count,
                .n = columns,
                .run = plan.words(a.k),
                .a = in_place ? a.matrix.data : strip_copy.data(),
                .a_row = in_place ? a.matrix.row_stride * itemsize(a.matrix.dtype) : 4 * strip_stride,
                .b = panels.data(),
                .b_panel = plan.words(a.k) * tiles.panel_width,
                .c = sums,
                .c_row = stride,
                .addend = p || adds_bias ? sums : nullptr,
                .addend_row = rounds ? 0 : stride,
                .alpha = rounds ? g.alpha : 1,
                .fetches_a = in_place,
                .rounded = c,
                .rounded_row = g.c.row_stride});
      if (rounds) {
        g.epilogue({c, a.count, g.c.row_stride, columns});
      } else if (p + depth >= g.k) {
        plan.finish(sums, stride, first_row + i, a.count, j, columns);
      }
    }
  }
}

void multiply_by_tiles(const Plan& plan) {
  const int64_t m = plan.left.count, n = plan.right.count, k = plan.g.k, width = tuned<WordKernels>().panel_width;
  const int64_t panels = divide_up(n, width), cached_words = panel_cache_bytes() / 4;
  // Sums that are rounded to 16 bits can be longer. Enough columns must stay in the cache to repay reading the rows.
  const int64_t longest = std::min<int64_t>(plan.g.c.dtype == DType::Float32 ? 1024 : 2048,
                                            cached_words / std::min<int64_t>(panels * width, 128));
  const int64_t words = plan.words(k) <= longest ? plan.words(k) : even_block(plan.words(k), longest, 16);
  const int64_t depth = words << plan.pairs, cached_panels = std::max<int64_t>(cached_words / (words * width), 1);
  const int64_t tasks = threads_for(1.0 * (m + 4) * n * plan.words(k));
  // Where k is split, a block holds all its sums.
  int64_t column_blocks = divide_up(panels, cached_panels), row_blocks = depth < k ? divide_up(m, 2048) : 1;
  if (tasks > 1) {
    // Blocks in different rows each pack the same panels, and those in different columns read the same rows.
    const int64_t shared = std::min(round_up(column_blocks, tasks), panels);
    const double column_cost = (divide_up(panels, tasks) * width + 4.0 * divide_up(shared, tasks)) * (m + 16);
    const double row_cost = (n + 4.0 * column_blocks) * (divide_up(m, tasks) + 16);
    if (column_cost < row_cost) {
      column_blocks = shared;
    } else {
      row_blocks = round_up(row_blocks, tasks);
    }
  }
  const int64_t rows = round_up(divide_up(m, row_blocks), m >= 192 * row_blocks ? 48 : kTileRows);
  const int64_t blocks = divide_up(m, rows) * column_blocks;
  parallel_for(blocks, tasks > 1 ? 1 : blocks, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t i = block / column_blocks * rows, column = block % column_blocks;
      const int64_t j = panels * column / column_blocks * width;
      multiply_block(plan, i, std::min(rows, m - i), j, std::min(panels * (column + 1) / column_blocks * width, n) - j,
                     depth);
    }
  });
}

// Cycles that the tiles spend on anything but useful products.
double overhead_of(const Plan& plan) {
  const double m = plan.left.count, n = plan.right.count, words = plan.words(plan.g.k);
  const int64_t lanes = tuned<WordKernels>().lanes;
  const double idle = m * words * (round_up(plan.right.count, lanes) - n) / (2 * lanes);
  const double left = plan.is_left_in_place() ? 0 : (plan.left.lies_along_k() ? 0.15 : 0.6) * (1 + n / 256);
  const double right = plan.right.lies_along_k() ? 0.6 : 0.4;
  const double finishing = plan.turned ? 0.45 : plan.rounds_in_tiles() ? 0 : 0.15;
  return idle + m * words * left + n * words * right + m * n * finishing;
}

void multiply(const MixedGemm& g, bool pairs) {
  const Plan plain(g, pairs, false), turned(g, pairs, true);
  if (has_few_rows(plain) && (g.m <= g.n || !has_few_rows(turned))) return multiply_few_rows(plain);
  if (has_few_rows(turned)) return multiply_few_rows(turned);
  multiply_by_tiles(overhead_of(turned) < overhead_of(plain) ? turned : plain);
}

// A small result with a long k is summed in fixed parts, which threads can share and which keep the error small.
void multiply_in_parts(const MixedGemm& g, bool pairs) {
  const int64_t size = g.m * g.n, depth = even_block(g.k, size > 16 ? 4096 : 16384, 32), parts = divide_up(g.k, depth);
  // Parts are taken in rounds, to bound the memory.
  const int64_t round = std::min<int64_t>(parts, (1 << 17) / size);
  Scratch<float> partial(round * size), totals(size);
  std::fill_n(totals.data(), size, 0.0f);
  for (int64_t first = 0; first < parts; first += round) {
    const int64_t count = std::min(round, parts - first);
    parallel_for(count, kTaskWork / ((size + 8) * depth), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        const int64_t p = (first + part) * depth;
        const AnyMatrix sums{&partial[part * size], DType::Float32, g.n, 1};
        multiply({g.m, g.n, std::min(depth, g.k - p), g.a.from(0, p), g.b.from(p, 0), sums}, pairs);
      }
    });
    tuned<RunKernels<float>>().add_rows(totals.data(), partial.data(), count, size, size);
  }
  Plan(g, pairs, false).finish(totals.data(), g.n, 0, g.m, 0, g.n);
}

// Copies a factor that is contiguous in neither direction.
AnyMatrix gathered(char* to, const Factor& x) {
  const DType dtype = x.matrix.dtype;
  const int64_t size = itemsize(dtype);
  for (int64_t i = 0; i < x.count; ++i)
    cast_run(to + i * x.k * size, dtype, size, x.matrix.from(i, 0).data, dtype, x.matrix.column_stride * size, x.k);
  return {to, dtype, x.k, 1};
}

}  // namespace

void gemm(const MixedGemm& g) {
  if (g.m == 0 || g.n == 0) return;
  const bool pairs = g.a.dtype == DType::BFloat16 && g.b.dtype == DType::BFloat16 &&
                     tuned<WordKernels>().multiply_pairs && 1.0 * g.m * g.n * g.k > kLargestExactProduct;
  const Plan plan(g, pairs, false);
  if (g.k == 0) {
    Scratch<float> zeros(g.n);
    std::fill_n(zeros.data(), g.n, 0.0f);
    return plan.finish(zeros.data(), 0, 0, g.m, 0, g.n);
  }
  for (const Factor* x : {&plan.left, &plan.right}) {
    if (x->lies_along_k() || x->lies_across_k()) continue;
    Scratch<char> copy(x->count * g.k * itemsize(x->matrix.dtype));
    MixedGemm compact = g;
    const AnyMatrix matrix = gathered(copy.data(), *x);
    if (x == &plan.left) {
      compact.a = matrix;
    } else {
      compact.b = matrix.transposed();
    }
    return gemm(compact);
  }
  const int64_t size = g.m * g.n;
  size <= 4096 && g.k > (size > 16 ? 4096 : 16384) ? multiply_in_parts(g, pairs) : multiply(g, pairs);
}

bool suits_mixed_gemm(const MixedGemm& g) {
  const Plan plain(g, false, false), turned(g, false, true);
  if (!plain.left.lies_along_k() || !plain.right.lies_along_k()) return false;
  return g.m <= 8 ? has_few_rows(plain) : overhead_of(turned) < overhead_of(plain);
}

template <>
void gemm(const Gemm<Half>& product) {
  gemm(mixed(product));
}

template <>
void gemm(const Gemm<BFloat16>& product) {
  gemm(mixed(product));
}

}  // namespace tt
