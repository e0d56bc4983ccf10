#include "kernels/layer_tiles.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

using V = Vec<float>;
constexpr int L = kLanes<float>, kRows = 6, kVectors = kRegisters / 8;

// Finishes and stores `Count` vectors of the same channels, which lie `step` apart. Only the first `kept` are wanted.
template <int Count>
TT_INLINE void finish_column(V (&sums)[Count], const Finish& finish, float* output, int64_t at, int64_t step,
                             int64_t channel, int64_t lanes, int64_t kept = Count) {
  if (finish.offset) {
    const V offset = load(finish.offset + channel);
    TT_UNROLLED for (V& sum : sums) sum += offset;
  }
  if (finish.scale) {
    const V scale = load(finish.scale + channel), shift = load(finish.shift + channel);
    TT_UNROLLED for (V& sum : sums) sum = fma(sum, scale, shift);
  }
  if (finish.residual) {
    TT_UNROLLED for (int i = 0; i < Count; ++i) {
      if (i < kept) sums[i] += load(finish.residual + at + i * step, lanes);
    }
  }
  if (finish.clamps) {
    const V low = splat(finish.low), high = splat(finish.high);
    TT_UNROLLED for (V& sum : sums) sum = min(high, max(low, sum));
  }
  TT_UNROLLED for (int i = 0; i < Count; ++i) {
    if (i < kept) store(output + at + i * step, sums[i], lanes);
  }
}

void activate(Loop activation, float* data, int64_t n, int64_t runs = 1, int64_t stride = 0) {
  if (n == stride) n *= runs, runs = 1;
  for (; runs > 0; --runs, data += stride) {
    void* const operands[] = {data, data};
    activation(operands, n);
  }
}

struct Fetcher {
  const char* next;
  int64_t step;
};

// Rows [i, i + Rows) of the product, for `panels` panels from number `first` on.
template <int Rows, int Vectors>
void multiply_tiles(const LayerProduct& product, int64_t i, int64_t first, int64_t panels, Fetcher& fetcher) {
  const int64_t width = product.width, run = product.run, c_row = product.c_row, ahead_step = fetcher.step;
  const char* ahead = fetcher.next;
  const float* b = product.b + first * product.segments * run * width;
  for (int64_t j = first * width; panels > 0; --panels, j += width) {
    const int64_t at = i * c_row + j;
    V sums[Vectors][Rows];
    TT_UNROLLED for (int r = 0; r < Rows; ++r) {
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
        sums[v][r] = V{};
        if (v * kVectorBytes % 64) continue;
        __builtin_prefetch(product.c + at + r * c_row + v * L, 1);
        if (product.finish.residual) __builtin_prefetch(product.finish.residual + at + r * c_row + v * L);
      }
    }
    int64_t segment = 0;
    do {
      const float* a[Rows];
      TT_UNROLLED for (int r = 0; r < Rows; ++r) {
        a[r] = product.a + product.segment_offsets[segment] +
               (product.a_rows ? product.a_rows[i + r] : (i + r) * product.a_row);
      }
      int64_t p = 0;
      do {
        V row[Vectors];
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * L);
        __builtin_prefetch(ahead, 0, 2);
        TT_UNROLLED for (int r = 0; r < Rows; ++r) {
          const V factor = splat(a[r][p]);
          TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[v][r] = fma(factor, row[v], sums[v][r]);
        }
        b += width, ahead += ahead_step;
      } while (++p < run);
    } while (++segment < product.segments);

    // Without this the compiler would fetch what follows before the loop, and have too few registers in it.
    asm volatile("" ::: "memory");
    const Finish finish = product.finish;
    const int64_t last = min<int64_t>(L, product.n - j - (Vectors - 1) * L);
    TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
      const int64_t lanes = v + 1 < Vectors ? L : last;
      if (product.accumulates) {
        TT_UNROLLED for (int r = 0; r < Rows; ++r) sums[v][r] += load(product.c + at + r * c_row + v * L, lanes);
      }
      finish_column(sums[v], finish, product.c, at + v * L, c_row, j + v * L, lanes);
    }
  }
  fetcher.next = ahead;
}

template <int... Shape>
void multiply_rows(const LayerProduct& product, std::integer_sequence<int, Shape...>) {
  static constexpr decltype(&multiply_tiles<1, 1>) kByShape[] = {
      multiply_tiles<Shape / kVectors + 1, Shape % kVectors + 1>...};
  const int64_t vectors = (product.n + L - 1) / L, each = product.width / L;
  const int64_t panels = vectors / each, rest = vectors % each;
  int64_t tiles = (product.m + kRows - 1) / kRows;
  const int64_t steps = tiles * (panels + (rest > 0)) * product.segments * product.run;
  Fetcher fetcher{static_cast<const char*>(product.ahead ? product.ahead : product.b),
                  min<int64_t>((product.ahead_bytes + steps - 1) / steps, 64)};
  const Loop activation = product.finish.activation;
  for (int64_t i = 0, rows; tiles > 0; i += rows, --tiles) {
    // A tile of few rows would wait on its own sums, so the last ones share the rows evenly.
    rows = tiles > kRows ? kRows : (product.m - i + tiles - 1) / tiles;
    const auto* by_width = kByShape + (rows - 1) * kVectors;
    if (panels) by_width[each - 1](product, i, 0, panels, fetcher);
    if (rest) by_width[rest - 1](product, i, panels, 1, fetcher);
    if (activation) activate(activation, product.c + i * product.c_row, product.n, rows, product.c_row);
  }
}

void multiply(const LayerProduct& product) {
  multiply_rows(product, std::make_integer_sequence<int, kRows * kVectors>());
}

void pack_panel(float* panel, int64_t width, const float* from, int64_t row_stride, int64_t count, int64_t channels,
                int64_t taps) {
  const int64_t k = channels * taps;
  for (int64_t j = 0; j < count; j += L) {
    const float* const source = from + j * row_stride;
    const int64_t given = count - j;
    int64_t tap = 0, channel = 0;
    for_each_vector<float>(k, [&](int64_t p, int64_t lanes) {
      V square[L];
      TT_UNROLLED for (int r = 0; r < L; ++r) square[r] = r < given ? load(source + r * row_stride + p, lanes) : V{};
      transpose(square);
      if (taps == 1) {
        TT_UNROLLED for (int r = 0; r < L; ++r) {
          if (r < lanes) store(panel + (p + r) * width + j, square[r]);
        }
        return;
      }
      TT_UNROLLED for (int r = 0; r < L; ++r) {
        if (r < lanes) store(panel + (tap * channels + channel) * width + j, square[r]);
        if (++tap == taps) tap = 0, ++channel;
      }
    });
  }
}

// Image sizes are mostly multiples of seven.
constexpr int kPixels = 7;

// The output's pixels from `first` on. At an edge, some of them or of the input's lie outside the row.
template <int Kernel, int Stride, bool AtEdge>
void depthwise_pixels(const DepthwiseRow& row, int64_t first) {
  constexpr int kSpan = (kPixels - 1) * Stride + Kernel;
  const int64_t start = first * Stride - row.x.padding, step = row.column_stride, size = row.x.input;
  const int64_t kept = AtEdge ? row.x.output - first : kPixels, spacing = row.output_stride;
  const Finish finish = row.finish;
  for_each_vector<float>(row.channels, [&](int64_t channel, int64_t lanes) {
    V sums[kPixels] = {};
    const float* weight = row.weight + channel;
    for (int64_t i = 0; i < row.kernel_rows; ++i) {
      V taps[Kernel];
      TT_UNROLLED for (int t = 0; t < Kernel; ++t, weight += row.weight_row) taps[t] = load(weight);
      const float* pixel = row.rows[i] + start * step + channel;
      _Pragma("GCC unroll 32") for (int s = 0; s < kSpan; ++s, pixel += step) {
        const V value = !AtEdge || uint64_t(start + s) < uint64_t(size) ? load(pixel, lanes) : V{};
        TT_UNROLLED for (int t = 0; t < Kernel; ++t) {
          if (s >= t && (s - t) % Stride == 0 && (s - t) / Stride < kPixels)
            sums[(s - t) / Stride] = fma(value, taps[t], sums[(s - t) / Stride]);
        }
      }
    }
    finish_column(sums, finish, row.output, first * spacing + channel, spacing, channel, lanes, kept);
  });
}

template <int Kernel, int Stride>
void depthwise_row_of(const DepthwiseRow& row) {
  for (int64_t first = 0; first < row.x.output; first += kPixels) {
    const int64_t start = first * Stride - row.x.padding, end = start + (kPixels - 1) * Stride + Kernel;
    const bool is_inside = start >= 0 && end <= row.x.input && first + kPixels <= row.x.output;
    (is_inside ? depthwise_pixels<Kernel, Stride, false> : depthwise_pixels<Kernel, Stride, true>)(row, first);
    if (const Loop activation = row.finish.activation)
      activate(activation, row.output + first * row.output_stride, row.channels,
               min<int64_t>(kPixels, row.x.output - first), row.output_stride);
  }
}

// The commonest kernel keeps its taps and its finish in registers, and meets each column of the input once.
template <int Stride>
[[gnu::flatten]] void depthwise_three_by_three(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  const Finish& finish = row.finish;
  const V low = splat(finish.clamps ? finish.low : -kInfinity<float>);
  const V high = splat(finish.clamps ? finish.high : kInfinity<float>);
  for_each_vector<float>(row.channels, [&](int64_t channel, int64_t lanes) {
    V taps[3][3], column[3];
    TT_UNROLLED for (int t = 0; t < 9; ++t) taps[t / 3][t % 3] = load(row.weight + t * row.weight_row + channel);
    const V offset = finish.offset ? load(finish.offset + channel) : V{};
    const V scale = finish.scale ? load(finish.scale + channel) : splat(1.0f);
    const V shift = finish.scale ? load(finish.shift + channel) : V{};
    const float* const rows[] = {row.rows[0], row.rows[1], row.rows[2]};
    int64_t x = -row.x.padding, from = x * row.column_stride + channel;
    const auto advance = [&] {
      if (uint64_t(x) < uint64_t(row.x.input)) [[likely]] {
        TT_UNROLLED for (int i = 0; i < 3; ++i) column[i] = load(rows[i] + from, lanes);
      } else {
        column[0] = column[1] = column[2] = V{};
      }
      ++x, from += row.column_stride;
    };
    const auto plus = [&](V sum, int tap) {
      return fma(column[2], taps[2][tap], fma(column[1], taps[1][tap], fma(column[0], taps[0][tap], sum)));
    };
    // The sums that have met one column, and two.
    V young, old = {};
    advance(), young = plus(offset, 0);
    if (Stride == 1) advance(), old = plus(young, 1), young = plus(offset, 0);
    for (int64_t left = row.x.output, at = channel; left > 0; --left, at += row.output_stride) {
      if (Stride == 2) advance(), old = plus(young, 1);
      advance();
      V sum = fma(plus(old, 2), scale, shift);
      if (Stride == 1) old = plus(young, 1);
      young = plus(offset, 0);
      if (finish.residual) [[unlikely]]
        sum += load(finish.residual + at, lanes);
      store(row.output + at, min(high, max(low, sum)), lanes);
    }
  });
  if (finish.activation) activate(finish.activation, row.output, row.channels, row.x.output, row.output_stride);
}

void depthwise_row(const DepthwiseRow& row) {
  if (row.kernel_rows == 3 && row.x.kernel == 3)
    return row.x.stride == 1 ? depthwise_three_by_three<1>(row) : depthwise_three_by_three<2>(row);
  static constexpr decltype(&depthwise_row) kByShape[3][2] = {{depthwise_row_of<3, 1>, depthwise_row_of<3, 2>},
                                                              {depthwise_row_of<5, 1>, depthwise_row_of<5, 2>},
                                                              {depthwise_row_of<7, 1>, depthwise_row_of<7, 2>}};
  kByShape[row.x.kernel / 2 - 1][row.x.stride - 1](row);
}

void to_points(float* points, int64_t point, const float* const* pixels, int64_t channels) {
  for_each_vector<float>(channels, [&](int64_t channel, int64_t lanes) {
    V half[4][4];
    TT_UNROLLED for (int j = 0; j < 4; ++j) {
      V d[4];
      TT_UNROLLED for (int i = 0; i < 4; ++i) d[i] = load(pixels[4 * i + j] + channel, lanes);
      half[0][j] = d[0] - d[2], half[1][j] = d[1] + d[2], half[2][j] = d[2] - d[1], half[3][j] = d[1] - d[3];
    }
    float* to = points + channel;
    TT_UNROLLED for (const auto& d : half) {
      store(to, d[0] - d[2]), store(to + point, d[1] + d[2]);
      store(to + 2 * point, d[2] - d[1]), store(to + 3 * point, d[1] - d[3]);
      to += 4 * point;
    }
  });
}

void from_points(float* output, const int64_t* offsets, const float* points, int64_t point, int64_t channels,
                 const Finish& given) {
  const Finish finish = given;
  const int64_t columns = offsets[1] < 0 ? 1 : 2;
  for_each_vector<float>(channels, [&](int64_t channel, int64_t lanes) {
    V half[2][4];
    TT_UNROLLED for (int j = 0; j < 4; ++j) {
      V m[4];
      TT_UNROLLED for (int i = 0; i < 4; ++i) m[i] = load(points + (4 * i + j) * point + channel);
      half[0][j] = m[0] + m[1] + m[2], half[1][j] = m[1] - m[2] - m[3];
    }
    TT_UNROLLED for (int i = 0; i < 2; ++i) {
      const V(&m)[4] = half[i];
      V sums[2] = {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
      if (const int64_t at = offsets[2 * i]; at >= 0)
        finish_column(sums, finish, output, at + channel, offsets[2 * i + 1] - at, channel, lanes, columns);
    }
  });
  for (int i = 0; finish.activation && i < 4; ++i)
    if (offsets[i] >= 0) activate(finish.activation, output + offsets[i], channels);
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::LayerKernels tt::LayerKernels::build<tt::Isa::TT_ISA>() {
  using namespace TT_ISA;
  return {L,
          kVectors * L,
          TT_ISA::multiply,
          TT_ISA::pack_panel,
          TT_ISA::depthwise_row,
          TT_ISA::to_points,
          TT_ISA::from_points};
}
