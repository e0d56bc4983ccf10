// Every mode of interpolation is separable: a set of taps for each dimension.
//
// Positions are computed in the precision of the data, as PyTorch does, since that decides which sample is nearest.
#include <cmath>
#include <numbers>

#include "kernels/byte_resizing.h"
#include "kernels/cubic.h"
#include "ops/signal/resample.h"

namespace tt {
namespace {

enum class Filter { Nearest, NearestExact, Linear, Cubic, Lanczos };

struct Axis {
  int64_t inputs, outputs;
  double factor;  // the caller's, or 0
  bool align_corners;

  // Input samples for each output sample.
  template <class T>
  T step() const {
    if (align_corners) return outputs > 1 ? T(inputs - 1) / (outputs - 1) : 0;
    return factor > 0 ? T(1 / factor) : T(inputs) / outputs;
  }
  int64_t clamped(int64_t index) const { return std::clamp<int64_t>(index, 0, inputs - 1); }
};

template <class T>
Taps nearest_taps(const Axis& axis, bool exact) {
  Taps taps(axis.inputs);
  const T step = axis.step<T>();
  for (int64_t j = 0; j < axis.outputs; ++j) {
    taps.pick(axis.clamped(std::floor(float(exact ? step * (j + T(0.5)) : step * j))));
  }
  return taps;
}

template <class T>
Taps polynomial_taps(const Axis& axis, bool cubic) {
  Taps taps(axis.inputs);
  const T step = axis.step<T>();
  const bool unchanged = !cubic && axis.inputs == axis.outputs;
  for (int64_t j = 0; j < axis.outputs; ++j) {
    T position = unchanged ? j : axis.align_corners ? step * j : std::fma(step, j + T(0.5), T(-0.5));
    if (!cubic) position = std::max<T>(position, 0);
    const int64_t left = std::min<int64_t>(std::floor(position), axis.inputs - 1);
    const T t = std::clamp<T>(position - left, 0, 1);
    if (cubic) {
      for (int k = -1; k < 3; ++k)
        taps.add(axis.clamped(left + k), cubic_weight<T>(std::abs(k - t), k == 0 || k == 1, -0.75));
    } else {
      taps.add(left, 1 - t), taps.add(axis.clamped(left + !unchanged), t);
    }
    taps.end_output();
  }
  return taps;
}

template <class T>
T window(Filter filter, T x) {
  const auto sinc = [](double v) { return v == 0 ? 1 : std::sin(std::numbers::pi * v) / (std::numbers::pi * v); };
  if (filter == Filter::Linear) return std::max<T>(1 - x, 0);
  if (filter == Filter::Cubic) return x < 2 ? cubic_weight<T>(x, x < 1, -0.5) : 0;
  return x < 3 ? sinc(x) * sinc(x / 3) : 0;
}

// When shrinking, the filter widens to cover every input sample. What it loses past an edge goes to the rest.
template <class T>
Taps antialiased_taps(const Axis& axis, Filter filter) {
  Taps taps(axis.inputs);
  const T step = axis.step<T>(), stretch = std::max<T>(step, 1);
  const T reach = (filter == Filter::Linear ? 1 : filter == Filter::Cubic ? 2 : 3) * stretch, squeeze = 1 / stretch;
  for (int64_t j = 0; j < axis.outputs; ++j) {
    if (axis.inputs == axis.outputs) {
      taps.pick(j);
      continue;
    }
    const T centre = step * (j + T(0.5));
    const int64_t last = std::min<int64_t>(centre + reach + 0.5, axis.inputs);
    T total = 0;
    for (int64_t i = std::max<int64_t>(centre - reach + 0.5, 0); i < last; ++i) {
      taps.add(i, window<T>(filter, std::abs((i - centre + T(0.5)) * squeeze)));
      total += taps.weights.back();
    }
    for (size_t t = taps.starts.back(); total != 0 && t < taps.weights.size(); ++t) taps.weights[t] /= total;
    taps.end_output();
  }
  return taps;
}

template <class T>
Taps taps_for(const Axis& axis, Filter filter, bool antialias) {
  if (filter <= Filter::NearestExact) return nearest_taps<T>(axis, filter == Filter::NearestExact);
  return antialias ? antialiased_taps<T>(axis, filter) : polynomial_taps<T>(axis, filter == Filter::Cubic);
}

Tensor resized_bytes(const Tensor& input, const Dims& shape, const Taps& down, const Taps& along) {
  const MemoryFormat format = suggested_format(input.sizes(), input.strides());
  const Tensor source = contiguous(input, format);
  const Tensor result = empty_strided(shape, format_strides(shape, format), DType::UInt8);
  if (sketching() || !result.numel()) return result;
  const int64_t channels = format == MemoryFormat::Contiguous ? 1 : shape[1], images = shape[0] * shape[1] / channels;
  const uint8_t* const from = source.data<uint8_t>();
  uint8_t* const to = result.data<uint8_t>();
  Unlocked unlocked(source.numel() + result.numel(), {source, result});
  resize_bytes(to, from, images, channels, down, along);
  return result;
}

Tensor interpolate(const Tensor& input, const Dims& size, const std::vector<double>& factors, std::string_view mode,
                   bool align_corners, bool antialias) {
  const int64_t rank = size.size();
  require(input.dim() == rank + 2 && (factors.empty() || std::ssize(factors) == rank), "interpolate: size ", size,
          " does not suit shape ", input.sizes());
  const Filter filter = mode == "nearest"         ? Filter::Nearest
                        : mode == "nearest-exact" ? Filter::NearestExact
                        : mode == "bicubic"       ? Filter::Cubic
                        : mode == "lanczos"       ? Filter::Lanczos
                                                  : Filter::Linear;
  const bool nearest = filter <= Filter::NearestExact, bytes = input.dtype() == DType::UInt8;
  Dims shape{input.size(0), input.size(1)};
  shape.append(size.begin(), size.end());
  for (int64_t d = 1; d < input.dim(); ++d) {
    require(input.size(d) > 0 && shape[d] > 0, "interpolate: cannot resize shape ", input.sizes(), " to ", shape);
  }
  require_dtype(
      "interpolate", input.dtype(),
      antialias ? kWideFloats | set_of(DType::UInt8) : kFloats | (nearest || rank == 2 ? set_of(DType::UInt8) : 0));
  count_elements(shape);
  if (input.is_meta())
    return resample_meta("UpsampleBackward0", input, shape, suggested_format(input.sizes(), input.strides()));

  std::vector<Taps> maps;
  for (int64_t d = rank - 1; d >= 0; --d) {
    Axis axis{input.size(d + 2), size[d], factors.empty() ? 0 : factors[d], align_corners};
    // For small images PyTorch takes a size that stays or doubles at its word, whatever factor led to it.
    const bool round_ratio = axis.outputs == axis.inputs || axis.outputs == 2 * axis.inputs;
    if (filter == Filter::Nearest && rank == 2 && size[0] + size[1] <= 128 && round_ratio) axis.factor = 0;
    const bool wide = input.dtype() == DType::Float64 || (bytes && !nearest);
    maps.push_back(wide ? taps_for<double>(axis, filter, antialias) : taps_for<float>(axis, filter, antialias));
  }
  if (bytes && !nearest) return resized_bytes(input, shape, maps[1], maps[0]);
  return resample("UpsampleBackward0", input, std::move(maps));
}

const Family family([] {
  def("_interpolate(input, size, factors, mode, align_corners, antialias)", interpolate, kFunction)
      .kind("samples linear");
});

}  // namespace
}  // namespace tt
