#include "kernels/pooling.h"

#include <algorithm>
#include <iterator>
#include <type_traits>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/rounding.h"
#include "kernels/runs.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

int64_t volume(const PoolShape& shape, int64_t PoolAxis::* size) {
  return shape.axes[0].*size * shape.axes[1].*size * shape.axes[2].*size;
}

template <class T>
void transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows, int64_t columns) {
  using Item = std::conditional_t<sizeof(T) == 4, float, double>;
  tuned<TransposeKernels<Item>>().copy(reinterpret_cast<Item*>(to), to_stride, reinterpret_cast<const Item*>(from),
                                       from_stride, rows, columns);
}

// A stretch of the outermost axis that is pooled, with the ranges of a plane that it reads and writes.
struct Band {
  PoolShape shape;
  int64_t input_begin, inputs, output_begin, outputs;
};

// Cuts planes into bands that, interleaved, stay in a core's cache.
class Bands {
 public:
  Bands(const PoolShape& shape, int64_t lanes) : shape_(shape) {
    if (shape.channels == 1) shape_.channels = lanes;
    while (axis_ < 2 && shape.axes[axis_].input == 1 && shape.axes[axis_].output == 1) ++axis_;
    const int64_t positions = std::max(volume(shape, &PoolAxis::input), volume(shape, &PoolAxis::output));
    const int64_t wanted = divide_up(positions * shape_.channels, 1024 * lanes);
    extent_ = divide_up(shape.axes[axis_].output, std::max<int64_t>(wanted, 1));
  }

  int64_t count() const { return divide_up(shape_.axes[axis_].output, extent_); }

  Band operator[](int64_t number) const {
    Band band{shape_, 0, 0, 0, 0};
    PoolAxis& axis = band.shape.axes[axis_];
    const int64_t first = number * extent_;
    const int64_t input_stride = volume(shape_, &PoolAxis::input) / axis.input;
    const int64_t output_stride = volume(shape_, &PoolAxis::output) / axis.output;
    axis.windows += first, axis.output = std::min(extent_, axis.output - first);
    int64_t begin = axis.input, end = 0;
    for (int64_t i = 0; i < axis.output; ++i) {
      begin = std::min(begin, axis.windows[i].begin), end = std::max(end, axis.windows[i].end);
    }
    band.input_begin = begin * input_stride, band.inputs = std::max<int64_t>(end - begin, 0) * input_stride;
    band.output_begin = first * output_stride, band.outputs = axis.output * output_stride;
    return band;
  }

 private:
  PoolShape shape_;
  int axis_ = 0;
  int64_t extent_;
};

// Copies `planes` runs of n into lanes.
template <class T>
void interleave(T* lanes_of, const T* from, int64_t plane_stride, int64_t planes, int64_t n) {
  const int64_t lanes = tuned<PoolingKernels<T>>().lanes;
  if (planes < lanes) std::fill_n(lanes_of, n * lanes, T{0});
  transpose(lanes_of, lanes, from, plane_stride, planes, n);
}

// Calls pool(pooled, interleaved input, band, offset in the result, planes) for each band of each set of planes, and
// moves what it leaves in `pooled` into the result.
template <class T, class F>
void pool_bands(T* result, const T* input, const PoolShape& shape, F pool) {
  const int64_t lanes = tuned<PoolingKernels<T>>().lanes;
  const int64_t input_plane = volume(shape, &PoolAxis::input), output_plane = volume(shape, &PoolAxis::output);
  if (output_plane == 0) return;
  const Bands bands(shape, lanes);
  const int64_t count = bands.count(), cost = (input_plane + output_plane) * lanes / count;
  parallel_for(divide_up(shape.planes, lanes) * count, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Band band = bands[task % count];
      const int64_t first = task / count * lanes, planes = std::min(lanes, shape.planes - first);
      const int64_t at = first * output_plane + band.output_begin;
      Scratch<T> source(band.inputs * lanes), pooled(band.outputs * lanes);
      interleave(source.data(), input + first * input_plane + band.input_begin, input_plane, planes, band.inputs);
      pool(pooled.data(), source.data(), band, at, planes);
      transpose(result + at, output_plane, pooled.data(), lanes, band.outputs, planes);
    }
  });
}

// Calls pool(offset in the result, image, band) for each band of each channels-last image.
template <class T, class F>
void pool_images(const T* input, const PoolShape& shape, F pool) {
  const int64_t inputs = volume(shape, &PoolAxis::input), outputs = volume(shape, &PoolAxis::output);
  if (outputs == 0) return;
  const Bands bands(shape, tuned<PoolingKernels<T>>().lanes);
  const int64_t count = bands.count(), cost = (inputs + outputs) * shape.channels / count;
  parallel_for(shape.planes * count, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Band band = bands[task % count];
      const int64_t image = task / count;
      pool((image * outputs + band.output_begin) * shape.channels, input + image * inputs * shape.channels, band);
    }
  });
}

// The divisor, if the one window is the whole plane, and otherwise zero.
int64_t global_divisor(const PoolShape& shape) {
  int64_t divisor = 1;
  for (const PoolAxis& axis : shape.axes) {
    if (axis.output != 1 || axis.windows->begin != 0 || axis.windows->end != axis.input) return 0;
    divisor *= axis.windows->size;
  }
  return divisor;
}

}  // namespace

template <class T>
void max_pool(T* result, int64_t* indices, const T* input, const PoolShape& shape) {
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const auto& kernels = tuned<PoolingKernels<T>>();
  if (shape.channels > 1) {
    return pool_images(input, shape, [&](int64_t at, const T* image, const Band& band) {
      const int64_t n = indices ? band.outputs * shape.channels : 0;
      Scratch<Index> places(n);
      kernels.maximum(result + at, indices ? reinterpret_cast<T*>(places.data()) : nullptr, image, 0, band.shape);
      if (indices) std::copy_n(places.data(), n, indices + at);
    });
  }
  const int64_t output_plane = volume(shape, &PoolAxis::output);
  pool_bands(result, input, shape, [&](T* pooled, const T* source, const Band& band, int64_t at, int64_t planes) {
    const int64_t n = band.outputs;
    Scratch<Index> in_lanes(n * kernels.lanes), in_rows(indices ? n * planes : 0);
    kernels.maximum(pooled, reinterpret_cast<T*>(in_lanes.data()), source, band.input_begin, band.shape);
    if (!indices) return;
    transpose(in_rows.data(), n, in_lanes.data(), kernels.lanes, n, planes);
    for (int64_t p = 0; p < planes; ++p) std::copy_n(&in_rows[p * n], n, indices + at + p * output_plane);
  });
}

template <class T>
void average_pool(T* result, const T* input, const PoolShape& shape) {
  if constexpr (std::is_floating_point_v<T>) {
    if (const int64_t divisor = global_divisor(shape)) {
      const int64_t n = volume(shape, &PoolAxis::input), channels = shape.channels;
      return parallel_for(shape.planes, grain_for(n * channels + 16), [&](int64_t begin, int64_t end) {
        if (channels > 1) {
          std::fill(result + begin * channels, result + end * channels, T{0});
          for (int64_t p = begin; p < end; ++p)
            tuned<RunKernels<T>>().add_rows(result + p * channels, input + p * n * channels, n, channels, channels);
        } else if (T ones[256]; n <= std::ssize(ones)) {
          // Short planes are summed several at a time, as dot products with ones.
          std::fill_n(ones, n, T{1});
          tuned<TileKernels<T>>().dot_rows(result + begin, ones, 0, 1, input + begin * n, n, end - begin, n, nullptr);
        } else {
          for (int64_t p = begin; p < end; ++p) result[p] = tuned<RunKernels<T>>().sum(input + p * n, n);
        }
        for (int64_t i = begin * channels; i < end * channels; ++i) result[i] /= divisor;
      });
    }
    if (shape.channels > 1) {
      return pool_images(input, shape, [&](int64_t at, const T* image, const Band& band) {
        tuned<PoolingKernels<T>>().average(result + at, image, 0, band.shape);
      });
    }
  }
  pool_bands(result, input, shape, [](T* pooled, const T* source, const Band& band, int64_t, int64_t) {
    tuned<PoolingKernels<T>>().average(pooled, source, band.input_begin, band.shape);
  });
}

template <class T>
void average_pool_backward(T* grad_input, const T* grad, const PoolShape& shape) {
  const int64_t input_plane = volume(shape, &PoolAxis::input), output_plane = volume(shape, &PoolAxis::output);
  const auto& kernels = tuned<PoolingKernels<T>>();
  if (const int64_t image = input_plane * shape.channels; shape.channels > 1) {
    return parallel_for(shape.planes, grain_for(image), [&](int64_t begin, int64_t end) {
      for (int64_t p = begin; p < end; ++p) {
        std::fill_n(grad_input + p * image, image, T{0});
        kernels.add_shares(grad_input + p * image, 0, grad + p * output_plane * shape.channels, shape);
      }
    });
  }
  if (const int64_t divisor = global_divisor(shape); divisor || output_plane == 0) {
    return parallel_for(shape.planes, grain_for(input_plane), [&](int64_t begin, int64_t end) {
      for (int64_t p = begin; p < end; ++p)
        std::fill_n(grad_input + p * input_plane, input_plane, divisor ? grad[p] / divisor : 0);
    });
  }
  const int64_t lanes = kernels.lanes;
  const Bands bands(shape, lanes);
  // Neighbouring bands overlap in the input, so one thread takes them in turn.
  parallel_for(divide_up(shape.planes, lanes), grain_for(input_plane * lanes), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * lanes; first < std::min(end * lanes, shape.planes); first += lanes) {
      const int64_t planes = std::min(lanes, shape.planes - first);
      T* const target = grad_input + first * input_plane;
      std::fill_n(target, planes * input_plane, T{0});
      for (int64_t number = 0; number < bands.count(); ++number) {
        const Band band = bands[number];
        Scratch<T> sums(band.inputs * lanes), grads(band.outputs * lanes);
        interleave(sums.data(), target + band.input_begin, input_plane, planes, band.inputs);
        interleave(grads.data(), grad + first * output_plane + band.output_begin, output_plane, planes, band.outputs);
        kernels.add_shares(sums.data(), band.input_begin, grads.data(), band.shape);
        transpose(target + band.input_begin, input_plane, sums.data(), lanes, band.inputs, planes);
      }
    }
  });
}

#define INSTANTIATE(T)                                              \
  template void max_pool(T*, int64_t*, const T*, const PoolShape&); \
  template void average_pool(T*, const T*, const PoolShape&)
INSTANTIATE(float);
INSTANTIATE(double);
INSTANTIATE(int64_t);
template void average_pool_backward(float*, const float*, const PoolShape&);
template void average_pool_backward(double*, const double*, const PoolShape&);

}  // namespace tt
