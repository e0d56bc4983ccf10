// Convolution of 16-bit floats by patches, which hold 32-bit words. A few images at a time are turned into those: pairs
// of bfloat16 where the CPU multiplies them, and floats elsewhere.
#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/convolution_methods.h"
#include "kernels/packing.h"
#include "kernels/pair_tiles.h"

namespace tt {
namespace {

using Axis = ConvolutionShape::Axis;

// How many words of images are held at a time, unless a single image has more.
constexpr int64_t kHeldWords = 1 << 19;

// An array of shape (blocks, lines, length) as words. With `pairs`, two neighbouring lines of a block become one.
class WordCopy {
 public:
  template <class S>
  WordCopy(const S* from, int64_t blocks, int64_t lines, int64_t length, bool pairs)
      : memory_(blocks * (pairs ? divide_up(lines, 2) : lines) * length) {
    const auto rows = tuned<PackingKernels>().rows;
    if (!pairs) {
      parallel_for(blocks * lines * length, grain_for(1) * 4, [&](int64_t begin, int64_t end) {
        rows(&memory_[begin], 0, {from + begin, dtype_of<S>, 0, 1, end - begin}, Word::widened);
      });
      return;
    }
    const int64_t paired = divide_up(lines, 2);
    parallel_for(blocks * paired, grain_for(length / 2), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin, count; at < end; at += count) {
        const int64_t line = at % paired * 2;
        count = std::min(end - at, paired - line / 2);
        const S* const first = from + (at / paired * lines + line) * length;
        rows(&memory_[at * length], length, {first, dtype_of<S>, length, std::min(2 * count, lines - line), length},
             Word::pair_across);
      }
    });
  }

  const float* data() const { return memory_.data(); }

 private:
  Scratch<float> memory_;
};

template <class S>
void round_into(S* to, const float* sums, int64_t count) {
  parallel_for(count, grain_for(1) * 4, [&](int64_t begin, int64_t end) {
    tuned<PackingKernels>().finish({to + begin, dtype_of<S>, 0, 1, end - begin, sums + begin, 0});
  });
}

}  // namespace

template <class S>
void convolve_narrow_patches(S* result, const S* source, const S* weight, const S* bias, ConvolutionShape shape,
                             bool transposed) {
  const int64_t batch = shape.batch, groups = shape.groups, taps = volume(shape, &Axis::kernel);
  // In each group: the channels that are summed over, and those of the result.
  const int64_t summed = transposed ? shape.outputs : shape.inputs, given = transposed ? shape.inputs : shape.outputs;
  const int64_t plane = volume(shape, transposed ? &Axis::output : &Axis::input), from = groups * summed * plane;
  const int64_t to = groups * given * volume(shape, transposed ? &Axis::input : &Axis::output);
  const bool pairs = std::is_same_v<S, BFloat16> && tuned<PairTileKernels>().multiply && summed > 1;
  if (pairs) (transposed ? shape.outputs : shape.inputs) = divide_up(summed, 2);

  const WordCopy biases(bias, bias != nullptr, 1, groups * given, false);
  const WordCopy weights(weight, transposed ? groups : groups * given, summed, transposed ? given * taps : taps, pairs);
  const int64_t step = even_block(batch, std::max<int64_t>(kHeldWords / ((from >> pairs) + to), 1));
  Scratch<float> sums(step * to);
  for (int64_t image = 0; image < batch; image += step) {
    shape.batch = std::min(step, batch - image);
    const WordCopy images(source + image * from, shape.batch * groups, summed, plane, pairs);
    (transposed ? convolve_patches_transposed<float>
                : convolve_patches<float>)(sums.data(), images.data(), weights.data(), bias ? biases.data() : nullptr,
                                           shape, pairs);
    round_into(result + image * to, sums.data(), shape.batch * to);
  }
}

// The sum runs over the images, so those are what is paired.
void pair_weight_gradient(BFloat16* weight, const BFloat16* input, const BFloat16* output, ConvolutionShape shape) {
  const int64_t from = shape.groups * shape.inputs * volume(shape, &Axis::input);
  const int64_t to = shape.groups * shape.outputs * volume(shape, &Axis::output);
  const int64_t size = shape.groups * shape.outputs * shape.inputs * volume(shape, &Axis::kernel);
  // Each step writes and adds a whole gradient, which must not outweigh its images.
  const int64_t held = std::max(kHeldWords, 2 * size);
  const int64_t batch = shape.batch,
                step = 2 * even_block(divide_up(batch, 2), std::max<int64_t>(held / (from + to), 1));
  Scratch<float> total(size), part(step < batch ? size : 0);
  for (int64_t image = 0; image < batch; image += step) {
    const int64_t count = std::min(step, batch - image);
    const WordCopy inputs(input + image * from, 1, count, from, true), outputs(output + image * to, 1, count, to, true);
    shape.batch = divide_up(count, 2);
    patch_weight_gradient(image ? part.data() : total.data(), inputs.data(), outputs.data(), shape, true);
    if (image) add_gradient_parts(total.data(), part.data(), 1, size);
  }
  round_into(weight, total.data(), size);
}

template void convolve_narrow_patches(Half*, const Half*, const Half*, const Half*, ConvolutionShape, bool);
template void convolve_narrow_patches(BFloat16*, const BFloat16*, const BFloat16*, const BFloat16*, ConvolutionShape,
                                      bool);

}  // namespace tt
