// Depthwise convolution, a cache line of channels at a time.
#include "kernels/depthwise.h"

#include <utility>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/convolution_methods.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

template <class T>
constexpr int64_t kLine = DepthwiseKernels<T>::kChannels;

// Idle lanes and the slack must hold nothing that is slow to compute on, or that points astray.
template <class T>
struct Zeroed : Scratch<T> {
  explicit Zeroed(int64_t count) : Scratch<T>(count) { std::fill_n(this->data(), count, T{0}); }
};

template <class T>
ImageBoxes boxes_of(const ImageConvolution<T>& c) {
  return {c.batch, c.output.height, c.output.width, std::max<int64_t>(800 / (c.y.stride * c.x.stride), 64), 128};
}

// One thread's grid of the input, with the tables by which the kernel reads it.
template <class T>
class Stage {
 public:
  Stage(const ImageConvolution<T>& c, const ImageBox& largest)
      : c_(c),
        strides_(GridStrides::of(c.source_of(largest), kLine<T>)),
        size_(largest.images * strides_.image),
        grid(size_),
        starts(largest.size() + kDepthwiseSlack),
        taps(c.taps() + kDepthwiseSlack) {
    c.list_taps(taps.data(), strides_);
  }

  // Reads the input as if its pixels were `down` and `across` apart, with zeros between them.
  void read(const ImageBox& box, int64_t first, int64_t count, int64_t down = 1, int64_t across = 1) {
    if (box.images != listed_.images || box.rows != listed_.rows || box.columns != listed_.columns)
      c_.list_starts(starts.data(), listed_ = box, strides_);
    ImageBox source = c_.source_of(box);
    if (down * across > 1) std::fill_n(grid.data(), size_, T{0});
    const auto thin = [](int64_t& origin, int64_t& extent, int64_t apart) {
      const int64_t skipped = (-origin % apart + apart) % apart;
      origin = (origin + skipped) / apart, extent = divide_up(std::max<int64_t>(extent - skipped, 0), apart);
      return skipped;
    };
    const int64_t at =
        thin(source.y, source.rows, down) * strides_.row + thin(source.x, source.columns, across) * kLine<T>;
    if (source.size())
      c_.input.read(&grid[at], {across * kLine<T>, down * strides_.row, strides_.image}, source, first, count);
  }

 private:
  const ImageConvolution<T>& c_;
  GridStrides strides_;
  int64_t size_;
  ImageBox listed_{};

 public:
  Zeroed<T> grid;
  Zeroed<int64_t> starts, taps;
};

// Channels-last images need no grid. A row of zeros stands for the padding above and below.
template <class T>
void convolve_rows(const ImageConvolution<T>& c, const T* factors, const T* bias) {
  const int64_t channels = c.input.channels, input_row = c.x.input * channels, output_row = c.x.output * channels;
  const Zeroed<T> zeros(input_row);
  parallel_for(c.batch * c.y.output, kConvolutionTask / (1.0 * output_row * c.taps()), [&](int64_t begin, int64_t end) {
    Scratch<const void*> inputs(c.y.kernel);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t image = row / c.y.output * c.y.input * input_row;
      for (int64_t i = 0, y = row % c.y.output * c.y.stride - c.y.padding; i < c.y.kernel; ++i, y += c.y.dilation)
        inputs[i] = y >= 0 && y < c.y.input ? c.input.at(image + y * input_row) : zeros.data();
      tuned<DepthwiseKernels<T>>().convolve_row(
          {c.output.at(row * output_row), inputs.data(), c.input.dtype, factors, bias, channels, c.y.kernel, c.x});
      c.output.epilogue({c.output.at(row * output_row), c.x.output, channels, channels});
    }
  });
}

}  // namespace

template <class T>
void convolve_depthwise(ImageConvolution<T> c, const T* weight, const T* bias, bool transposed) {
  const int64_t down = transposed ? std::exchange(c.y.stride, 1) : 1,
                across = transposed ? std::exchange(c.x.stride, 1) : 1;
  const int64_t taps = c.taps(), channels = c.input.channels, lines = divide_up(channels, kLine<T>);
  Zeroed<T> factors(lines * taps * kLine<T>), biases(lines * kLine<T>);
  if (bias) std::copy_n(bias, channels, biases.data());
  for (int64_t first = 0; first < channels; first += kLine<T>) {
    tuned<TransposeKernels<T>>().copy(&factors[first * taps], kLine<T>, weight + first * taps, taps,
                                      std::min(kLine<T>, channels - first), taps);
  }
  if (c.input.channels_last && down * across == 1) return convolve_rows(c, factors.data(), biases.data());
  const ImageBoxes boxes = boxes_of(c);
  const ImageBox largest = boxes[0];
  const double work = 1.0 * largest.size() * kLine<T> * (taps + 16);
  parallel_for(boxes.count() * lines, kConvolutionTask / work, [&](int64_t begin, int64_t end) {
    Stage<T> stage(c, largest);
    Scratch<T> sums((largest.size() + kDepthwiseSlack) * kLine<T>);
    for (int64_t task = begin; task < end; ++task) {
      const ImageBox box = boxes[task / lines];
      const int64_t first = task % lines * kLine<T>, count = std::min(kLine<T>, channels - first);
      stage.read(box, first, count, down, across);
      tuned<DepthwiseKernels<T>>().correlate(sums.data(), &biases[first], &factors[first * taps], stage.grid.data(),
                                             stage.starts.data(), box.size(), stage.taps.data(), taps);
      c.output.write(sums.data(), GridStrides::of(box, kLine<T>), box, first, count);
    }
  });
}

template <class T>
void depthwise_weight_gradient(T* weight, const ImageConvolution<T>& c) {
  const int64_t taps = c.taps(), channels = c.input.channels, lines = divide_up(channels, kLine<T>);
  const ImageBoxes boxes = boxes_of(c);
  const ImageBox largest = boxes[0];
  const double work = 1.0 * boxes.count() * largest.size() * kLine<T> * (taps + 16);
  const int64_t parts = gradient_parts(lines, boxes.count(), work), size = channels * taps;
  Scratch<T> partial((parts - 1) * size);
  parallel_for(lines * parts, kConvolutionTask * parts / work, [&](int64_t begin, int64_t end) {
    Stage<T> stage(c, largest);
    Zeroed<T> grads(largest.size() * kLine<T>), zeros(kLine<T>);
    Scratch<T> sums((taps + kDepthwiseSlack) * kLine<T>), totals(taps * kLine<T>);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task / lines, first = task % lines * kLine<T>, count = std::min(kLine<T>, channels - first);
      std::fill_n(totals.data(), taps * kLine<T>, T{0});
      for (int64_t number = boxes.count() * part / parts; number < boxes.count() * (part + 1) / parts; ++number) {
        const ImageBox box = boxes[number];
        stage.read(box, first, count);
        c.output.read(grads.data(), GridStrides::of(box, kLine<T>), box, first, count);
        tuned<DepthwiseKernels<T>>().correlate(sums.data(), zeros.data(), grads.data(), stage.grid.data(),
                                               stage.taps.data(), taps, stage.starts.data(), box.size());
        for (int64_t i = 0; i < taps * kLine<T>; ++i) totals[i] += sums[i];
      }
      T* const target = (part ? &partial[(part - 1) * size] : weight) + first * taps;
      tuned<TransposeKernels<T>>().copy(target, taps, totals.data(), kLine<T>, taps, count);
    }
  });
  add_gradient_parts(weight, partial.data(), parts - 1, size);
}

#define INSTANTIATE(T)                                                             \
  template void convolve_depthwise(ImageConvolution<T>, const T*, const T*, bool); \
  template void depthwise_weight_gradient(T*, const ImageConvolution<T>&)
INSTANTIATE(float);
INSTANTIATE(double);

}  // namespace tt
