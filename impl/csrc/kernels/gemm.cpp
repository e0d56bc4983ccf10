// Picks a method from a product's shape and strides, and blocks it for the caches and the threads.
//
// The method and the cuts along k fix the order of every sum, so they never depend on the number of threads.
#include "kernels/gemm.h"

#include <algorithm>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/gemm_mixed.h"
#include "kernels/packed_weight.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

// Multiply-adds that repay handing work to another thread.
constexpr int64_t kTaskWork = 1 << 18;
// The longest stretch of k that is summed in registers.
constexpr int64_t kDepth = 512;

template <class T>
Gemm<T> transposed(const Gemm<T>& g) {
  return {g.n, g.m, g.k, g.b.transposed(), g.a.transposed(), g.c.transposed(), g.alpha, g.beta};
}

template <class T>
void finish(const Gemm<T>& g, int64_t i, int64_t j, T sum) {
  g.c(i, j) = g.beta == 0 ? g.alpha * sum : g.alpha * sum + g.beta * (g.bias ? g.bias[j] : g.c(i, j));
}

template <class T>
void multiply_plainly(const Gemm<T>& g) {
  for (int64_t i = 0; i < g.m; ++i) {
    for (int64_t j = 0; j < g.n; ++j) {
      T sum = 0;
      for (int64_t p = 0; p < g.k; ++p) sum += g.a(i, p) * g.b(p, j);
      finish(g, i, j, sum);
    }
  }
}

// A few rows times a matrix whose columns are contiguous, as in a linear layer at a small batch.
template <class T>
void multiply_by_dots(const Gemm<T>& g) {
  constexpr int64_t kColumns = 32;
  const bool gather = g.a.column_stride != 1;
  Scratch<T> rows(gather ? g.m * g.k : 0);
  for (int64_t i = 0; gather && i < g.m; ++i) {
    for (int64_t p = 0; p < g.k; ++p) rows[i * g.k + p] = g.a(i, p);
  }
  parallel_for(divide_up(g.n, kColumns), kTaskWork / (kColumns * (g.m + 4) * g.k), [&](int64_t begin, int64_t end) {
    Scratch<T> sums(g.m * kColumns);
    for (int64_t j = begin * kColumns; j < std::min(end * kColumns, g.n); j += kColumns) {
      const int64_t n = std::min(kColumns, g.n - j);
      tuned<TileKernels<T>>().dot_rows(sums.data(), gather ? rows.data() : g.a.data, gather ? g.k : g.a.row_stride, g.m,
                                       &g.b(0, j), g.b.column_stride, n, g.k, nullptr);
      for (int64_t i = 0; i < g.m; ++i) {
        for (int64_t column = 0; column < n; ++column) finish(g, i, j + column, sums[i * n + column]);
      }
    }
  });
}

// Small products come in great numbers, so they skip the planning and the allocator.
constexpr int64_t kSmallDepth = 32;

template <class T>
void multiply_small(const Gemm<T>& g, const TileKernels<T>& tiles) {
  alignas(64) T panel[kSmallDepth * kWidestPanelBytes / sizeof(T)];
  const bool in_place = g.b.column_stride == 1 && (g.n & (tiles.lanes - 1)) == 0;
  if (!in_place) pack_panels(panel, g.b.data, g.b.row_stride, g.b.column_stride, g.k, g.n);
  tiles.multiply({g.m, g.n, g.k, g.a.data, g.a.row_stride, g.a.column_stride, in_place ? g.b.data : panel, 0,
                  in_place ? g.b.row_stride : tiles.panel_width, g.c.data, g.c.row_stride, g.alpha, g.beta,
                  g.bias ? g.bias : g.c.data, g.bias ? 0 : g.c.row_stride});
}

// One thread's block of a product whose result has contiguous rows, `depth` steps of k at a time. `packed`, if not
// null, is b as panels of all k steps.
template <class T>
void multiply_block(const Gemm<T>& g, int64_t depth, const T* packed) {
  const auto& tiles = tuned<TileKernels<T>>();
  const int64_t width = tiles.panel_width;
  // b is read in place if it is used too seldom to repay a copy, or is as compact as the copy would be.
  const bool in_place = g.b.column_stride == 1 && (g.m <= 2 * kTileRows || g.b.row_stride <= width ||
                                                   depth * g.b.row_stride * int64_t{sizeof(T)} <= 32 << 10);
  const int64_t direct = packed || !in_place ? 0 : g.n % tiles.lanes == 0 ? g.n : g.n / width * width;
  Scratch<T> panels(packed ? 0 : round_up(g.n - direct, width) * depth);
  // Far-apart steps of a would each take a cache line, often in the same set, so strips of it are transposed.
  const bool pack_a = g.a.row_stride == 1 && g.a.column_stride * depth * int64_t{sizeof(T)} > 64 << 10 &&
                      g.m > 2 * kTileRows && (g.n > width || g.a.column_stride > 256);
  const int64_t strip = pack_a || g.epilogue ? 8 * kTileRows : g.m, strip_stride = round_up(depth, 16) | 16;
  Scratch<T> strip_copy(pack_a ? strip * strip_stride : 0);

  for (int64_t p = 0; p < g.k; p += depth) {
    const int64_t k = std::min(depth, g.k - p);
    if (!packed && direct < g.n)
      pack_panels(panels.data(), &g.b(p, direct), g.b.row_stride, g.b.column_stride, k, g.n - direct);
    for (int64_t i = 0; i < g.m; i += strip) {
      const int64_t m = std::min(strip, g.m - i);
      Matrix<const T> a = g.a.from(i, p);
      if (pack_a) {
        tuned<TransposeKernels<T>>().copy(strip_copy.data(), strip_stride, a.data, a.column_stride, k, m);
        a = {strip_copy.data(), strip_stride, 1};
      }
      const auto run = [&](int64_t j, int64_t n, const T* b, int64_t b_panel, int64_t b_step) {
        const bool biased = p == 0 && g.bias;
        tiles.multiply({m, n, k, a.data, a.row_stride, a.column_stride, b, b_panel, b_step, &g.c(i, j), g.c.row_stride,
                        g.alpha, p == 0 ? g.beta : 1, biased ? g.bias + j : &g.c(i, j), biased ? 0 : g.c.row_stride});
      };
      if (direct > 0) run(0, direct, &g.b(p, 0), width, g.b.row_stride);
      if (packed) run(0, g.n, packed + p * width, g.k * width, width);
      if (!packed && direct < g.n) run(direct, g.n - direct, panels.data(), k * width, width);
      if (p + k == g.k) g.epilogue({&g.c(i, 0), m, g.c.row_stride, g.n});
    }
  }
}

template <class T>
void multiply_by_tiles(const Gemm<T>& g) {
  const int64_t width = tuned<TileKernels<T>>().panel_width;
  // A large b that is used once streams from memory, which goes fastest along a few long rows.
  const bool streams = g.m <= 2 * kTileRows && g.b.column_stride == 1 && g.n >= 256 && g.n * g.k > 1 << 15;
  const int64_t depth =
      streams ? (g.m > 4 ? 32 : 16) : even_block(g.k, kDepth * 4 / sizeof(T), g.k > kDepth / 2 ? 16 : 1);
  const int64_t tasks =
      in_parallel_region() ? 1 : std::min<double>(num_threads(), 1.0 * (g.m + 4) * g.n * g.k / kTaskWork);
  const int64_t panels = divide_up(g.n, width);
  const int64_t cached_panels = streams ? 64 : std::max<int64_t>(panel_cache_bytes() / (depth * width * sizeof(T)), 1);
  const auto pack_whole = [&](T* to) {
    parallel_for(panels, grain_for(width * g.k), [&](int64_t begin, int64_t end) {
      pack_panels(to + begin * width * g.k, &g.b(0, begin * width), g.b.row_stride, g.b.column_stride, g.k,
                  std::min(end * width, g.n) - begin * width);
    });
  };
  const T* const packed = g.packed_b && !streams ? g.packed_b->template get<T>(PackedWeight::Layout::panels,
                                                                               panels * width * g.k, pack_whole)
                                                 : nullptr;
  if (tasks <= 1 && panels <= cached_panels) return multiply_block(g, depth, packed);

  // Blocks in different rows each pack the same part of b, so rows are cut only when columns cannot share evenly.
  int64_t column_blocks = divide_up(panels, cached_panels), row_blocks = 1;
  if (tasks > 1) {
    const int64_t shared = std::min(round_up(column_blocks, tasks), panels);
    const int64_t busiest = divide_up(panels, tasks) * width;
    const double column_cost = 1.0 * busiest * (g.m + 24), row_cost = 1.0 * g.n * (divide_up(g.m, tasks) + 24);
    if (column_cost < row_cost) {
      column_blocks = shared;
    } else {
      row_blocks = std::min(tasks, divide_up(g.m, kTileRows));
    }
  }
  const int64_t rows = round_up(divide_up(g.m, row_blocks), kTileRows);
  parallel_for(row_blocks * column_blocks, tasks > 1 ? 1 : column_blocks, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t i = block / column_blocks * rows, column = block % column_blocks;
      const int64_t j = panels * column / column_blocks * width;
      const int64_t n = std::min(panels * (column + 1) / column_blocks * width, g.n) - j;
      if (i >= g.m) break;
      multiply_block<T>({std::min(rows, g.m - i), n, g.k, g.a.from(i, 0), g.b.from(0, j), g.c.from(i, j), g.alpha,
                         g.beta, g.bias ? g.bias + j : nullptr, g.epilogue},
                        depth, packed ? packed + j * g.k : nullptr);
    }
  });
}

// Computes `parts` stretches of k into buffers and adds them up: for a result too small to share among threads, or,
// with one part, for one whose strides the tiles cannot write.
template <class T>
void multiply_in_parts(const Gemm<T>& g, int64_t parts) {
  const int64_t size = g.m * g.n, depth = round_up(divide_up(g.k, parts), 16);
  parts = divide_up(g.k, depth);
  Scratch<T> partial(parts * size);
  parallel_for(parts, kTaskWork / ((size + 8) * depth), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t p = part * depth;
      gemm<T>({g.m, g.n, std::min(depth, g.k - p), g.a.from(0, p), g.b.from(p, 0), {&partial[part * size], g.n, 1}});
    }
  });
  for (int64_t part = 1; part < parts; ++part) {
    for (int64_t i = 0; i < size; ++i) partial[i] += partial[part * size + i];
  }
  for (int64_t i = 0; i < g.m; ++i) {
    for (int64_t j = 0; j < g.n; ++j) finish(g, i, j, partial[i * g.n + j]);
  }
}

// A short a times a large b whose columns are contiguous. The tiles read their left operand in place, so it is cheaper
// to compute the transpose, and turn that over, than to pack b.
template <class T>
void multiply_transposed(const Gemm<T>& g) {
  Scratch<T> turned(g.n * g.m);
  multiply_by_tiles<T>({g.n, g.m, g.k, g.b.transposed(), g.a.transposed(), {turned.data(), g.m, 1}, g.alpha});
  parallel_for(divide_up(g.n, 64), grain_for(32 * g.m), [&](int64_t begin, int64_t end) {
    begin *= 64, end = std::min(end * 64, g.n);
    tuned<TransposeKernels<T>>().copy(&g.c(0, begin), g.c.row_stride, &turned[begin * g.m], g.m, end - begin, g.m);
    const T beta = g.beta;
    for (int64_t i = 0; beta != 0 && i < g.m; ++i) {
      T* row = &g.c(i, 0);
      for (int64_t j = begin; j < end; ++j) row[j] += beta * g.bias[j];
    }
    g.epilogue({&g.c(0, begin), g.m, g.c.row_stride, end - begin});
  });
}

template <class T>
bool suits_transposing(const Gemm<T>& g) {
  if (g.packed_b || g.b.row_stride != 1 || g.b.column_stride == 1 || (g.beta != 0 && !g.bias)) return false;
  const int64_t idle_lanes = round_up(g.m, tuned<TileKernels<T>>().lanes) - g.m;
  return g.n * g.k >= 1 << 16 && 2 * g.m * (g.n + g.k) <= g.n * g.k && idle_lanes <= 8 + g.m / 16;
}

template <class T>
bool suits_dots(int64_t rows, int64_t k, const Matrix<const T>& other) {
  return other.row_stride == 1 && rows <= 8 && k >= (rows == 1 ? 4 : 16 * rows);
}

// Returns whether it has run the epilogue. The methods for small results leave that to the caller.
template <class T>
bool multiply(Gemm<T> g) {
  const int64_t size = g.m * g.n;
  if (g.k == 0 || (size <= 32 && size * g.k <= 32)) return multiply_plainly(g), false;
  const auto& tiles = tuned<TileKernels<T>>();
  if (g.k <= kSmallDepth && g.m <= 64 && g.n <= tiles.panel_width && g.c.column_stride == 1)
    return multiply_small(g, tiles), false;
  if (size <= 4096 && g.k > 8 * kDepth) {
    return multiply_in_parts(g, std::min<int64_t>(round_up(divide_up(g.k, 8 * kDepth), 2), 32)), false;
  }
  // The stride of a dimension of size 1 means nothing, and 1 opens the most paths.
  if (g.m == 1) g.a.row_stride = g.c.row_stride = 1;
  if (g.n == 1) g.b.column_stride = g.c.column_stride = 1;

  const bool dots = suits_dots(g.m, g.k, g.b);
  const bool flipped_dots = suits_dots(g.n, g.k, g.a.transposed());
  const bool flipped_tiles = g.c.row_stride == 1 && (g.c.column_stride != 1 || (g.n == 1 && g.a.row_stride == 1));
  const bool flip = flipped_dots ? !dots || g.n < g.m : !dots && flipped_tiles;
  if (flip) {
    for (int64_t i = 0; g.bias && i < g.m; ++i) {
      for (int64_t j = 0; j < g.n; ++j) g.c(i, j) = g.bias[j];
    }
    g = transposed(g);
  }
  if (dots || flipped_dots) return multiply_by_dots(g), false;
  if (g.c.column_stride != 1) return multiply_in_parts(g, 1), false;
  suits_transposing(g) ? multiply_transposed(g) : multiply_by_tiles(g);
  return !flip;
}

}  // namespace

template <class T>
void gemm(const Gemm<T>& g) {
  if constexpr (std::is_same_v<T, float>) {
    if (g.n * g.k >= 1 << 14 && g.c.column_stride == 1 && suits_mixed_gemm(mixed(g))) return gemm(mixed(g));
  }
  if (g.m > 0 && g.n > 0 && !multiply(g)) g.epilogue({g.c.data, g.m, g.c.row_stride, g.n});
}

template void gemm(const Gemm<float>&);
template void gemm(const Gemm<double>&);

}  // namespace tt
