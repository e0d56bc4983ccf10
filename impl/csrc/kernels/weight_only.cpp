#include "kernels/weight_only.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/conversions.h"
#include "kernels/int8_tiles.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

constexpr int64_t kBlock = kInt4Block;
static_assert(kBlock == kInt8PanelColumns);
// Multiply-adds that repay handing work to another thread. Reading a weight costs about as much as three.
constexpr int64_t kTaskWork = 1 << 18, kReadCost = 3;
// The longest stretch of k that is widened at a time.
constexpr int64_t kDepth = 512;

// Calls body(first output) for each block of outputs.
template <class F>
void for_each_block(int64_t m, int64_t n, int64_t k, F body) {
  const int64_t work = (m + kReadCost) * kBlock * std::max<int64_t>(k, 1);
  parallel_for(divide_up(n, kBlock), kTaskWork / work, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) body(block * kBlock);
  });
}

// Further passes over a block find it in the cache, and up to two of them cost less than widening it.
bool are_few(int64_t rows) { return rows <= 2 * tuned<WeightOnlyKernels>().most_rows; }

// The n outputs of one block. widen(panel, p, count) gives its weights from p on.
template <class F>
void multiply_widened(int64_t m, int64_t n, int64_t k, const float* x, const float* bias, float* y, int64_t y_row,
                      F widen) {
  const auto& tiles = tuned<TileKernels<float>>();
  // With few rows it matters more that the panel stays in the first cache than that the result is seldom read again.
  const int64_t depth = even_block(k, m < 64 ? 128 : kDepth, 64);
  Scratch<float> panel(depth * kBlock);
  for (int64_t p = 0; p < k; p += depth) {
    const int64_t count = std::min(depth, k - p);
    widen(panel.data(), p, count);
    tiles.multiply({m, n, count, x + p, k, 1, panel.data(), tiles.panel_width, kBlock, y, y_row, 1,
                    p || bias ? 1.f : 0.f, p ? y : bias, p ? y_row : 0});
  }
}

// Calls body(block) with the block that starts at output j. A narrow one is first copied into the layout of the others.
template <class F>
void with_block(const Int4Weights& w, int64_t j, F body) {
  const int64_t width = std::min(kBlock, w.stored - j), pair_bytes = w.pairs_are_bfloat16 ? 4 : 8;
  const char* const pairs = static_cast<const char*>(w.pairs) + j * pair_bytes;
  const uint8_t* const levels = w.levels + j * w.k / 2;
  Int4Weights block{std::min(kBlock, w.n - j), w.stored, w.k, w.group, levels, pairs, w.pairs_are_bfloat16};
  if (width == kBlock) return body(block);

  const int64_t groups = w.k / w.group;
  Scratch<uint8_t> own_levels(w.k * kInt4RowBytes);
  Scratch<char> own_pairs(groups * kBlock * pair_bytes);
  for (int64_t p = 0; p < w.k; ++p) {
    uint8_t bytes[kInt4RowBytes] = {}, row[kBlock];
    std::copy_n(levels + p * width / 2, width / 2, bytes);
    for (int64_t b = 0; b < kInt4RowBytes; ++b) row[2 * b] = bytes[b] & 15, row[2 * b + 1] = bytes[b] >> 4;
    uint8_t* const to = &own_levels[p * kInt4RowBytes];
    for (int64_t b = 0; b < kInt4RowBytes; ++b) to[b] = row[b] | row[b + kInt4RowBytes] << 4;
  }
  std::memset(own_pairs.data(), 0, groups * kBlock * pair_bytes);
  for (int64_t g = 0; g < groups; ++g)
    std::memcpy(&own_pairs[g * kBlock * pair_bytes], pairs + g * w.stored * pair_bytes, width * pair_bytes);
  block.stored = kBlock, block.levels = own_levels.data(), block.pairs = own_pairs.data();
  body(block);
}

// Sums each run of `group` elements. Tells whether all are so far from overflow that int4_rows may take sums apart.
bool sum_groups(float* sums, const float* x, int64_t groups, int64_t group) {
  bool is_tame = true;
  for (int64_t g = 0; g < groups; ++g, x += group) {
    // Eight running sums become one vector.
    float parts[8] = {}, sizes[8] = {}, sum = 0, size = 0;
    for (int64_t p = 0; p < group; p += 8) {
      for (int i = 0; i < 8; ++i) parts[i] += x[p + i], sizes[i] += std::abs(x[p + i]);
    }
    for (int i = 0; i < 8; ++i) sum += parts[i], size += sizes[i];
    sums[g] = sum, is_tame &= size < 1e35f;
  }
  return is_tame;
}

}  // namespace

void weight_only_linear(int64_t m, const float* x, const Float16Weights& w, const float* bias, float* y) {
  // So many rows of the weight are widened at a time, which then lie in the first cache.
  constexpr int64_t kRows = 4;
  const auto widen = tuned<ConversionKernels>().float16_to_float;
  const int64_t n = w.n, k = w.k;
  for_each_block(m, n, k, [&](int64_t first) {
    const int64_t width = std::min(kBlock, n - first);
    if (!are_few(m) && k > 0) {
      Scratch<float> rows(kBlock * kDepth);
      return multiply_widened(m, width, k, x, bias ? bias + first : nullptr, y + first, n,
                              [&](float* panel, int64_t p, int64_t count) {
                                for (int64_t j = 0; j < width; ++j)
                                  widen(&rows[j * count], w.values + (first + j) * k + p, count);
                                if (width < kBlock) std::fill_n(panel, count * kBlock, 0);
                                tuned<TransposeKernels<float>>().copy(panel, kBlock, rows.data(), count, width, count);
                              });
    }
    Scratch<float> rows(kRows * k), sums(m * kRows);
    for (int64_t j = first; j < first + width; j += kRows) {
      const int64_t count = std::min(kRows, n - j);
      widen(rows.data(), w.values + j * k, count * k);
      tuned<TileKernels<float>>().dot_rows(sums.data(), x, k, m, rows.data(), k, count, k, nullptr);
      for (int64_t i = 0; i < m; ++i) {
        for (int64_t c = 0; c < count; ++c) y[i * n + j + c] = sums[i * count + c] + (bias ? bias[j + c] : 0);
      }
    }
  });
}

void weight_only_linear(int64_t m, const float* x, const Int8Weights& w, const float* bias, float* y) {
  const auto& kernels = tuned<WeightOnlyKernels>();
  const int64_t n = w.n, k = w.k;
  for_each_block(m, n, k, [&](int64_t j) {
    const Int8Weights block{std::min(kBlock, n - j), k, w.levels + j * k, w.scales + j};
    const float* const added = bias ? bias + j : nullptr;
    if (are_few(m) || k == 0) {
      for (int64_t i = 0; i < m; i += kernels.most_rows)
        kernels.int8_rows(std::min(kernels.most_rows, m - i), x + i * k, block, added, y + i * n + j, n);
      return;
    }
    float scales[kBlock] = {};
    std::copy_n(block.scales, block.n, scales);
    Scratch<int8_t> quads(divide_up(k, 4) * kInt8QuadBytes);
    tuned<Int8Kernels>().pack_columns(quads.data(), block.levels, k, k, block.n);
    multiply_widened(m, block.n, k, x, added, y + j, n, [&](float* panel, int64_t p, int64_t count) {
      kernels.widen_int8(panel, &quads[p * kBlock], scales, count);
    });
  });
}

void weight_only_linear(int64_t m, const float* x, const Int4Weights& w, const float* bias, float* y) {
  const auto& kernels = tuned<WeightOnlyKernels>();
  const int64_t n = w.n, k = w.k, groups = k / w.group;
  Scratch<float> sums(are_few(m) ? m * groups : 0);
  const bool streams = k == 0 || (are_few(m) && sum_groups(sums.data(), x, m * groups, w.group));
  for_each_block(m, n, k, [&](int64_t j) {
    const float* const added = bias ? bias + j : nullptr;
    with_block(w, j, [&](const Int4Weights& block) {
      if (!streams) {
        return multiply_widened(m, block.n, k, x, added, y + j, n, [&](float* panel, int64_t p, int64_t count) {
          kernels.widen_int4(panel, block, p, count);
        });
      }
      for (int64_t i = 0; i < m; i += kernels.most_rows) {
        kernels.int4_rows(std::min(kernels.most_rows, m - i), x + i * k, &sums[i * groups], block, added, y + i * n + j,
                          n);
      }
    });
  });
}

void pack_int4(uint8_t* packed, const int32_t* levels, int64_t n, int64_t k) {
  for_each_block(1, n, k, [=](int64_t j) {
    const int64_t bytes = std::min(kBlock, n - j) / 2;
    const bool is_whole = bytes == kInt4RowBytes;
    uint8_t* const to = packed + j * k / 2;
    for (int64_t b = 0; b < bytes; ++b) {
      const int32_t *low = levels + (j + (is_whole ? b : 2 * b)) * k, *high = low + (is_whole ? kInt4RowBytes : 1) * k;
      for (int64_t p = 0; p < k; ++p) to[p * bytes + b] = (low[p] & 15) | high[p] << 4;
    }
  });
}

}  // namespace tt
