#include "kernels/byte_resizing.h"

#include <algorithm>
#include <cmath>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/rounding.h"
#include "kernels/taps.h"

namespace tt {
namespace {

class FixedPoint {
 public:
  explicit FixedPoint(const Taps& exact) : inputs_(exact.inputs) {
    // Taps that an edge has folded onto one input are joined, and each output gets an even number.
    std::vector<double> joined;
    joined.reserve(exact.weights.size() + exact.outputs());
    for (int64_t j = 0; j < exact.outputs(); ++j) {
      const int64_t first = exact.starts[j];
      firsts_.push_back(first < exact.starts[j + 1] ? exact.sources[first] : 0);
      for (int64_t t = first; t < exact.starts[j + 1]; ++t) {
        if (t == first || exact.sources[t] != exact.sources[t - 1]) joined.push_back(0);
        joined.back() += exact.weights[t];
      }
      if (joined.size() % 2) joined.push_back(0);
      starts_.push_back(joined.size() / 2);
    }
    double largest = 0;
    for (const double weight : joined) largest = std::max(largest, weight);
    while (bits_ < 22 && largest * (2 << bits_) + 0.5 < 1 << 15) ++bits_;
    const auto fixed = [unit = 1 << bits_](double weight) {
      return static_cast<uint16_t>(static_cast<int32_t>(weight * unit + std::copysign(0.5, weight)));
    };
    weights_.resize(joined.size() / 2);
    for (size_t t = 0; t < weights_.size(); ++t) weights_[t] = fixed(joined[2 * t]) | fixed(joined[2 * t + 1]) << 16;
  }

  ByteTaps taps() const {
    return {inputs_, std::ssize(firsts_), firsts_.data(), starts_.data(), weights_.data(), bits_};
  }

 private:
  int64_t inputs_;
  std::vector<int64_t> firsts_, starts_{0};
  std::vector<uint32_t> weights_;
  int bits_ = 0;
};

void resize_rows(uint8_t* to, const uint8_t* from, int64_t rows, int64_t channels, const ByteTaps& taps) {
  const auto& kernels = tuned<ByteResizingKernels>();
  const int64_t lanes = kernels.lanes, read = taps.inputs * channels, written = taps.outputs * channels;
  parallel_for(divide_up(rows, lanes), grain_for(4 * (read + written)), [&](int64_t begin, int64_t end) {
    const Scratch<uint32_t> scratch(lanes * (read + 4));
    for (int64_t row = begin * lanes; row < end * lanes; row += lanes)
      kernels.along_rows(to + row * written, from + row * read, std::min(lanes, rows - row), channels, taps,
                         scratch.data());
  });
}

void resize_columns(uint8_t* to, const uint8_t* from, int64_t images, int64_t width, const ByteTaps& taps) {
  const auto across_rows = tuned<ByteResizingKernels>().across_rows;
  const int64_t cost = width * taps.starts[taps.outputs] / taps.outputs / 8 + 16;
  parallel_for(images * taps.outputs, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin, image = begin / taps.outputs, j = begin % taps.outputs; row < end; ++row) {
      across_rows(to + row * width, from + image * taps.inputs * width, width, taps, j);
      if (++j == taps.outputs) j = 0, ++image;
    }
  });
}

}  // namespace

void resize_bytes(uint8_t* to, const uint8_t* from, int64_t images, int64_t channels, const Taps& down,
                  const Taps& along) {
  const bool keeps_width = along.inputs == along.outputs(), keeps_height = down.inputs == down.outputs();
  const int64_t rows = images * down.inputs, width = along.outputs() * channels;
  if (keeps_width && keeps_height) return void(std::copy_n(from, rows * width, to));
  const Scratch<uint8_t> between(keeps_width || keeps_height ? 0 : rows * width);
  if (!keeps_width) resize_rows(keeps_height ? to : between.data(), from, rows, channels, FixedPoint(along).taps());
  if (!keeps_height) resize_columns(to, keeps_width ? from : between.data(), images, width, FixedPoint(down).taps());
}

}  // namespace tt
