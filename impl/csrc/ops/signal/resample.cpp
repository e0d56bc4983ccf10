#include "ops/signal/resample.h"

#include "ops/framework/batches.h"

namespace tt {
namespace {

// `source` is contiguous.
Tensor along(const Tensor& source, int64_t dim, const Taps& taps, bool picks) {
  Dims sizes = source.sizes();
  sizes[dim] = taps.outputs();
  const Tensor result = empty(sizes, source.dtype());
  if (result.numel() == 0 || sketching()) return result;
  int64_t inner = 1;
  for (int64_t d = dim + 1; d < sizes.size(); ++d) inner *= sizes[d];
  const int64_t outer = result.numel() / inner / taps.outputs();
  const char* from = source.data();
  char* to = result.data();
  const DType dtype = source.dtype();
  Unlocked unlocked(result.numel(), {source, result});
  if (picks) {
    pick_taps(taps, from, to, outer, inner * itemsize(dtype));
  } else {
    dispatch<kWideFloats>("interpolate", real_dtype(dtype), [&]<class T>() {
      apply_taps(taps, reinterpret_cast<const T*>(from), reinterpret_cast<T*>(to), outer,
                 inner * (1 + is_complex(dtype)));
    });
  }
  return result;
}

}  // namespace

Tensor resample_meta(const char* node, const Tensor& input, const Dims& sizes, MemoryFormat format) {
  Recording recording(node, {input});
  const Tensor result = empty_strided(sizes, format_strides(sizes, format), input.dtype(), true);
  return recording.finish(
      result, [node, format](Backward& b) { b.give(0, resample_meta(node, b.grad(), b.input(0).sizes, format)); });
}

Tensor resample(const char* node, const Tensor& input, std::vector<Taps> maps) {
  Recording recording(node, {input});
  const int64_t rank = input.dim();
  const bool picks = std::all_of(maps.begin(), maps.end(), [](const Taps& taps) { return taps.only_picks(); });
  const bool channels_last =
      std::ssize(maps) == rank - 2 && suggested_format(input.sizes(), input.strides()) != MemoryFormat::Contiguous;
  Tensor values = !channels_last ? input : permute(input, rank == 4 ? Dims{0, 2, 3, 1} : Dims{0, 2, 3, 4, 1});
  values = dense(values, picks ? input.dtype() : compute_dtype(input.dtype()));
  for (int64_t i = 0; i < std::ssize(maps); ++i) values = along(values, rank - 1 - channels_last - i, maps[i], picks);
  values = to(values, input.dtype());
  if (channels_last) {
    Dims sizes = values.sizes();
    sizes.insert(1, sizes.back()), sizes.pop_back();
    set_geometry(
        values,
        {sizes, format_strides(sizes, rank == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d), 0});
  }
  return recording.finish(values, [node, maps = std::move(maps)](Backward& b) {
    std::vector<Taps> adjoints;
    for (const Taps& taps : maps) adjoints.push_back(taps.transposed());
    if (std::ssize(maps) == b.grad().dim()) return b.give(0, resample(node, b.grad(), std::move(adjoints)));
    b.give(0, on_joined_samples(b.grad(), [&](const Tensor& grad, int64_t) { return resample(node, grad, adjoints); }));
  });
}

}  // namespace tt
