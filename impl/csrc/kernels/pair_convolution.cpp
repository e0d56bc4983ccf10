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

// The weights as (panel, tap, pair of input channels, output channel in the panel).
void pack_weights(float* to, const BFloat16* weight, int64_t inputs, int64_t outputs, int64_t taps) {
  const int64_t width = tuned<WordKernels>().panel_width, words = divide_up(inputs, 2);
  parallel_for(divide_up(outputs, width), grain_for(width * words * taps), [&](int64_t begin, int64_t end) {
    constexpr int64_t kChunk = 32;
    Scratch<float> turned(kChunk / 2 * taps * width);
    for (int64_t first = begin * width; first < end * width; first += width) {
      const int64_t count = std::min(width, outputs - first);
      for (int64_t channel = 0; channel < inputs; channel += kChunk) {
        const int64_t n = std::min(kChunk, inputs - channel), pairs = divide_up(n, 2);
        if (count < width || n % 2) std::fill_n(turned.data(), pairs * taps * width, 0.0f);
        const Lines lines{weight + (first * inputs + channel) * taps, DType::BFloat16, inputs * taps, count, n * taps};
        tuned<PackingKernels>().columns(turned.data(), width, lines, Word::pair_along);
        tuned<WordKernels>().pair_channels(to + first * taps * words + channel / 2 * width, words * width,
                                           turned.data(), pairs, taps);
      }
    }
  });
}

}  // namespace

void convolve_pairs(const ImageConvolution<float>& c, const BFloat16* weight, const float* bias) {
  const auto& tiles = tuned<WordKernels>();
  const int64_t taps = c.taps(), inputs = c.input.channels, outputs = c.output.channels, words = divide_up(inputs, 2);
  const int64_t width = tiles.panel_width, panels = divide_up(outputs, width), panel = taps * words * width;
  const Packing<float> packed(c.packed, PackedWeight::Layout::pairs, panels * panel,
                              [&](float* to) { pack_weights(to, weight, inputs, outputs, taps); });
  Scratch<float> biases(panels * width);
  std::fill_n(biases.data(), panels * width, 0.0f);
  if (bias) std::copy_n(bias, outputs, biases.data());

  const ImageBoxes boxes(c.batch, c.output.height, c.output.width, inputs < 16 ? 512 : 256, 128);
  const ImageBox largest = boxes[0];
  const GridStrides strides = GridStrides::of(c.source_of(largest), words % 64 ? words : pixel_stride<float>(words));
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
  parallel_for(boxes.count() * bands, kConvolutionTask / work, [&](int64_t begin, int64_t end) {
    Scratch<float> grid(largest.images * strides.image), sums(largest.size() * sums_stride);
    Scratch<int64_t> starts(largest.size());
    for (int64_t task = begin; task < end; ++task) {
      const ImageBox box = boxes[task / bands];
      const int64_t first = task % bands * band, count = std::min(band, outputs - first);
      if (task == begin || first == 0) {
        c.input.read(grid.data(), strides, c.source_of(box), 0, inputs, true);
        c.list_starts(starts.data(), box, strides);
      }
      // Whole rows of channels-last pixels follow each other in the output, so the tiles can write them there.
      const bool is_run = c.output.channels_last && box.columns == c.output.width;
      void* const place =
          is_run ? c.output.at((box.image * c.output.height + box.y) * box.columns * outputs + first) : nullptr;
      for (int64_t i = 0; i < runs; i += block) {
        tiles.multiply_pairs({.m = box.size(),
                              .n = count,
                              .run = run,
                              .a = grid.data(),
                              .a_row = 0,
                              .b = &packed[first / width * panel + i * run * width],
                              .b_panel = panel,
                              .c = sums.data(),
                              .c_row = sums_stride,
                              .addend = i ? sums.data() : &biases[first],
                              .addend_row = i ? sums_stride : 0,
                              .a_rows = starts.data(),
                              .a_runs = &offsets[i],
                              .runs = std::min(block, runs - i),
                              .rounded = i + block >= runs ? place : nullptr,
                              .rounded_row = outputs});
      }
      is_run ? c.output.epilogue({place, box.size(), outputs, count})
             : c.output.write(sums.data(), GridStrides::of(box, sums_stride), box, first, count);
    }
  });
}

}  // namespace tt
