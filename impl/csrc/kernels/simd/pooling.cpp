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

template <class T>
void maximum(T* result, T* indices, const T* input, int64_t offset, const PoolShape& shape) {
  using Index = Lane<Bits<Vec<T>>>;
  Vec<T> lowest;
  if constexpr (std::is_integral_v<T>) {
    lowest = splat<T>(INT64_MIN);
  } else {
    lowest = splat(-kInfinity<T>);
  }
  for_each_region(shape, [=](int64_t position, const Region& region) {
    Vec<T> best = lowest;
    Bits<Vec<T>> where = Bits<Vec<T>>{} + static_cast<Index>(region.first());
    region.for_each([&](int64_t at) {
      const Vec<T> v = load(input + (at - offset) * kLanes<T>);
      const auto wins = (v > best) | (v != v);
      best = wins ? v : best;
      where = wins ? Bits<Vec<T>>{} + static_cast<Index>(at) : where;
    });
    store(result + position * kLanes<T>, best);
    store(indices + position * kLanes<T>, bit_cast<Vec<T>>(where));
  });
}

template <class T>
void average(T* result, const T* input, int64_t offset, const PoolShape& shape) {
  for_each_region(shape, [=](int64_t position, const Region& region) {
    Vec<T> sum = {};
    region.for_each([&](int64_t at) { sum += load(input + (at - offset) * kLanes<T>); });
    // Division by −1 is the one that can trap.
    store(result + position * kLanes<T>, region.size() == -1 ? -sum : sum / static_cast<T>(region.size()));
  });
}

template <class T>
void add_shares(T* grad_input, int64_t offset, const T* grad, const PoolShape& shape) {
  if constexpr (std::is_floating_point_v<T>) {
    for_each_region(shape, [=](int64_t position, const Region& region) {
      const Vec<T> share = load(grad + position * kLanes<T>) / static_cast<T>(region.size());
      region.for_each([&](int64_t at) {
        T* target = grad_input + (at - offset) * kLanes<T>;
        store(target, load(target) + share);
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
