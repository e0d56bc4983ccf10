// Convolution as a product with a row for each pixel and the output channels across the lanes. No lane is idle at the
// margins and a stride costs nothing, but the weight must be packed and the images turned channels-last.
#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/convolution_methods.h"
#include "kernels/packed_weight.h"
#include "kernels/tiles.h"

namespace tt {

template <class T>
void convolve_pixels(const ImageConvolution<T>& c, const T* weight, const T* bias) {
  const auto& tiles = tuned<TileKernels<T>>();
  const int64_t taps = c.taps(), inputs = c.input.channels, outputs = c.output.channels, depth = inputs * taps;
  const int64_t width = tiles.panel_width, panels = divide_up(outputs, width);
  const Packing<T> packed(c.packed, PackedWeight::Layout::pixels, panels * width * depth, [&](T* to) {
    parallel_for(panels, grain_for(width * depth), [&](int64_t begin, int64_t end) {
      pack_panels(to + begin * width * depth, weight + begin * width * depth, 1, depth, depth,
                  std::min(end * width, outputs) - begin * width);
    });
  });

  const int64_t block = channels_at_a_time(inputs, taps);
  const int64_t cached = std::max<int64_t>(panel_cache_bytes() / 2 / (block * taps * width * sizeof(T)), 1);
  const int64_t band = even_block(panels, cached) * width, bands = divide_up(outputs, band);
  // With few channels a box is small, and a taller one turns fewer rows twice.
  const ImageBoxes boxes(c.batch, c.output.height, c.output.width, inputs < 16 ? 512 : 192, 128);
  const ImageBox largest = boxes[0];
  const GridStrides strides = GridStrides::of(c.source_of(largest), inputs < 16 ? inputs : pixel_stride<T>(inputs));

  Scratch<int64_t> tap_offsets(taps), grid_steps(block * taps), panel_steps(block * taps);
  c.list_taps(tap_offsets.data(), strides);
  for (int64_t p = 0; p < block * taps; ++p)
    grid_steps[p] = p / taps + tap_offsets[p % taps], panel_steps[p] = p * width;

  const int64_t sums_stride = pixel_stride<T>(band);
  const double work = 1.0 * largest.size() * band * depth;
  parallel_for(boxes.count() * bands, kConvolutionTask / work, [&](int64_t begin, int64_t end) {
    Scratch<T> grid(largest.images * strides.image), sums(largest.size() * sums_stride);
    Scratch<int64_t> starts(largest.size());
    for (int64_t task = begin; task < end; ++task) {
      const ImageBox box = boxes[task / bands];
      const int64_t first = task % bands * band, count = std::min(band, outputs - first);
      if (task == begin || first == 0) {
        c.input.read(grid.data(), strides, c.source_of(box), 0, inputs);
        c.list_starts(starts.data(), box, strides);
      }
      for (int64_t channel = 0; channel < inputs; channel += block) {
        const bool adds_bias = bias && channel == 0;
        tiles.multiply({.m = box.size(),
                        .n = count,
                        .k = std::min(block, inputs - channel) * taps,
                        .a = &grid[channel],
                        .a_row = 0,
                        .a_step = 0,
                        .b = &packed[first * depth + channel * taps * width],
                        .b_panel = width * depth,
                        .b_step = 0,
                        .c = sums.data(),
                        .c_row = sums_stride,
                        .beta = adds_bias || channel ? T{1} : T{0},
                        .addend = adds_bias ? bias + first : sums.data(),
                        .addend_row = adds_bias ? 0 : sums_stride,
                        .a_rows = starts.data(),
                        .a_steps = grid_steps.data(),
                        .b_steps = panel_steps.data()});
      }
      c.output.write(sums.data(), GridStrides::of(box, sums_stride), box, first, count);
    }
  });
}

template void convolve_pixels(const ImageConvolution<float>&, const float*, const float*);
template void convolve_pixels(const ImageConvolution<double>&, const double*, const double*);

}  // namespace tt
