// Convolution as products of the weight with patches of the source; see kernels/patches.h for their layout.
#include <algorithm>
#include <utility>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/convolution_methods.h"
#include "kernels/pair_tiles.h"
#include "kernels/patches.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

using Axis = ConvolutionShape::Axis;

template <class T>
auto tile_product(bool pairs) {
  if constexpr (std::is_same_v<T, float>) {
    if (pairs) return tuned<PairTileKernels>().multiply;
  }
  return tuned<TileKernels<T>>().multiply;
}

PatchAxis batch_axis(int64_t batch) { return {batch, batch, batch, 1, 0, 1, {{0, 0}}}; }

PatchAxes forward_axes(const ConvolutionShape& shape) {
  PatchAxes axes{batch_axis(shape.batch)};
  int64_t tap_stride = volume(shape, &Axis::kernel);
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = shape.axes[a];
    tap_stride /= axis.kernel;
    axes[a + 1] = {axis.input, axis.output, axis.output, axis.stride, 0, 1, {}};
    for (int64_t t = 0; t < axis.kernel; ++t)
      axes[a + 1].taps.push_back({t * tap_stride, t * axis.dilation - axis.padding});
  }
  return axes;
}

// In the transpose, the positions that share a remainder modulo the stride share their taps, and form a convolution of
// stride 1. Remainders that no tap reaches are left out.
std::vector<PatchAxis> transposed_phases(const Axis& axis, int64_t tap_stride) {
  std::vector<PatchAxis> phases;
  for (int64_t start = 0; start < std::min(axis.stride, axis.input); ++start) {
    PatchAxis phase{axis.output, axis.input, divide_up(axis.input - start, axis.stride), 1, start, axis.stride, {}};
    for (int64_t t = axis.kernel - 1; t >= 0; --t) {
      const int64_t distance = start + axis.padding - t * axis.dilation;
      if (distance % axis.stride == 0) phase.taps.push_back({t * tap_stride, distance / axis.stride});
    }
    if (!phase.taps.empty()) phases.push_back(std::move(phase));
  }
  return phases;
}

// In each group, result[row] = bias[row] + Σ weight[row, channel, tap] × source[channel, shifted by the tap].
template <class T>
struct Correlation {
  T* result;
  const T *source, *weight, *bias;
  int64_t groups, rows, channels;
  int64_t weight_group, weight_row, weight_channel;
  bool pairs;
};

template <class T>
void correlate(const Correlation<T>& c, const PatchAxes& axes) {
  const int64_t source_plane = axes[1].source_size * axes[2].source_size * axes[3].source_size;
  const int64_t taps = axes[1].taps.size() * axes[2].taps.size() * axes[3].taps.size();
  const int64_t block = channels_at_a_time(c.channels, taps);
  // Every few rows pass over the whole grid, so it should stay in the core's cache.
  const int64_t staged_per_column = block * std::min<int64_t>(taps, 3) * axes[2].stride * sizeof(T);
  const int64_t columns = std::clamp<int64_t>(panel_cache_bytes() / 2 / staged_per_column, 256, 1024);
  const Patches patches(axes, c.groups * c.channels, c.groups * c.rows, columns, Patches::Lanes::result_positions,
                        c.rows);

  Scratch<int64_t> weight_steps(block * taps), grid_steps(block * taps);
  for (int64_t channel = 0, p = 0; channel < block; ++channel) {
    for (int64_t t = 0; t < taps; ++t, ++p) {
      weight_steps[p] = channel * c.weight_channel + patches.tap_indices()[t];
      grid_steps[p] = channel * patches.channel_stride() + patches.tap_offsets()[t];
    }
  }

  // Rows are cut only when there are too few boxes to share evenly, since each cut stages the source again.
  const int64_t pieces = patches.boxes() * c.groups, threads = in_parallel_region() ? 1 : num_threads();
  const int64_t widest = patches.columns(patches.box(0));
  const double piece_work = 1.0 * (c.rows + 8) * (widest + 16) * c.channels * taps;
  const bool uneven = pieces < 4 * threads && pieces % threads && piece_work > 2 * kConvolutionTask;
  const int64_t rows =
      even_block(c.rows, uneven ? std::max<int64_t>(divide_up(c.rows, threads), 2 * kTileRows) : c.rows);
  const int64_t cuts = divide_up(c.rows, rows);

  const auto& tiles = tuned<TileKernels<T>>();
  const auto multiply = tile_product<T>(c.pairs);
  const int64_t grid_size = block * patches.channel_stride() + tiles.lanes, sums_stride = round_up(widest, 16) | 16;
  parallel_for(pieces * cuts, kConvolutionTask * cuts / piece_work, [&](int64_t begin, int64_t end) {
    Scratch<T> grid(grid_size), sums(rows * sums_stride);
    Patches::Box box{};
    for (int64_t task = begin; task < end; ++task) {
      const int64_t within = task % (c.groups * cuts), group = within / cuts, row = within % cuts * rows;
      if (task == begin || within == 0) {
        const Patches::Box previous = std::exchange(box, patches.box(task / (c.groups * cuts)));
        if (patches.needs_zeroing(box, previous)) std::fill_n(grid.data(), grid_size, T{0});
      }
      const int64_t m = std::min(rows, c.rows - row), first_row = group * c.rows + row;
      T* const result = c.result + first_row * patches.result_channel_stride();
      const bool direct = patches.is_run_of_result(box);
      T* const target = direct ? result + patches.result_offset(box) : sums.data();
      const int64_t target_stride = direct ? patches.result_channel_stride() : sums_stride;
      for (int64_t channel = 0; channel < c.channels; channel += block) {
        const int64_t count = std::min(block, c.channels - channel);
        patches.stage(grid.data(), c.source + (group * c.channels + channel) * source_plane, count, box);
        multiply({.m = m,
                  .n = patches.columns(box),
                  .k = count * taps,
                  .a = c.weight + group * c.weight_group + row * c.weight_row + channel * c.weight_channel,
                  .a_row = c.weight_row,
                  .a_step = 0,
                  .b = grid.data(),
                  .b_panel = tiles.panel_width,
                  .b_step = 0,
                  .c = target,
                  .c_row = target_stride,
                  .beta = channel ? T{1} : T{0},
                  .addend = target,
                  .addend_row = target_stride,
                  .a_steps = weight_steps.data(),
                  .b_steps = grid_steps.data(),
                  .row_bias = c.bias && channel == 0 ? c.bias + first_row : nullptr});
      }
      if (!direct) patches.scatter(result, sums.data(), sums_stride, m, box);
    }
  });
}

// Integers have no tiles, and take the definition as it stands.
template <>
void correlate(const Correlation<int64_t>& c, const PatchAxes& axes) {
  const auto& [batch, depth, height, width] = axes;
  const int64_t source_plane = depth.source_size * height.source_size * width.source_size;
  const int64_t result_plane = depth.result_size * height.result_size * width.result_size;
  const auto for_taps = [](const PatchAxis& axis, int64_t o, auto body) {
    for (const auto& tap : axis.taps) {
      const int64_t at = o * axis.stride + tap.shift;
      if (at >= 0 && at < axis.source_size) body(tap.index, at);
    }
  };
  const int64_t positions = depth.count * height.count * width.count;
  parallel_for(batch.count * c.groups * c.rows, grain_for(positions * c.channels), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin * positions; i < end * positions; ++i) {
      const int64_t plane = i / positions, row = plane % c.rows, group = plane / c.rows % c.groups;
      const int64_t x = i % axes[3].count, y = i / axes[3].count % axes[2].count,
                    z = i % positions / (axes[2].count * axes[3].count);
      const int64_t* source = c.source + plane / c.rows * c.channels * source_plane;
      const int64_t* weight = c.weight + group * c.weight_group + row * c.weight_row;
      int64_t sum = c.bias ? c.bias[group * c.rows + row] : 0;
      for_taps(axes[1], z, [&](int64_t tz, int64_t sz) {
        for_taps(axes[2], y, [&](int64_t ty, int64_t sy) {
          for_taps(axes[3], x, [&](int64_t tx, int64_t sx) {
            const int64_t at = (sz * axes[2].source_size + sy) * axes[3].source_size + sx;
            for (int64_t k = 0; k < c.channels; ++k)
              sum += weight[k * c.weight_channel + tz + ty + tx] * source[k * source_plane + at];
          });
        });
      });
      const auto place = [&](int a, int64_t o) { return axes[a].start + o * axes[a].step; };
      c.result[plane * result_plane + (place(1, z) * axes[2].result_size + place(2, y)) * axes[3].result_size +
               place(3, x)] = sum;
    }
  });
}

}  // namespace

template <class T>
void convolve_patches(T* output, const T* input, const T* weight, const T* bias, const ConvolutionShape& shape,
                      bool pairs) {
  const int64_t taps = volume(shape, &Axis::kernel), row = shape.inputs * taps;
  correlate<T>(
      {output, input, weight, bias, shape.groups, shape.outputs, shape.inputs, shape.outputs * row, row, taps, pairs},
      forward_axes(shape));
}

template <class T>
void convolve_patches_transposed(T* input, const T* output, const T* weight, const T* bias,
                                 const ConvolutionShape& shape, bool pairs) {
  const int64_t taps = volume(shape, &Axis::kernel), row = shape.inputs * taps;
  std::vector<PatchAxis> phases[3];
  bool covered = true;
  for (int64_t a = 2, tap_stride = 1; a >= 0; tap_stride *= shape.axes[a--].kernel) {
    phases[a] = transposed_phases(shape.axes[a], tap_stride);
    covered &= std::ssize(phases[a]) == std::min(shape.axes[a].stride, shape.axes[a].input);
  }
  const int64_t plane = volume(shape, &Axis::input), channels = shape.groups * shape.inputs;
  parallel_for(covered ? 0 : shape.batch * channels, grain_for(plane), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) std::fill_n(input + i * plane, plane, bias ? bias[i % channels] : T{0});
  });
  for (const PatchAxis& depth : phases[0]) {
    for (const PatchAxis& height : phases[1]) {
      for (const PatchAxis& width : phases[2]) {
        correlate<T>({input, output, weight, bias, shape.groups, shape.inputs, shape.outputs, shape.outputs * row, taps,
                      row, pairs},
                     {batch_axis(shape.batch), depth, height, width});
      }
    }
  }
}

// Sums over the positions, with a row for each pair of input channel and tap, and the output channels across the
// lanes. Where those are too few to fill them, as in a depthwise layer, the positions go across the lanes instead.
template <class T>
void patch_weight_gradient(T* weight, const T* input, const T* output, const ConvolutionShape& shape, bool pairs) {
  const auto& tiles = tuned<TileKernels<T>>();
  const int64_t taps = volume(shape, &Axis::kernel), outputs = shape.outputs, row_size = shape.inputs * taps;
  const int64_t block = channels_at_a_time(shape.inputs, taps), blocks = divide_up(shape.inputs, block);
  const bool by_dots = !pairs && 2 * outputs < tiles.lanes;
  const PatchAxes axes = forward_axes(shape);
  const Patches patches(axes, shape.groups * shape.inputs, shape.groups * outputs,
                        by_dots         ? std::max<int64_t>(4096 / block, 512)
                        : outputs > 128 ? 256
                                        : 512,
                        by_dots ? Patches::Lanes::summed_positions : Patches::Lanes::channels, outputs);
  const int64_t boxes = patches.boxes(), width = tiles.panel_width;
  const int64_t largest = by_dots ? patches.columns(patches.box(0)) : patches.box(0).size();

  Scratch<int64_t> rows(block * taps), panel_steps(largest);
  for (int64_t i = 0; i < block * taps; ++i)
    rows[i] = i / taps * patches.channel_stride() + patches.tap_offsets()[i % taps];
  for (int64_t p = 0; p < largest; ++p) panel_steps[p] = p * width;

  // The boxes are summed in parts whose number depends on the shape alone.
  const int64_t pieces = shape.groups * blocks, size = shape.groups * outputs * row_size;
  const double piece_work = 1.0 * (outputs + 8) * block * taps * largest * boxes;
  const int64_t parts = gradient_parts(pieces, boxes, piece_work);
  Scratch<T> partial((parts - 1) * size);

  const int64_t grid_size = block * patches.channel_stride(), sums_size = block * taps * outputs;
  const int64_t input_plane = volume(shape, &Axis::input);
  parallel_for(pieces * parts, kConvolutionTask * parts / piece_work, [&](int64_t begin, int64_t end) {
    Scratch<T> grid(grid_size), gathered(outputs * largest), sums(sums_size);
    Scratch<T> work(by_dots ? sums_size : round_up(outputs, width) * largest);
    Scratch<int64_t> columns(largest);
    if (by_dots) std::fill_n(gathered.data(), outputs * largest, T{0});
    Patches::Box box{};
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task / pieces, group = task % pieces / blocks, channel = task % blocks * block;
      const int64_t count = std::min(block, shape.inputs - channel), m = count * taps;
      std::fill_n(sums.data(), sums_size, T{0});
      for (int64_t number = boxes * part / parts; number < boxes * (part + 1) / parts; ++number) {
        const Patches::Box previous = std::exchange(box, patches.box(number));
        if (patches.needs_zeroing(box, previous)) std::fill_n(grid.data(), grid_size, T{0});
        patches.stage(grid.data(), input + (group * shape.inputs + channel) * input_plane, count, box);
        const int64_t k = by_dots ? patches.columns(box) : box.size();
        const T* grads = output + group * outputs * patches.result_channel_stride();
        int64_t grads_stride = largest;
        if (box.extent[0] == 1 && k == box.size()) {
          grads += patches.result_offset(box), grads_stride = patches.result_channel_stride();
        } else {
          patches.gather(gathered.data(), largest, grads, outputs, box, !by_dots);
          grads = gathered.data();
        }
        if (by_dots) {
          tiles.dot_rows(work.data(), grads, grads_stride, outputs, grid.data(), 0, m, k, rows.data());
          for (int64_t i = 0; i < outputs * m; ++i) sums[i] += work[i];
          continue;
        }
        pack_panels(work.data(), grads, 1, grads_stride, k, outputs);
        patches.list_columns(columns.data(), box);
        tile_product<T>(pairs)({m, outputs, k, grid.data(), 0, 0, work.data(), k * width, 0, sums.data(), outputs, 1, 1,
                                sums.data(), outputs, rows.data(), columns.data(), panel_steps.data()});
      }
      T* const target = (part ? &partial[(part - 1) * size] : weight) + group * outputs * row_size + channel * taps;
      if (by_dots) {
        for (int64_t i = 0; i < outputs; ++i) std::copy_n(&sums[i * m], m, target + i * row_size);
      } else {
        tuned<TransposeKernels<T>>().copy(target, row_size, sums.data(), outputs, m, outputs);
      }
    }
  });
  add_gradient_parts(weight, partial.data(), parts - 1, size);
}

#define INSTANTIATE(T)                                                                             \
  template void convolve_patches(T*, const T*, const T*, const T*, const ConvolutionShape&, bool); \
  template void convolve_patches_transposed(T*, const T*, const T*, const T*, const ConvolutionShape&, bool)
INSTANTIATE(float);
INSTANTIATE(double);
INSTANTIATE(int64_t);
template void patch_weight_gradient(float*, const float*, const float*, const ConvolutionShape&, bool);
template void patch_weight_gradient(double*, const double*, const double*, const ConvolutionShape&, bool);

}  // namespace tt
