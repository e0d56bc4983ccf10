// A layer as one matrix product, whose rows are the output's pixels and read the input where it lies.
#include <cstring>
#include <optional>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/layer_methods.h"

namespace tt {
namespace {

// The weight is cut into groups of output channels, and those into chunks of input channels. Packed, they follow each
// other in the order of their use, each as whole panels.
struct Blocks {
  static constexpr int64_t kBlockElements = 40 << 10;

  explicit Blocks(const Layer& layer)
      : inputs(layer.inputs),
        outputs(layer.outputs),
        taps(layer.taps()),
        width(panel_width_for(outputs)),
        chunk(even_block(inputs, std::max<int64_t>(kDeepestChunk / taps, 1),
                         inputs * taps > kDeepestChunk && taps < 36 ? 16 : 1)) {
    const int64_t panels = divide_up(outputs, width);
    int64_t count = divide_up(panels, std::max<int64_t>(kBlockElements / (chunk * taps * width), 1));
    if (count > 1) count = round_up(count, 2);
    group = divide_up(panels, count) * width, groups = divide_up(outputs, group);
  }

  int64_t columns(int64_t first) const { return std::min(group, outputs - first); }
  int64_t size() const { return round_up(outputs, width) * inputs * taps; }
  int64_t start(int64_t first, int64_t channel) const {
    return (first * inputs + round_up(columns(first), width) * channel) * taps;
  }

  void pack(float* to, const LayerWeight& weight, int64_t first, int64_t channel) const {
    const int64_t channels = std::min(chunk, inputs - channel);
    for (int64_t j = first; j < first + columns(first); j += width, to += channels * taps * width) {
      const int64_t count = std::min(width, outputs - j);
      const float* const from = weight.data + j * weight.output + channel * taps * weight.step;
      if (weight.step == 1) {
        tuned<LayerKernels>().pack_panel(to, width, from, weight.output, count, channels, taps);
        continue;
      }
      for (int64_t p = 0; p < channels; ++p)
        std::fill(std::copy_n(from + p * weight.step, count, to + p * width), to + (p + 1) * width, 0.0f);
    }
  }

  int64_t inputs, outputs, taps, width, chunk, group, groups;
};

void pack_all(float* packed, const Layer& layer, const LayerWeight& weight) {
  const Blocks blocks(layer);
  const int64_t chunks = divide_up(layer.inputs, blocks.chunk);
  parallel_for(blocks.groups * chunks, 4 * grain_for(blocks.group * blocks.chunk * blocks.taps),
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t first = task / chunks * blocks.group, channel = task % chunks * blocks.chunk;
                   blocks.pack(packed + blocks.start(first, channel), weight, first, channel);
                 }
               });
}

int64_t span_of(const ConvolutionShape::Axis& axis) {
  return (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

// A row of a colour image, from its planes.
void interleave_three(float* __restrict to, const float* __restrict from, int64_t plane, int64_t count) {
  for (int64_t x = 0; x < count; ++x)
    to[3 * x] = from[x], to[3 * x + 1] = from[plane + x], to[3 * x + 2] = from[2 * plane + x];
}

// All that the layer reads, with its padding and with contiguous channels.
LayerInput copy_padded(float* to, const Layer& layer, const LayerInput& input) {
  const int64_t rows = span_of(layer.y), columns = span_of(layer.x), channels = layer.inputs;
  const int64_t left = std::min(layer.x.padding, columns), count = std::min(layer.x.input, columns - left);
  parallel_for(layer.batch * rows, 2 * grain_for(columns * channels), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      float* const row = to + line * columns * channels;
      const int64_t y = line % rows - layer.y.padding, given = y >= 0 && y < layer.y.input ? count : 0;
      std::fill_n(row, left * channels, 0.0f);
      std::fill(row + (left + given) * channels, row + columns * channels, 0.0f);
      if (!given) continue;
      const float* const from = input.data + line / rows * input.image + y * input.row;
      if (input.channel == 1 && input.column == channels) {
        std::memcpy(row + left * channels, from, count * channels * sizeof(float));
        continue;
      }
      if (channels == 3 && input.column == 1) {
        interleave_three(row + left * channels, from, input.channel, count);
        continue;
      }
      for (int64_t c = 0; c < channels; ++c)
        for (int64_t x = 0; x < count; ++x) row[(left + x) * channels + c] = from[x * input.column + c * input.channel];
    }
  });
  return {to, rows * columns * channels, columns * channels, channels, 1};
}

// The input as the rows of a product.
class Rows {
 public:
  Rows(const Layer& layer, const LayerInput& input, bool is_one_chunk)
      : layer_(layer), input_(input), offsets_(layer.taps()) {
    const auto &y = layer.y, &x = layer.x;
    // Neighbouring taps are one run, if nothing lies between them.
    joined_ = is_one_chunk && x.dilation == 1 && input.column == layer.inputs ? x.kernel : 1;
    for (int64_t tap = 0; tap < layer.taps(); tap += joined_)
      offsets_[tap / joined_] = tap / x.kernel * y.dilation * input.row + tap % x.kernel * x.dilation * input.column;
    step_ = x.stride * input.column;
    is_even = (y.output == 1 || y.stride * input.row == x.output * step_) &&
              (layer.batch == 1 || input.image == y.output * x.output * step_);
  }

  void list(int64_t* starts, int64_t first, int64_t count) const {
    const auto &y = layer_.y, &x = layer_.x;
    int64_t column = first % x.output, row = first / x.output % y.output, image = first / (x.output * y.output);
    for (int64_t i = 0; i < count; ++i) {
      starts[i] = image * input_.image + row * y.stride * input_.row + column * step_;
      if (++column < x.output) continue;
      if (column = 0; ++row == y.output) row = 0, ++image;
    }
  }

  // `starts` is what list() gave, unless the rows are evenly spaced.
  void describe(LayerProduct& product, int64_t first, const int64_t* starts, int64_t channel, int64_t channels) const {
    product.a = input_.data + channel + (is_even ? first * step_ : 0);
    product.a_row = step_, product.a_rows = is_even ? nullptr : starts;
    product.segments = layer_.taps() / joined_, product.run = channels * joined_;
    product.segment_offsets = offsets_.data();
  }

  bool is_even;

 private:
  const Layer& layer_;
  const LayerInput input_;
  Scratch<int64_t> offsets_;
  int64_t joined_, step_;
};

void run(float* output, const Layer& layer, const LayerInput& given, const LayerWeight& weight, const Finish& finish) {
  const Blocks blocks(layer);
  const int64_t m = layer.pixels(), n = layer.outputs, k = layer.inputs * layer.taps();
  const bool copies = layer.y.padding || layer.x.padding || (given.channel != 1 && layer.inputs > 1);
  const Scratch<float> padded(copies ? layer.batch * span_of(layer.y) * span_of(layer.x) * layer.inputs : 0);
  const Rows rows(layer, copies ? copy_padded(padded.data(), layer, given) : given, blocks.chunk >= layer.inputs);

  // A block of rows meets all groups while it is in the cache.
  const int64_t threads = in_parallel_region() || 1.0 * m * n * k < 2 * kLayerTask ? 1 : num_threads();
  int64_t row_blocks = m <= 512 ? 1 : divide_up(m, std::clamp<int64_t>((96 << 10) / layer.inputs, 192, 1536));
  if (row_blocks > 1 || (blocks.groups % threads && blocks.groups < 4 * threads))
    row_blocks = round_up(row_blocks, threads);
  const int64_t block_rows = round_up(divide_up(m, row_blocks), 6);
  row_blocks = divide_up(m, block_rows);

  // With few blocks of rows, each part of the weight is packed just before its use, and never leaves the cache.
  const float* packed = weight.packed;
  std::optional<Scratch<float>> whole;
  if (!packed && row_blocks > 2) pack_all(whole.emplace(blocks.size()).data(), layer, weight), packed = whole->data();

  const int64_t tasks = row_blocks * blocks.groups;
  parallel_for(tasks, threads > 1 ? 1 : tasks, [&](int64_t begin, int64_t end) {
    const Scratch<float> part(packed ? 0 : blocks.group * blocks.chunk * blocks.taps);
    const Scratch<int64_t> starts(rows.is_even ? 0 : block_rows);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / blocks.groups * block_rows, first = task % blocks.groups * blocks.group;
      const Finish own = finish_from(finish, first, row * n + first);
      LayerProduct product{};
      product.m = std::min(block_rows, m - row), product.n = blocks.columns(first), product.width = blocks.width;
      product.c = output + row * n + first, product.c_row = n;
      if (!rows.is_even && (task == begin || first == 0)) rows.list(starts.data(), row, product.m);
      for (int64_t channel = 0; channel < layer.inputs; channel += blocks.chunk) {
        const int64_t channels = std::min(blocks.chunk, layer.inputs - channel);
        const int64_t size = round_up(product.n, blocks.width) * channels * blocks.taps;
        const bool is_last = channel + channels == layer.inputs, has_next = first + blocks.group < n;
        rows.describe(product, row, starts.data(), channel, channels);
        product.accumulates = channel > 0, product.finish = is_last ? own : Finish{};
        product.ahead = nullptr;
        if (packed) {
          product.b = packed + blocks.start(first, channel);
          if (has_next || !is_last) product.ahead = product.b + size;
        } else {
          blocks.pack(part.data(), weight, first, channel), product.b = part.data();
          if (has_next && weight.output == k)
            product.ahead = weight.data + first * k + blocks.group * (k + channel * blocks.taps);
        }
        product.ahead_bytes = product.ahead ? size * sizeof(float) : 0;
        tuned<LayerKernels>().multiply(product);
      }
    }
  });
}

}  // namespace

const LayerMethod kDirectLayer{[](const Layer& layer) { return Blocks(layer).size(); }, pack_all, run};

}  // namespace tt
