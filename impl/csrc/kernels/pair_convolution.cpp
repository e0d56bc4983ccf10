// Convolution of bfloat16 as in pixel_convolution.cpp, with two channels in each word.
#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/convolution_methods.h"
#include "kernels/packed_weight.h"
#include "kernels/packing.h"
#include "kernels/tiles.h"
#include "kernels/words.h"

namespace tt {
namespace {

// Up to a panel of filters, as (tap, pair of input channels, filter).
void pack_panel(float* to, const BFloat16* filters, int64_t count, int64_t inputs, int64_t taps, bool channels_last) {
  const auto columns = tuned<PackingKernels>().columns;
  const int64_t width = tuned<WordKernels>().panel_width, words = divide_up(inputs, 2);
  if (channels_last) {
    if (count < width) std::fill_n(to, taps * words * width, 0.0f);
    // An odd channel out must not be paired with the next tap's first.
    const int64_t joined = inputs % 2 ? 1 : taps;
    for (int64_t tap = 0; tap < taps; tap += joined) {
      const Lines lines{filters + tap * inputs, DType::BFloat16, inputs * taps, count, inputs * joined};
      columns(to + tap * words * width, width, lines, Word::pair_along);
    }
    return;
  }
  constexpr int64_t kChunk = 32;
  Scratch<float> turned(std::min(kChunk / 2, words) * taps * width);
  for (int64_t channel = 0; channel < inputs; channel += kChunk) {
    const int64_t n = std::min(kChunk, inputs - channel), pairs = divide_up(n, 2);
    if (count < width || n % 2) std::fill_n(turned.data(), pairs * taps * width, 0.0f);
    columns(turned.data(), width, {filters + channel * taps, DType::BFloat16, inputs * taps, count, n * taps},
            Word::pair_along);
    tuned<WordKernels>().pair_channels(to + channel / 2 * width, words * width, turned.data(), pairs, taps);
  }
}

}  // namespace

void convolve_pairs(const ImageConvolution<float>& c, const BFloat16* weight, const float* bias) {
  const auto& tiles = tuned<WordKernels>();
  // These count within one group.
  const int64_t inputs = c.input.channels / c.groups, outputs = c.output.channels / c.groups;
  const int64_t taps = c.taps(), words = divide_up(inputs, 2);
  const int64_t width = tiles.panel_width, panels = divide_up(outputs, width), panel = taps * words * width;
  const Packing<float> packed(c.packed, PackedWeight::Layout::pairs, c.groups * panels * panel, [&](float* to) {
    parallel_for(c.groups * panels, grain_for(panel), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % panels * width;
        pack_panel(to + i * panel, weight + (i / panels * outputs + first) * inputs * taps,
                   std::min(width, outputs - first), inputs, taps, c.weight_channels_last);
      }
    });
  });
  Scratch<float> biases(c.output.channels + width);
  std::fill_n(biases.data(), c.output.channels + width, 0.0f);
  if (bias) std::copy_n(bias, c.output.channels, biases.data());

  const ImageBoxes boxes(c.batch, c.output.height, c.output.width, c.input.channels < 16 ? 512 : 256, 128);
  const ImageBox largest = boxes[0];
  const int64_t pixel = c.groups * words;
  const GridStrides strides = GridStrides::of(c.source_of(largest), pixel % 64 ? pixel : pixel_stride<float>(pixel));
  // Where pixels touch, a row of taps is one run.
  const int64_t joined = strides.pixel == words && c.x.dilation == 1 ? c.x.kernel : 1;
  const int64_t runs = taps / joined, run = joined * words;
  Scratch<int64_t> offsets(taps);
  c.list_taps(offsets.data(), strides);
  for (int64_t i = 0; i < runs; ++i) offsets[i] = offsets[i * joined];

  const int64_t cached_words = panel_cache_bytes() * 3 / 16;
  const int64_t block = even_block(runs, std::max<int64_t>(cached_words / (run * width), 1));
  const int64_t widest = std::clamp<int64_t>(cached_words / (block * run * width), 1, 2);
  const int64_t band = even_block(panels, widest) * width, bands = divide_up(outputs, band);
  const int64_t sums_stride = pixel_stride<float>(band);
  const double work = 1.0 * largest.size() * band * taps * words;
  const int64_t pieces = c.groups * bands;
  parallel_for(boxes.count() * pieces, kConvolutionTask / work, [&](int64_t begin, int64_t end) {
    Scratch<float> grid(largest.images * strides.image), sums(largest.size() * sums_stride);
    Scratch<int64_t> starts(largest.size());
    for (int64_t task = begin; task < end; ++task) {
      const ImageBox box = boxes[task / pieces];
      const int64_t group = task % pieces / bands, within = task % bands * band;
      const int64_t first = group * outputs + within, count = std::min(band, outputs - within);
      if (task == begin || first == 0) {
        c.input.read(grid.data(), strides, c.source_of(box), 0, c.input.channels, true);
        c.list_starts(starts.data(), box, strides);
      }
      // Whole rows of channels-last pixels follow each other in the output, so the tiles can write them there.
      const bool is_run = c.output.channels_last && box.columns == c.output.width;
      void* const place =
          is_run ? c.output.at((box.image * c.output.height + box.y) * box.columns * c.output.channels + first)
                 : nullptr;
      for (int64_t i = 0; i < runs; i += block) {
        tiles.multiply_pairs({.m = box.size(),
                              .n = count,
                              .run = run,
                              .a = &grid[group * words],
                              .a_row = 0,
                              .b = &packed[(group * panels + within / width) * panel + i * run * width],
                              .b_panel = panel,
                              .c = sums.data(),
                              .c_row = sums_stride,
                              .addend = i ? sums.data() : &biases[first],
                              .addend_row = i ? sums_stride : 0,
                              .a_rows = starts.data(),
                              .a_runs = &offsets[i],
                              .runs = std::min(block, runs - i),
                              .rounded = i + block >= runs ? place : nullptr,
                              .rounded_row = c.output.channels});
      }
      is_run ? c.output.epilogue({place, box.size(), c.output.channels, count})
             : c.output.write(sums.data(), GridStrides::of(box, sums_stride), box, first, count);
    }
  });
}

}  // namespace tt
