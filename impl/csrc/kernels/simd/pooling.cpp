#include "kernels/pooling.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

// The elements that one output position reads.
struct Region {
  PoolWindow depth, height, width;
  int64_t depth_step, height_step, width_step, rows, columns;

  int64_t first() const { return (depth.begin * rows + height.begin) * columns + width.begin; }
  int64_t size() const { return depth.size * height.size * width.size; }

  template <class F>
  TT_INLINE void for_each(F body) const {
    for (int64_t z = depth.begin; z < depth.end; z += depth_step) {
      for (int64_t y = height.begin; y < height.end; y += height_step) {
        const int64_t row = (z * rows + y) * columns;
#pragma GCC unroll 1
        for (int64_t at = row + width.begin; at < row + width.end; at += width_step) body(at);
      }
    }
  }
};

template <class F>
TT_INLINE void for_each_region(const PoolShape& shape, F body) {
  const PoolAxis depth = shape.axes[0], height = shape.axes[1], width = shape.axes[2];
  Region region{{}, {}, {}, depth.step, height.step, width.step, height.input, width.input};
  for (int64_t z = 0, position = 0; z < depth.output; ++z) {
    region.depth = depth.windows[z];
    for (int64_t y = 0; y < height.output; ++y) {
      region.height = height.windows[y];
      for (int64_t x = 0; x < width.output; ++x) {
        region.width = width.windows[x];
        body(position++, region);
      }
    }
  }
}

// Integers come only as interleaved planes, which fill their vectors.
template <class T>
TT_INLINE Vec<T> load_lanes(const T* from, int64_t count) {
  if constexpr (std::is_integral_v<T>)
    return load(from);
  else
    return load(from, count);
}

template <class T>
TT_INLINE void store_lanes(T* to, Vec<T> v, int64_t count) {
  if constexpr (std::is_integral_v<T>)
    store(to, v);
  else
    store(to, v, count);
}

// Calls body<Vectors>(position, region, first channel, channels, lanes in use) until each position's channels are
// covered.
template <class T, class F>
[[gnu::flatten]] TT_INLINE void for_each_stack(const PoolShape& shape, F body) {
  constexpr int64_t L = kLanes<T>;
  const int64_t channels = shape.channels;
  if (channels == L)
    return for_each_region(
        shape, [=](int64_t position, const Region& region) { body.template operator()<1>(position, region, 0, L, L); });
  for_each_region(shape, [=](int64_t position, const Region& region) {
    int64_t c = 0;
    for (; c + 4 * L <= channels; c += 4 * L) body.template operator()<4>(position, region, c, channels, L);
    for (; c < channels; c += L) body.template operator()<1>(position, region, c, channels, min(L, channels - c));
  });
}

template <class T>
void maximum(T* result, T* indices, const T* input, int64_t offset, const PoolShape& shape) {
  using Index = Lane<Bits<Vec<T>>>;
  constexpr int64_t L = kLanes<T>;
  Vec<T> lowest;
  if constexpr (std::is_integral_v<T>) {
    lowest = splat<T>(INT64_MIN);
  } else {
    lowest = splat(-kInfinity<T>);
  }
  for_each_stack<T>(
      shape, [=]<int Vectors>(int64_t position, const Region& region, int64_t c, int64_t channels, int64_t count) {
        Vec<T> best[Vectors];
        Bits<Vec<T>> where[Vectors];
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) best[v] = lowest,
                                                      where[v] = Bits<Vec<T>>{} + static_cast<Index>(region.first());
        region.for_each([&](int64_t at) {
          TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
            const Vec<T> x = load_lanes(input + (at - offset) * channels + c + v * L, count);
            auto wins = x > best[v];
            if constexpr (std::is_floating_point_v<T>) wins |= x != x;
            best[v] = wins ? x : best[v];
            where[v] = wins ? Bits<Vec<T>>{} + static_cast<Index>(at) : where[v];
          }
        });
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
          store_lanes(result + position * channels + c + v * L, best[v], count);
          if (indices) store_lanes(indices + position * channels + c + v * L, bit_cast<Vec<T>>(where[v]), count);
        }
      });
}

template <class T>
void average(T* result, const T* input, int64_t offset, const PoolShape& shape) {
  constexpr int64_t L = kLanes<T>;
  for_each_stack<T>(
      shape, [=]<int Vectors>(int64_t position, const Region& region, int64_t c, int64_t channels, int64_t count) {
        Vec<T> sums[Vectors] = {};
        region.for_each([&](int64_t at) {
          TT_UNROLLED for (int v = 0; v < Vectors; ++v) sums[v] +=
              load_lanes(input + (at - offset) * channels + c + v * L, count);
        });
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
          // Division by −1 is the one that can trap.
          const Vec<T> mean = region.size() == -1 ? -sums[v] : sums[v] / static_cast<T>(region.size());
          store_lanes(result + position * channels + c + v * L, mean, count);
        }
      });
}

template <class T>
void add_shares(T* grad_input, int64_t offset, const T* grad, const PoolShape& shape) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int64_t L = kLanes<T>;
    for_each_stack<T>(
        shape, [=]<int Vectors>(int64_t position, const Region& region, int64_t c, int64_t channels, int64_t count) {
          Vec<T> shares[Vectors];
          TT_UNROLLED for (int v = 0; v < Vectors; ++v) shares[v] =
              load(grad + position * channels + c + v * L, count) / static_cast<T>(region.size());
          region.for_each([&](int64_t at) {
            T* const target = grad_input + (at - offset) * channels + c;
            TT_UNROLLED for (int v = 0; v < Vectors; ++v)
                store(target + v * L, load(target + v * L, count) + shares[v], count);
          });
        });
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
PoolingKernels<T> PoolingKernels<T>::build() {
  return {.lanes = TT_ISA::kLanes<T>,
          .maximum = TT_ISA::maximum<T>,
          .average = TT_ISA::average<T>,
          .add_shares = TT_ISA::add_shares<T>};
}

TT_INSTANTIATE(PoolingKernels);
template PoolingKernels<int64_t> PoolingKernels<int64_t>::build<Isa::TT_ISA>();

}  // namespace tt
