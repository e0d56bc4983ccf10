// Reading an image or a volume at arbitrary points.
//
// A sample is a weighted sum of nearby elements, and a weight is a product of one factor for each axis. Its derivative
// along an axis is the same kind of sum with that factor differentiated, so one kernel and its adjoint give derivatives
// of every order.
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "kernels/cubic.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

enum Mode { kLinear, kNearest, kCubic };
enum Border { kZeros, kClamp, kReflect };

struct Sampling {
  Mode mode;
  Border border;
  bool align_corners;
  Dims shape;                   // of the image
  std::array<int, 3> orders{};  // of the derivative along x, y and z

  int rank() const { return shape.size() - 2; }
};

// How many elements a point touches along one axis.
template <Mode kMode>
constexpr int kSpan = kMode == kNearest  ? 1
                      : kMode == kLinear ? 2
                                         : 4;

// std::floor is a call into the C library on the oldest x86-64, which this file is built for.
template <class T>
T rounded_down(T value) {
  if (!(std::abs(value) < 1e9)) return std::floor(value);
  const T whole = static_cast<int32_t>(value);
  return whole - (whole > value);
}

// Brings a position inside as the border rule says, and multiplies `slope` by that rule's derivative.
template <class T>
T confined(const Sampling& how, T position, int64_t length, T& slope) {
  if (how.border == kZeros) return position;
  if (how.border == kReflect) {
    const T low = how.align_corners ? 0 : -0.5, width = how.align_corners ? length - 1 : length;
    if (width == 0) return slope = 0;
    const T distance = std::abs(position - low), lap = distance - std::trunc(distance / (2 * width)) * 2 * width;
    if ((position < low) != (lap > width)) slope = -slope;
    position = std::min(lap, 2 * width - lap) + low;
  }
  if (position > 0 && position < length - 1) return position;
  slope = 0;
  // As in PyTorch, a NaN goes to the far end of a volume, and to the near end of an image.
  return position > 0 || (how.rank() == 3 && std::isnan(position)) ? length - 1 : 0;
}

// The elements along one axis that a coordinate touches, or -1 outside the image, and their factors.
template <Mode kMode, class T>
[[gnu::always_inline]] inline void axis_taps(const Sampling& how, int axis, T coordinate, int64_t* indices,
                                             T* factors) {
  const int64_t length = how.shape[how.shape.size() - 1 - axis];
  const int order = how.orders[axis];
  T slope = T(how.align_corners ? length - 1 : length) / 2, unused = 0;
  T position = how.align_corners ? (coordinate + 1) * slope : T(double(coordinate + 1) * slope - 0.5);
  if (kMode != kCubic) position = confined(how, position, length, slope);
  const T left = kMode == kNearest ? std::nearbyint(position) : rounded_down(position), t = position - left;
  for (int k = 0; k < kSpan<kMode>; ++k) {
    const T place = kMode == kCubic ? confined(how, left + (k - 1), length, unused) : left + k;
    indices[k] = place >= 0 && place < length ? int64_t(place) : -1;
    if (kMode == kNearest)
      factors[k] = order == 0;
    else if (kMode == kLinear)
      factors[k] = order == 0 ? (k ? t : 1 - t) : order == 1 ? (k ? 1 : -1) : 0;
    else
      factors[k] = cubic_weight<T>(std::abs(k - 1 - t), k == 1 || k == 2, -0.75, order) * (k > 1 && order % 2 ? -1 : 1);
    for (int n = 0; n < order; ++n) factors[k] *= slope;
  }
}

// Fills the offsets and weights of one point's taps. It may stop, and return false, where all lie outside a volume.
template <int kRank, Mode kMode, class T>
bool point_taps(const Sampling& how, const T* point, int64_t* offsets, T* weights) {
  int count = 1;
  int64_t stride = 1;
  offsets[0] = 0, weights[0] = 1;

#pragma GCC unroll 3
  for (int axis = 0; axis < kRank; ++axis) {
    int64_t indices[4];
    T factors[4];
    axis_taps<kMode>(how, axis, point[axis], indices, factors);
    if (kRank == 3 && indices[0] < 0 && indices[kSpan<kMode> - 1] < 0) return false;
    for (int k = kSpan<kMode> - 1; k >= 0; --k) {
      for (int t = 0; t < count; ++t) {
        offsets[k * count + t] = offsets[t] < 0 || indices[k] < 0 ? -1 : offsets[t] + indices[k] * stride;
        weights[k * count + t] = weights[t] * factors[k];
      }
    }
    count *= kSpan<kMode>, stride *= how.shape[how.shape.size() - 1 - axis];
  }
  return true;
}

// Reads `samples` from `image`, or as the adjoint adds them into it.
template <int kRank, Mode kMode, class T>
void transfer(const Sampling& how, bool adjoint, const T* grid, T* image, T* samples, int64_t points) {
  constexpr int64_t kBlock = 128, kTaps = kSpan<kMode> * kSpan<kMode> * (kRank == 3 ? kSpan<kMode> : 1);
  const int64_t channels = how.shape[1], blocks = (points + kBlock - 1) / kBlock;
  int64_t plane = 1;
  for (int64_t d = 2; d < how.shape.size(); ++d) plane *= how.shape[d];
  // Points of one image may add into the same element, so the adjoint shares out whole images.
  const int64_t together = adjoint ? blocks : 1;
  parallel_for(how.shape[0] * blocks / together, grain_for(together * kBlock * (channels + 8) * 4),
               [&](int64_t begin, int64_t end) {
                 // The taps that lie inside, in one list, so that the loops over channels have no branch.
                 struct Tap {
                   int64_t offset;
                   int32_t point;
                   T weight;
                 } taps[kBlock * kTaps];
                 T outside[kBlock];
                 for (int64_t block = begin * together; block < end * together; ++block) {
                   const int64_t n = block / blocks, first = block % blocks * kBlock,
                                 size = std::min(kBlock, points - first);
                   int64_t count = 0;
                   for (int32_t p = 0; p < size; ++p) {
                     int64_t offsets[kTaps];
                     T weights[kTaps];
                     outside[p] = 0;
                     const T* point = grid + (n * points + first + p) * kRank;
                     if (!point_taps<kRank, kMode>(how, point, offsets, weights)) continue;
                     for (int t = 0; t < kTaps; ++t) {
                       taps[count] = {offsets[t], p, weights[t]}, count += offsets[t] >= 0;
                       // In an image, as in PyTorch, a point that is not finite gives NaN.
                       if (kRank == 2) outside[p] += offsets[t] < 0 ? weights[t] * 0 : 0;
                     }
                   }
                   for (int64_t c = n * channels; c < (n + 1) * channels; ++c) {
                     T *pixels = image + c * plane, *values = samples + c * points + first;
                     if (adjoint) {
                       for (const Tap& tap : Span(taps, count)) pixels[tap.offset] += tap.weight * values[tap.point];
                     } else {
                       std::copy_n(outside, size, values);
                       for (const Tap& tap : Span(taps, count)) values[tap.point] += tap.weight * pixels[tap.offset];
                     }
                   }
                 }
               });
}

// The samples of the image `operand`, or as the adjoint the image that the samples `operand` add up to.
Tensor sample(const Tensor& operand, const Tensor& grid, const Sampling& how, bool adjoint) {
  Recording recording(how.rank() == 2 ? "GridSampler2DBackward0" : "GridSampler3DBackward0", {operand, grid});
  const DType dtype = compute_dtype(operand.dtype());
  Dims shape{how.shape[0], how.shape[1]};
  shape.append(grid.sizes().begin() + 1, grid.sizes().end() - 1);
  const Tensor where = dense(grid, dtype), image = adjoint ? zeros(how.shape, dtype) : dense(operand, dtype);
  const Tensor samples = adjoint ? dense(operand, dtype) : empty(shape, dtype);
  dispatch<kWideFloats>("grid_sample", dtype, [&]<class T>() {
    if (samples.numel() == 0) return;
    T *points = where.data<T>(), *pixels = image.data<T>(), *values = samples.data<T>();
    const int64_t count = samples.numel() / shape[0] / shape[1];
    Unlocked unlocked(samples.numel(), {where, image, samples});
    const auto flat = how.mode == kLinear  ? transfer<2, kLinear, T>
                      : how.mode == kCubic ? transfer<2, kCubic, T>
                                           : transfer<2, kNearest, T>;
    const auto solid = how.mode == kLinear ? transfer<3, kLinear, T> : transfer<3, kNearest, T>;
    (how.rank() == 2 ? flat : solid)(how, adjoint, points, pixels, values, count);
  });
  const Tensor result = to(adjoint ? image : samples, operand.dtype());
  return recording.save_for(1, operand).save(grid).finish(result, [how, adjoint](Backward& b) {
    const Tensor grid = b.saved(1);
    if (b.needs(0)) b.give(0, sample(b.grad(), grid, how, !adjoint));
    if (!b.needs(1)) return;
    // Sixteen slopes of both signs must cancel over a flat image, which in float32 they do poorly.
    const DType wide = how.mode == kCubic ? DType::Float64 : compute_dtype(grid.dtype());
    const Tensor image = to(adjoint ? b.grad() : b.saved(0), wide), samples = adjoint ? b.saved(0) : b.grad();
    TensorList parts;
    for (int axis = 0; axis < how.rank(); ++axis) {
      Sampling steeper = how;
      ++steeper.orders[axis];
      parts.push_back(sum(samples * sample(image, grid, steeper, false), {1}));
    }
    b.give(1, how.mode == kNearest ? zeros_like(grid) : call("stack", parts, -1));
  });
}

template <int kRank>
Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t mode, int64_t border, bool align_corners) {
  const int64_t rank = kRank ? kRank : input.dim() - 2;
  require((rank == 2 || rank == 3) && input.dim() == rank + 2 && grid.dim() == rank + 2 &&
              grid.size(0) == input.size(0) && grid.size(-1) == rank,
          "grid_sample: needs shapes (N, C, H, W) and (N, h, w, 2), or the like for volumes, but got ", input.sizes(),
          " and ", grid.sizes());
  for (int64_t d = 2; d < input.dim(); ++d)
    require(input.size(d) > 0, "grid_sample: shape ", input.sizes(), " has nothing to read");
  require(mode >= 0 && mode <= (rank == 2 ? kCubic : kNearest), "grid_sample: no interpolation mode ", mode, " in ",
          rank, " dimensions");
  require(border >= 0 && border <= kReflect, "grid_sample: no padding mode ", border);
  require_dtype("grid_sample", input.dtype(), kFloats);
  require(grid.dtype() == input.dtype(), "grid_sample: the input is ", input.dtype(), ", but the grid ", grid.dtype());
  return sample(input, grid, {Mode(mode), Border(border), align_corners, input.sizes()}, false);
}

const Family family([] {
  def("grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)", grid_sampler<0>, kFunction)
      .kind("samples");
  def("grid_sampler_2d(input, grid, interpolation_mode, padding_mode, align_corners)", grid_sampler<2>, kFunction)
      .kind("samples");
  def("grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)", grid_sampler<3>, kFunction)
      .kind("samples");
});

}  // namespace
}  // namespace tt
