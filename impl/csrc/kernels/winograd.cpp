// 3 × 3 convolution as 16 matrix products, one for each point of the domain that kernels/winograd.h describes.
#include "kernels/winograd.h"

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/convolution_methods.h"
#include "kernels/packed_weight.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

constexpr int64_t kPoints = 16, kTaps = 9;

using Transform = WinogradKernels::Transform;

// A matrix for each point, whose columns are channels.
class Domain {
 public:
  Domain(int64_t rows, int64_t channels)
      : row_stride(pixel_stride<float>(channels)),
        point_stride_((rows | 1) * row_stride),
        memory_(kPoints * point_stride_) {}

  float* point(int64_t number) const { return &memory_[number * point_stride_]; }
  Squares from_row(int64_t row) const {
    return {&memory_[row * row_stride], point_stride_, 4 * point_stride_, row_stride};
  }

  const int64_t row_stride;

 private:
  int64_t point_stride_;
  Scratch<float> memory_;
};

// The pixels of a box of tiles, on their way between images and the domain.
class Pixels {
 public:
  Pixels(const ImageBox& largest, int64_t channels)
      : pixel_(pixel_stride<float>(channels)), memory_(largest.size() * pixel_) {
    // Idle lanes must hold nothing that is slow to compute on.
    if (channels % 16) std::fill_n(memory_.data(), largest.size() * pixel_, 0.0f);
  }

  void read(const Domain& to, Transform transform, const Images<float>& from, const ImageBox& box,
            const ImageBox& tiles, int64_t first, int64_t count) {
    from.read(memory_.data(), GridStrides::of(box, pixel_), box, first, count);
    for_each_row(box, tiles,
                 [&](int64_t tile, const Squares& row) { transform(to.from_row(tile), row, tiles.columns, count); });
  }

  void write(const Images<float>& to, const Domain& from, const ImageBox& box, const ImageBox& tiles, int64_t first,
             int64_t count) {
    for_each_row(box, tiles, [&](int64_t tile, const Squares& row) {
      tuned<WinogradKernels>().to_outputs(row, from.from_row(tile), tiles.columns, count);
    });
    to.write(memory_.data(), GridStrides::of(box, pixel_), box, first, count);
  }

 private:
  template <class F>
  void for_each_row(const ImageBox& box, const ImageBox& tiles, F body) const {
    const GridStrides grid = GridStrides::of(box, pixel_);
    for (int64_t image = 0, tile = 0; image < tiles.images; ++image) {
      for (int64_t row = 0; row < tiles.rows; ++row, tile += tiles.columns)
        body(tile, {&memory_[image * grid.image + 2 * row * grid.row], pixel_, grid.row, 2 * pixel_});
    }
  }

  int64_t pixel_;
  Scratch<float> memory_;
};

ImageBoxes tiles_of(const ImageConvolution<float>& c, int64_t wanted) {
  return {c.batch, divide_up(c.output.height, 2), divide_up(c.output.width, 2), wanted, 32};
}

ImageBox outputs_of(const ImageBox& tiles) {
  return {tiles.image, tiles.images, 2 * tiles.y, 2 * tiles.rows, 2 * tiles.x, 2 * tiles.columns};
}

// The weights in the domain, as (panel, point, input channel, output channel in the panel).
void transform_weights(float* to, const float* weight, int64_t inputs, int64_t outputs, int64_t width) {
  parallel_for(divide_up(outputs, width), grain_for(kPoints * inputs * width), [&](int64_t begin, int64_t end) {
    constexpr int64_t kChunk = 16;
    Scratch<float> taps(kChunk * kTaps * width);
    for (int64_t first = begin * width; first < end * width; first += width) {
      const int64_t count = std::min(width, outputs - first), point = inputs * width;
      for (int64_t channel = 0; channel < inputs; channel += kChunk) {
        const int64_t n = std::min(kChunk, inputs - channel);
        pack_panels(taps.data(), weight + (first * inputs + channel) * kTaps, 1, inputs * kTaps, n * kTaps, count);
        tuned<WinogradKernels>().from_weights(
            {to + first * kPoints * inputs + channel * width, point, 4 * point, width},
            {taps.data(), width, 3 * width, kTaps * width}, n, count);
      }
    }
  });
}

}  // namespace

void convolve_winograd(const ImageConvolution<float>& c, const float* weight, const float* bias) {
  const auto& tiles = tuned<TileKernels<float>>();
  const int64_t inputs = c.input.channels, outputs = c.output.channels, width = tiles.panel_width;
  const Packing<float> weights(c.packed, PackedWeight::Layout::winograd, round_up(outputs, width) * kPoints * inputs,
                               [&](float* to) { transform_weights(to, weight, inputs, outputs, width); });

  const int64_t band = even_block(outputs, 64, width), bands = divide_up(outputs, band);
  // Many tiles share the cost of fetching large weights; few keep small ones in the cache beside them.
  const ImageBoxes boxes = tiles_of(c, inputs * outputs > 64 * 128 ? 100 : 56);
  const ImageBox largest = boxes[0];
  const double work = 1.0 * largest.size() * kPoints * inputs * band;
  parallel_for(boxes.count() * bands, kConvolutionTask / work, [&](int64_t begin, int64_t end) {
    Pixels sources(c.source_of(outputs_of(largest)), inputs), results(outputs_of(largest), band);
    const Domain terms(largest.size(), inputs), sums(largest.size(), band);
    for (int64_t task = begin; task < end; ++task) {
      const ImageBox box = boxes[task / bands];
      const int64_t first = task % bands * band, count = std::min(band, outputs - first);
      if (task == begin || first == 0)
        sources.read(terms, tuned<WinogradKernels>().from_inputs, c.input, c.source_of(outputs_of(box)), box, 0,
                     inputs);
      for (int64_t point = 0; point < kPoints; ++point) {
        // The point (1, 1) goes into each of a tile's outputs once.
        const bool adds_bias = bias && point == 5;
        tiles.multiply({box.size(), count, inputs, terms.point(point), terms.row_stride, 1,
                        &weights[(first * kPoints + point * width) * inputs], kPoints * inputs * width, width,
                        sums.point(point), sums.row_stride, 1, adds_bias ? 1.0f : 0.0f,
                        adds_bias ? bias + first : nullptr});
      }
      results.write(c.output, sums, outputs_of(box), box, first, count);
    }
  });
}

void winograd_weight_gradient(float* weight, const ImageConvolution<float>& c) {
  const auto& tiles = tuned<TileKernels<float>>();
  const auto& kernels = tuned<WinogradKernels>();
  const int64_t inputs = c.input.channels, outputs = c.output.channels, size = outputs * inputs * kTaps;
  const int64_t rows = even_block(inputs, 128, 16), columns = even_block(outputs, 128, tiles.panel_width);
  const int64_t bands = divide_up(outputs, columns), pieces = divide_up(inputs, rows) * bands;
  const ImageBoxes boxes = tiles_of(c, 100);
  const ImageBox largest = boxes[0];
  const double work = 1.0 * boxes.count() * largest.size() * kPoints * rows * columns;
  // Each part pays for a transform of its own.
  const int64_t parts = gradient_parts(pieces, divide_up(boxes.count(), 4), work);
  Scratch<float> partial((parts - 1) * size);
  parallel_for(pieces * parts, kConvolutionTask * parts / work, [&](int64_t begin, int64_t end) {
    Pixels sources(c.source_of(outputs_of(largest)), rows), grads(outputs_of(largest), columns);
    const Domain left(largest.size(), rows), right(largest.size(), columns), sums(rows, columns);
    const int64_t stride = sums.row_stride;
    Scratch<float> taps(rows * kTaps * stride);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task / pieces, row = task % pieces / bands * rows, column = task % bands * columns;
      const int64_t m = std::min(rows, inputs - row), n = std::min(columns, outputs - column);
      const int64_t first = boxes.count() * part / parts;
      for (int64_t number = first; number < boxes.count() * (part + 1) / parts; ++number) {
        const ImageBox box = boxes[number];
        sources.read(left, kernels.from_inputs, c.input, c.source_of(outputs_of(box)), box, row, m);
        grads.read(right, kernels.from_outputs, c.output, outputs_of(box), box, column, n);
        for (int64_t point = 0; point < kPoints; ++point) {
          tiles.multiply({m, n, box.size(), left.point(point), 1, left.row_stride, right.point(point),
                          tiles.panel_width, right.row_stride, sums.point(point), stride, 1,
                          number > first ? 1.0f : 0.0f, sums.point(point), stride});
        }
      }
      kernels.to_weights({taps.data(), stride, 3 * stride, kTaps * stride}, sums.from_row(0), m, n);
      float* const target = (part ? &partial[(part - 1) * size] : weight) + (column * inputs + row) * kTaps;
      tuned<TransposeKernels<float>>().copy(target, inputs * kTaps, taps.data(), stride, m * kTaps, n);
    }
  });
  add_gradient_parts(weight, partial.data(), parts - 1, size);
}

}  // namespace tt
