// A 1 × 1 layer and the depthwise one after it, a panel of channels and a few rows at a time. The wide image between
// them exists only as a ring of rows, which stays in the core's cache.
#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/layer_methods.h"

namespace tt {
namespace {

// Enough pixels for whole register tiles, and a band of rows that repays making its borders twice.
constexpr int64_t kPixelsAtATime = 42, kShortestBand = 14;

class PairWorker {
 public:
  PairWorker(const LayerStep& first, const LayerStep& second, const LayerInput& input)
      : first_(first),
        second_(second),
        input_(input),
        width_(panel_width_for(first.layer.outputs)),
        columns_(second.layer.x.input),
        group_(even_block(second.layer.y.input, divide_up(kPixelsAtATime, columns_) + (columns_ < 8))),
        slots_(round_up(group_ + second.layer.y.kernel - 1, group_)),
        ring_((slots_ + 1) * columns_ * width_),
        panel_(first.weight.packed ? 0 : first.layer.inputs * width_),
        taps_(second.weight.packed ? 0 : second.layer.taps() * width_) {
    std::fill_n(slot(slots_), columns_ * width_, 0.0f);  // the padding
  }

  // Rows [begin, end) of one image of the output, for the panel that starts at this channel.
  void run(float* output, int64_t image, int64_t begin, int64_t end, int64_t channel) {
    const Layer& layer = second_.layer;
    const auto& y = layer.y;
    const int64_t top = std::max<int64_t>(begin * y.stride - y.padding, 0);
    const int64_t bottom = std::min((end - 1) * y.stride - y.padding + y.kernel, y.input);
    LayerProduct product = product_for(channel, divide_up(std::max<int64_t>(bottom - top, 1), group_));
    const float* rows[kLargestDepthwiseKernel];
    DepthwiseRow row = row_for(channel, product.n, rows);
    for (int64_t line = begin, made = top; line < end; ++line) {
      const int64_t start = line * y.stride - y.padding;
      while (made < std::min(start + y.kernel, bottom)) {
        const int64_t count = std::min(group_, bottom - made);
        product.a = input_.data + image * input_.image + made * input_.row;
        product.c = slot((made - top) % slots_), product.m = count * columns_;
        tuned<LayerKernels>().multiply(product);
        product.ahead = product.ahead ? static_cast<const char*>(product.ahead) + product.ahead_bytes : nullptr;
        made += count;
      }
      for (int64_t i = 0; i < y.kernel; ++i)
        rows[i] = slot(start + i >= 0 && start + i < y.input ? (start + i - top) % slots_ : slots_);
      const int64_t at = (image * y.output + line) * layer.x.output * layer.outputs + channel;
      row.output = output + at, row.finish = finish_from(second_.finish, channel, at);
      tuned<LayerKernels>().depthwise_row(row);
    }
  }

 private:
  float* slot(int64_t number) const { return &ring_[number * columns_ * width_]; }

  // The next panel's weight is fetched in as many parts as there will be calls.
  LayerProduct product_for(int64_t channel, int64_t calls) const {
    static constexpr int64_t kNoOffset = 0;
    const LayerWeight& weight = first_.weight;
    const int64_t inputs = first_.layer.inputs, left = first_.layer.outputs - channel;
    LayerProduct product{};
    product.n = std::min(width_, left), product.width = product.c_row = width_, product.a_row = input_.column;
    product.segments = 1, product.run = inputs, product.segment_offsets = &kNoOffset;
    product.finish = finish_from(first_.finish, channel, 0);
    const float* const from = (weight.packed ? weight.packed : weight.data) + channel * inputs;
    if (!weight.packed) tuned<LayerKernels>().pack_panel(panel_.data(), width_, from, inputs, product.n, inputs, 1);
    product.b = weight.packed ? from : panel_.data();
    if (left > width_)
      product.ahead = from + width_ * inputs, product.ahead_bytes = width_ * inputs * sizeof(float) / calls;
    return product;
  }

  DepthwiseRow row_for(int64_t channel, int64_t channels, const float* const* rows) const {
    const auto& [layer, weight, finish] = second_;
    DepthwiseRow row{nullptr, layer.outputs, rows, taps_.data(), width_, channels, layer.y.kernel, width_, layer.x, {}};
    if (weight.packed)
      row.weight = weight.packed + channel, row.weight_row = depthwise_weight_row(layer);
    else
      tuned<LayerKernels>().pack_panel(taps_.data(), width_, weight.data + channel * weight.output, weight.output,
                                       channels, layer.taps(), 1);
    return row;
  }

  const LayerStep &first_, &second_;
  const LayerInput& input_;
  const int64_t width_, columns_, group_, slots_;
  const Scratch<float> ring_, panel_, taps_;
};

}  // namespace

bool suits_layer_pair(const Layer& first, const Layer& second) {
  for (const auto& [axis, next] : {std::pair(first.y, second.y), std::pair(first.x, second.x)})
    if (axis.kernel != 1 || axis.stride != 1 || axis.padding || axis.output != next.input) return false;
  return !first.is_depthwise && second.is_depthwise && first.batch == second.batch && first.outputs == second.inputs &&
         first.inputs <= kDeepestChunk;
}

void run_layer_pair(float* output, const LayerStep& first, const LayerStep& second, const LayerInput& input) {
  const Layer& layer = second.layer;
  const int64_t width = panel_width_for(layer.outputs), panels = divide_up(layer.outputs, width);
  // Threads that share rows, as they do in the layers around these, find their input in their own caches.
  const int64_t wanted = in_parallel_region() ? 1 : divide_up(num_threads(), layer.batch);
  const int64_t bands = std::clamp<int64_t>(layer.y.output / kShortestBand, 1, wanted);
  const int64_t tasks = layer.batch * bands * panels;
  const double work = 1.0 * first.layer.pixels() * layer.outputs * (first.layer.inputs + 16) / tasks;
  parallel_for(tasks, std::max<int64_t>(kLayerTask / work, 1), [&](int64_t begin, int64_t end) {
    PairWorker worker(first, second, input);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t band = task / panels % bands, rows = layer.y.output;
      worker.run(output, task / panels / bands, band * rows / bands, (band + 1) * rows / bands, task % panels * width);
    }
  });
}

}  // namespace tt
