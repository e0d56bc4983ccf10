#include "kernels/int8_product.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"

namespace tt {
namespace {

// Multiply-adds that repay handing work to another thread. Reading a weight from memory costs as much as 12 of them.
constexpr int64_t kTaskWork = 1 << 20, kReadCost = 12;
constexpr int64_t kPassGrain = 1 << 15;

// Rows of the left operand lie an odd number of cache lines apart, so that they do not share a set.
int64_t row_bytes(int64_t k) { return round_up(k, 64) | 64; }

// Calls body(first row, rows, panel) for blocks of rows that stay in the cache while they meet one panel after another.
template <class F>
void for_each_block(int64_t m, int64_t n, int64_t k, F body) {
  const int64_t panels = divide_up(n, kInt8PanelColumns);
  int64_t blocks = divide_up(m * row_bytes(k), panel_cache_bytes());
  // A thread that has rows of its own finds them in its cache, from the op before, and leaves them there for the next.
  if (m >= 48 * num_threads() || panels < num_threads()) blocks = round_up(blocks, num_threads());
  const int64_t rows = round_up(divide_up(m, blocks), kTileRows);
  const int64_t work = (std::min(rows, m) + kReadCost) * kInt8PanelColumns * std::max<int64_t>(k, 64);
  parallel_for(divide_up(m, rows) * panels, kTaskWork / work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t i = task / panels * rows;
      body(i, std::min(rows, m - i), task % panels);
    }
  });
}

}  // namespace

void multiply_int8(int64_t m, int64_t n, int64_t k, const int8_t* a, bool a_is_unsigned, Matrix<const int8_t> b,
                   int32_t* c) {
  if (m == 0 || n == 0) return;
  const auto& kernels = tuned<Int8Kernels>();
  const int64_t quads = divide_up(k, 4), a_row = row_bytes(k);
  // The tile wants a unsigned, so a signed one is raised by 128. A last row of ones gives the sums that undo that.
  const uint8_t raise = a_is_unsigned ? 0 : 128;
  Scratch<uint8_t> raised((m + 1) * a_row);
  parallel_for(m, kPassGrain / a_row, [&, a, k, raise](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      uint8_t* const to = &raised[i * a_row];
      for (int64_t p = 0; p < k; ++p) to[p] = a[i * k + p] ^ raise;
      std::fill(to + k, to + 4 * quads, 0);
    }
  });
  std::fill_n(&raised[m * a_row], a_row, 1);

  for_each_block(m, n, k, [&](int64_t i, int64_t rows, int64_t index) {
    const int64_t j = index * kInt8PanelColumns, columns = std::min(kInt8PanelColumns, n - j);
    Scratch<int8_t> panel(quads * kInt8QuadBytes);
    if (b.row_stride == 1) {
      kernels.pack_columns(panel.data(), &b(0, j), b.column_stride, k, columns);
    } else {
      kernels.pack_rows(panel.data(), &b(0, j), b.row_stride, k, columns);
    }
    int32_t column_sums[kInt8PanelColumns] = {};
    Int8Tile tile{};
    tile.n = columns, tile.quads = quads, tile.a_row = a_row, tile.panel = panel.data(), tile.column_sums = column_sums;
    tile.m = 1, tile.a = &raised[m * a_row], tile.c = column_sums;
    if (raise) kernels.multiply(tile);
    tile.m = rows, tile.a = &raised[i * a_row], tile.a_zero = raise, tile.c = c + i * n + j, tile.c_row = n;
    kernels.multiply(tile);
  });
}

Quantization choose_quantization(FloatRange range, int32_t lowest, int32_t highest) {
  constexpr float kSmallestScale = 6.1e-5f;
  float low = range.lowest, high = range.highest;
  double scale = (double{high} - low) / (highest - lowest);
  if (std::isinf(1 / static_cast<float>(scale))) scale = 0.1;
  if (scale < kSmallestScale) {
    const float stretch = kSmallestScale / static_cast<float>(scale), span = kSmallestScale * (highest - lowest);
    if (low == 0) {
      high = span;
    } else if (high == 0) {
      low = -span;
    } else {
      low *= stretch, high *= stretch;
    }
    scale = kSmallestScale;
  }
  // Either end gives the same zero but for rounding. PyTorch's choice between them shows at a tie.
  const bool from_low = std::abs(lowest) - std::abs(low / scale) < std::abs(highest) - std::abs(high / scale);
  const double zero = from_low ? lowest - low / scale : highest - high / scale;
  return {scale,
          std::isnan(zero) ? 0 : static_cast<int32_t>(std::nearbyint(std::clamp<double>(zero, lowest, highest)))};
}

FloatRange range_of(const float* data, int64_t n) {
  FloatRange whole{0, 0};
  std::mutex mutex;
  parallel_for(n, kPassGrain, [&](int64_t begin, int64_t end) {
    const FloatRange part = tuned<Int8Kernels>().range(data + begin, end - begin);
    const std::lock_guard lock(mutex);
    // These keep a NaN that is their first argument.
    whole = std::isnan(part.lowest)
                ? part
                : FloatRange{std::min(whole.lowest, part.lowest), std::max(whole.highest, part.highest)};
  });
  return whole;
}

void dynamic_linear(int64_t m, const float* x, const PackedInt8& w, const float* bias, bool reduce_range, float* y) {
  if (m == 0 || w.n == 0) return;
  const auto& kernels = tuned<Int8Kernels>();
  const int64_t n = w.n, k = w.k, quads = divide_up(k, 4), a_row = row_bytes(k);
  const Quantization chosen = choose_quantization(range_of(x, m * k), 0, reduce_range ? 127 : 255);
  const float scale = chosen.scale;
  Scratch<uint8_t> levels(m * a_row);
  Scratch<int32_t> row_sums(w.zeros ? m : 0);
  parallel_for(m, kPassGrain / a_row, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      uint8_t* const row = &levels[i * a_row];
      kernels.quantize(row, x + i * k, k, 1 / scale, chosen.zero);
      std::fill(row + k, row + 4 * quads, 0);
      if (w.zeros) row_sums[i] = std::accumulate(row, row + k, int64_t{0}) - k * chosen.zero;
    }
  });
  for_each_block(m, n, k, [&](int64_t i, int64_t rows, int64_t index) {
    const int64_t j = index * kInt8PanelColumns;
    kernels.multiply({.m = rows,
                      .n = std::min(kInt8PanelColumns, n - j),
                      .quads = quads,
                      .a = &levels[i * a_row],
                      .a_row = a_row,
                      .a_is_narrow = reduce_range,
                      .panel = w.panels + index * quads * kInt8QuadBytes,
                      .prefetches = true,
                      .a_zero = chosen.zero,
                      .column_sums = w.column_sums + j,
                      .row_sums = w.zeros ? &row_sums[i] : nullptr,
                      .b_zeros = w.zeros ? w.zeros + j : nullptr,
                      .a_scale = scale,
                      .b_scales = w.scales + j,
                      .bias = bias ? bias + j : nullptr,
                      .c = y + i * n + j,
                      .c_row = n});
  });
}

}  // namespace tt
