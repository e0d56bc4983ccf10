// A 3 × 3 layer as 16 products, one for each point of the domain that kernels/winograd.h describes.
#include <optional>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/layer_methods.h"
#include "kernels/winograd.h"

namespace tt {
namespace {

constexpr int64_t kPoints = 16, kTaps = 9;
// Between the points' matrices, which would otherwise share the same few places in the cache.
constexpr int64_t kGap = 16;

// The weight in the domain, as (panel, chunk of input channels, point, channel, output in the panel).
struct Panels {
  Panels(const Layer& layer, int64_t largest_chunk)
      : inputs(layer.inputs),
        outputs(layer.outputs),
        width(panel_width_for(outputs)),
        chunk(even_block(inputs, largest_chunk)),
        chunks(divide_up(inputs, chunk)),
        point(chunk * width + kGap) {}

  int64_t count() const { return divide_up(outputs, width); }
  int64_t start(int64_t panel, int64_t part) const { return (panel * chunks + part) * kPoints * point; }

  void pack(float* to, const LayerWeight& weight, int64_t panel, int64_t part) const {
    constexpr int64_t kChannels = 16;
    const Scratch<float> taps(kChannels * kTaps * width);
    const int64_t count = std::min(width, outputs - panel * width), end = std::min(inputs - part * chunk, chunk);
    const float* const from = weight.data + panel * width * weight.output + part * chunk * kTaps;
    for (int64_t channel = 0; channel < end; channel += kChannels) {
      const int64_t n = std::min(kChannels, end - channel);
      tuned<LayerKernels>().pack_panel(taps.data(), width, from + channel * kTaps, weight.output, count, n * kTaps, 1);
      tuned<WinogradKernels>().from_weights({to + channel * width, point, 4 * point, width},
                                            {taps.data(), width, 3 * width, kTaps * width}, n, count);
    }
  }

  int64_t inputs, outputs, width, chunk, chunks, point;
};

// A chunk that is made just before its use must stay in the cache.
constexpr int64_t kKeptChunk = 256, kFreshChunk = 64;

int64_t size_of(const Layer& layer) {
  const Panels panels(layer, kKeptChunk);
  return panels.start(panels.count(), 0);
}

void pack_all(float* packed, const Layer& layer, const LayerWeight& weight) {
  const Panels panels(layer, kKeptChunk);
  parallel_for(panels.count() * panels.chunks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task)
      panels.pack(packed + panels.start(0, task), weight, task / panels.chunks, task % panels.chunks);
  });
}

// A tile's first output pixel.
struct Corner {
  int64_t image, y, x;

  Corner(const Layer& layer, int64_t tile) {
    const int64_t columns = divide_up(layer.x.output, 2), rows = divide_up(layer.y.output, 2);
    image = tile / (rows * columns), y = tile / columns % rows * 2, x = tile % columns * 2;
  }
  void advance(const Layer& layer) {
    if ((x += 2) < layer.x.output) return;
    if (x = 0; (y += 2) >= layer.y.output) y = 0, ++image;
  }
};

void read_tile(float* terms, int64_t point, const Layer& layer, const LayerInput& input, const Corner& corner,
               const float* zeros) {
  const float* pixels[kPoints];
  for (int64_t i = 0; i < kPoints; ++i) {
    const int64_t y = corner.y + i / 4 - layer.y.padding, x = corner.x + i % 4 - layer.x.padding;
    const bool is_inside = y >= 0 && y < layer.y.input && x >= 0 && x < layer.x.input;
    pixels[i] = is_inside ? input.data + corner.image * input.image + y * input.row + x * input.column : zeros;
  }
  tuned<LayerKernels>().to_points(terms, point, pixels, layer.inputs);
}

void write_tile(float* output, const Layer& layer, const Corner& corner, const float* sums, int64_t point,
                int64_t channels, const Finish& finish) {
  int64_t offsets[4];
  for (int64_t i = 0; i < 4; ++i) {
    const int64_t y = corner.y + i / 2, x = corner.x + i % 2;
    const bool is_inside = y < layer.y.output && x < layer.x.output;
    offsets[i] = is_inside ? ((corner.image * layer.y.output + y) * layer.x.output + x) * layer.outputs : -1;
  }
  tuned<LayerKernels>().from_points(output, offsets, sums, point, channels, finish);
}

void run(float* output, const Layer& layer, const LayerInput& input, const LayerWeight& weight, const Finish& finish) {
  const int64_t tiles = layer.batch * divide_up(layer.y.output, 2) * divide_up(layer.x.output, 2);
  // Few tiles keep a small weight in the cache beside them, and many share the cost of fetching a large one.
  const int64_t most = layer.inputs * layer.outputs <= 64 * 64 ? 30 : 54;
  const int64_t block = tiles <= 64 ? tiles : divide_up(tiles, round_up(divide_up(tiles, most), 2));
  const float* packed = weight.packed;
  std::optional<Scratch<float>> whole;
  if (!packed && block < tiles) pack_all(whole.emplace(size_of(layer)).data(), layer, weight), packed = whole->data();
  const Panels panels(layer, packed ? kKeptChunk : kFreshChunk);
  const int64_t term_row = round_up(layer.inputs, 16) + kGap, term_point = (block * term_row) | kGap;
  const int64_t sum_point = block * panels.width + kGap, no_offset = 0;
  const Scratch<float> zeros(layer.inputs);
  std::fill_n(zeros.data(), layer.inputs, 0.0f);

  const auto multiply_panel = [&](int64_t panel, const float* terms, int64_t count, float* sums, float* fresh) {
    const int64_t first = panel * panels.width, n = std::min(panels.width, layer.outputs - first);
    for (int64_t part = 0; part < panels.chunks; ++part) {
      const int64_t channel = part * panels.chunk, k = std::min(panels.chunk, layer.inputs - channel);
      if (!packed) panels.pack(fresh, weight, panel, part);
      for (int64_t point = 0; point < kPoints; ++point) {
        const float* const b = (packed ? packed + panels.start(panel, part) : fresh) + point * panels.point;
        // The columns are whole vectors, so that the sums' idle lanes hold zeros.
        LayerProduct product{count,
                             round_up(n, tuned<LayerKernels>().lanes),
                             terms + point * term_point + channel,
                             term_row,
                             nullptr,
                             1,
                             k,
                             &no_offset,
                             b,
                             panels.width,
                             sums + point * sum_point,
                             panels.width,
                             part > 0};
        if (packed) {
          product.ahead = b + 2 * panels.point, product.ahead_bytes = panels.point * sizeof(float);
        } else if (first + n < layer.outputs) {
          const int64_t share = panels.width * weight.output / (panels.chunks * kPoints);
          product.ahead = weight.data + (first + n) * weight.output + (part * kPoints + point) * share;
          product.ahead_bytes = share * sizeof(float);
        }
        tuned<LayerKernels>().multiply(product);
      }
    }
  };
  const int64_t grain = kLayerTask / (block * kPoints * layer.inputs * layer.outputs);
  // With several blocks the threads share those, and the loops inside run inline.
  parallel_for(divide_up(tiles, block), std::max<int64_t>(grain, 1), [&](int64_t begin, int64_t end) {
    const Scratch<float> terms(kPoints * term_point);
    for (int64_t tile = begin * block; tile < std::min(end * block, tiles); tile += block) {
      const int64_t count = std::min(block, tiles - tile);
      parallel_for(count, grain_for(8 * layer.inputs), [&](int64_t from, int64_t to) {
        for (Corner corner(layer, tile + from); from < to; ++from, corner.advance(layer))
          read_tile(&terms[from * term_row], term_point, layer, input, corner, zeros.data());
      });
      parallel_for(panels.count(), grain ? panels.count() : 1, [&](int64_t from, int64_t to) {
        const Scratch<float> sums(kPoints * sum_point), fresh(packed ? 0 : kPoints * panels.point);
        for (int64_t panel = from; panel < to; ++panel) {
          multiply_panel(panel, terms.data(), count, sums.data(), fresh.data());
          const int64_t first = panel * panels.width, n = std::min(panels.width, layer.outputs - first);
          const Finish own = finish_from(finish, first, first);
          Corner corner(layer, tile);
          for (int64_t i = 0; i < count; ++i, corner.advance(layer))
            write_tile(output + first, layer, corner, &sums[i * panels.width], sum_point, n, own);
        }
      });
    }
  });
}

}  // namespace

const LayerMethod kWinogradLayer{size_of, pack_all, run};

}  // namespace tt
