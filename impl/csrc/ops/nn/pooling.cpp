// The kernels behind torchtwin/_ops/nn/pooling.py. Each pools the last `rank` dimensions of its input.
#include "kernels/pooling.h"

#include "base/parallel.h"
#include "kernels/rounding.h"
#include "ops/framework/basic.h"
#include "ops/framework/batches.h"
#include "ops/nn/spatial.h"

namespace tt {
namespace {

constexpr DTypeSet kPooled = kWideFloats | set_of(DType::Int64);

DType working_dtype(DType dtype) { return is_integer(dtype) ? DType::Int64 : compute_dtype(dtype); }

int64_t plane_size(const Dims& sizes, int64_t rank) { return count_elements(Dims(sizes.end() - rank, sizes.end())); }

// How the tensors that a kernel sees are laid out. Channels-last images stay so, if their channels are worth a vector.
struct Layout {
  Layout(MemoryFormat wanted, const Dims& sizes, DType working)
      : channels(wanted != MemoryFormat::Contiguous && sizes[1] >= 4 && is_in(working, kWideFloats) ? sizes[1] : 1),
        format(channels > 1 ? wanted : MemoryFormat::Contiguous) {}

  Tensor of(const Tensor& tensor, DType dtype) const {
    return channels > 1 ? contiguous(resolved(to(tensor, dtype)), format) : dense(tensor, dtype);
  }
  Tensor empty(const Dims& sizes, DType dtype) const {
    return empty_strided(sizes, format_strides(sizes, format), dtype);
  }

  int64_t channels;
  MemoryFormat format;
};

// A fresh result in this format, down to the strides of its dimensions of size 1.
Tensor in_format(const Tensor& fresh, DType dtype, MemoryFormat format) {
  const Tensor result = contiguous(to(fresh, dtype), format);
  if (format != MemoryFormat::Contiguous)
    set_geometry(result, {result.sizes(), format_strides(result.sizes(), format)});
  return result;
}

// Which elements each output position reads.
struct Windows {
  Windows(std::string_view op, const Tensor& input, int64_t rank)
      : rank(rank), input(input.sizes()), output(input.sizes()) {
    require(rank >= 1 && rank <= 3 && input.dim() >= rank, op, ": cannot pool ", rank, " dimensions of shape ",
            input.sizes());
    require(plane_size(input.sizes(), rank) > 0, op, ": the pooled dimensions may not be empty, got shape ",
            input.sizes());
    if (input.dim() == rank + 2) format = suggested_format(input.sizes(), input.strides());
  }

  int64_t size(int64_t d) const { return input[input.size() - rank + d]; }

  // Gives spatial dimension `d` this many windows, window(0), window(1) and so on.
  template <class F>
  void set(int64_t d, int64_t count, F window) {
    output[output.size() - rank + d] = count;
    require(count <= INT32_MAX, "pooling: an output size of ", count, " is too large");
    along[d].resize(count);
    for (int64_t i = 0; i < count; ++i) along[d][i] = window(i);
  }

  PoolShape shape(int64_t channels = 1) const {
    static constexpr PoolWindow kWhole{0, 1, 1};
    PoolShape shape{count_elements(Dims(input.begin(), input.end() - rank)) / channels, {}, channels};
    for (int64_t a = 0, d = rank - 3; a < 3; ++a, ++d) {
      shape.axes[a] =
          d < 0 ? PoolAxis{1, 1, 1, &kWhole} : PoolAxis{size(d), std::ssize(along[d]), steps[d], along[d].data()};
    }
    return shape;
  }

  int64_t rank;
  Dims input, output;
  MemoryFormat format = MemoryFormat::Contiguous;
  std::vector<PoolWindow> along[3];
  int64_t steps[3] = {1, 1, 1};
};

// Window sizes are those that an average divides by.
Windows sliding(std::string_view op, const Tensor& input, int64_t rank, const Dims& kernel_size, const Dims& strides,
                const Dims& paddings, const Dims& dilations, bool ceil_mode, bool count_padding) {
  Windows windows(op, input, rank);
  const Dims kernel = per_dimension(op, "kernel_size", kernel_size, rank, 1);
  const Dims stride = strides.empty() ? kernel : per_dimension(op, "stride", strides, rank, 1);
  const Dims padding = per_dimension(op, "padding", paddings, rank, 0);
  const Dims dilation = per_dimension(op, "dilation", dilations, rank, 1);
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t size = windows.size(d), pad = padding[d], step = windows.steps[d] = dilation[d];
    const int64_t span = (kernel[d] - 1) * step + 1, room = size + 2 * pad - span + (ceil_mode ? stride[d] - 1 : 0);
    require(pad <= kernel[d] / 2, op, ": padding ", padding, " may be at most half of kernel_size ", kernel);
    require(room >= 0, op, ": kernel_size ", kernel, " leaves no output for an input of shape ", input.sizes());
    int64_t count = room / stride[d] + 1;
    // Rounding up may not add a window that starts in the far padding.
    if (ceil_mode && (count - 1) * stride[d] >= size + pad) --count;
    windows.set(d, count, [&](int64_t i) {
      const int64_t start = i * stride[d] - pad, stop = std::min(start + span, size + pad);
      const int64_t begin = start < 0 ? start + round_up(-start, step) : start, end = std::min(stop, size);
      return PoolWindow{begin, end, count_padding ? stop - start : end - begin};
    });
  }
  return windows;
}

Windows adaptive(std::string_view op, const Tensor& input, const Dims& output_size) {
  Windows windows(op, input, output_size.size());
  const Dims counts = per_dimension(op, "output_size", output_size, windows.rank, 0);
  for (int64_t d = 0; d < windows.rank; ++d) {
    windows.set(d, counts[d], [size = windows.size(d), count = counts[d]](int64_t i) {
      const int64_t begin = i * size / count, end = divide_up((i + 1) * size, count);
      return PoolWindow{begin, end, end - begin};
    });
  }
  if (windows.rank == 3) windows.format = MemoryFormat::Contiguous;
  return windows;
}

enum Move { kGather, kAdd, kAssign };

// Moves elements between full planes and pooled ones, by indices within a plane. `sizes` is the full shape.
// A window that lies wholly in the padding has an index outside the plane, and moves nothing.
Tensor move_by_index(Move move, const Tensor& input, const Tensor& indices, const Dims& sizes, int64_t rank,
                     MemoryFormat format) {
  Recording recording(move == kAssign ? "MaxUnpoolBackward0" : "MaxPoolBackwardBackward0", {input});
  const DType working = compute_dtype(input.dtype());
  const Layout layout(format, sizes, working);
  const Tensor source = layout.of(input, working), places = layout.of(indices, DType::Int64);
  const Tensor result = layout.empty(move == kGather ? indices.sizes() : sizes, working);
  const int64_t channels = layout.channels, positions = plane_size(sizes, rank);
  const int64_t full = positions * channels, pooled = plane_size(indices.sizes(), rank) * channels;
  const int64_t planes = count_elements(Dims(sizes.begin(), sizes.end() - rank)) / channels;
  dispatch<kWideFloats>("max_unpool", working, [&]<class T>() {
    const T* all_from = source.data<T>();
    const int64_t* all_at = places.data<int64_t>();
    T* all_to = result.data<T>();
    const Unlocked unlocked(result.numel(), {source, places, result});
    parallel_for(planes, grain_for(full), [=](int64_t begin, int64_t end) {
      for (int64_t p = begin; p < end; ++p) {
        const T* from = all_from + p * (move == kGather ? full : pooled);
        T* to = all_to + p * (move == kGather ? pooled : full);
        std::fill_n(to, move == kGather ? pooled : full, T{0});
        for (int64_t i = 0, c = 0; i < pooled; ++i, c = c + 1 < channels ? c + 1 : 0) {
          const int64_t position = all_at[p * pooled + i], at = position * channels + c;
          if (position < 0 || position >= positions) [[unlikely]] {
            require(move != kAssign, "max_unpool: index ", position, " is outside an output plane of ", positions,
                    " elements");
          } else if (move == kGather) {
            to[i] = from[at];
          } else {
            to[at] = move == kAdd ? to[at] + from[i] : from[i];
          }
        }
      }
    });
  });
  return recording.save(indices).finish(in_format(result, input.dtype(), format), [=](Backward& b) {
    b.give(0, move_by_index(move == kGather ? kAdd : kGather, b.grad(), b.saved(0), sizes, rank, format));
  });
}

// Gives the maxima, and their indices if those are wanted. pool(result, indices, source, shape) runs on raw memory.
template <class F>
TensorList maxima(const Tensor& input, const Windows& windows, bool wants_indices, F pool) {
  static constexpr const char* kNodes[] = {"MaxPool2DWithIndicesBackward0", "MaxPool3DWithIndicesBackward0"};
  Recording recording(kNodes[windows.rank == 3], {input});
  DType working = working_dtype(input.dtype());
  if (working == DType::Float32 && plane_size(windows.input, windows.rank) > INT32_MAX) working = DType::Float64;
  const Layout layout(windows.format, windows.input, working);
  const Tensor source = layout.of(input, working), result = layout.empty(windows.output, working);
  Tensor indices = wants_indices || recording ? layout.empty(windows.output, DType::Int64) : Tensor();
  dispatch<kPooled>("max_pool", working, [&]<class T>() {
    T *to = result.data<T>(), *from = source.data<T>();
    int64_t* places = indices ? indices.data<int64_t>() : nullptr;
    const Unlocked unlocked(source.numel(), {source, result}, indices);
    pool(to, places, from, windows.shape(layout.channels));
    // A window of padding alone gives int64's lowest number, which a narrower dtype would wrap to 0.
    if (is_in(input.dtype(), set_of(DType::Int8) | set_of(DType::Int16) | set_of(DType::Int32)))
      std::replace(to, to + result.numel(), T(INT64_MIN), T(INT64_MIN >> (64 - 8 * itemsize(input.dtype()))));
  });
  if (wants_indices) indices = in_format(indices, DType::Int64, windows.format);
  const Tensor values = recording.save(indices).finish(
      in_format(result, input.dtype(), windows.format),
      [sizes = windows.input, rank = windows.rank, format = windows.format](Backward& b) {
        b.give(0, on_joined_samples(b.grad(), [&](const Tensor& grad, int64_t count) {
                 Dims wider = sizes;
                 wider[0] *= count;
                 return move_by_index(kAdd, grad, count == 1 ? b.saved(0) : call("cat", TensorList(count, b.saved(0))),
                                      wider, rank, format);
               }));
      });
  return wants_indices ? TensorList{values, indices} : TensorList{values};
}

TensorList maxima(const Tensor& input, const Windows& windows, bool wants_indices) {
  return maxima(input, windows, wants_indices, [](auto... arguments) { max_pool(arguments...); });
}

// Averaging is linear, so it and its adjoint are each other's derivatives.
Tensor average(const Tensor& input, const Windows& windows, bool adjoint = false) {
  Recording recording(windows.rank == 3 ? "AvgPool3DBackward0" : "AvgPool2DBackward0", {input});
  const DType working = working_dtype(input.dtype());
  const Layout layout(windows.format, windows.input, working);
  const Tensor source = layout.of(input, working),
               result = layout.empty(adjoint ? windows.input : windows.output, working);
  dispatch<kPooled>("avg_pool", working, [&]<class T>() {
    T *to = result.data<T>(), *from = source.data<T>();
    const Unlocked unlocked(source.numel() + result.numel(), {source, result});
    if (!adjoint) return average_pool(to, from, windows.shape(layout.channels));
    if constexpr (std::is_floating_point_v<T>) average_pool_backward(to, from, windows.shape(layout.channels));
  });
  const Tensor laid_out = in_format(result, input.dtype(), windows.format);
  if (!recording) return laid_out;
  return recording.finish(laid_out, [windows, adjoint](Backward& b) {
    b.give(0, on_joined_samples(b.grad(), [&](const Tensor& grad, int64_t count) {
             if (count == 1) return average(grad, windows, !adjoint);
             Windows wider = windows;
             wider.input[0] *= count, wider.output[0] *= count;
             return average(grad, wider, !adjoint);
           }));
  });
}

TensorList sliding_max(std::string_view op, const Tensor& input, int64_t rank, const Dims& kernel, const Dims& stride,
                       const Dims& padding, const Dims& dilation, bool ceil_mode, bool wants_indices) {
  const Windows windows = sliding(op, input, rank, kernel, stride, padding, dilation, ceil_mode, false);
  require_dtype(op, input.dtype(), kReals);
  TensorList results = maxima(input, windows, wants_indices);
  // A volume without a batch keeps its channels last too.
  if (rank == 3 && input.dim() == 4 && !input.is_contiguous() && permute(input, {1, 2, 3, 0}).is_contiguous()) {
    const Dims& sizes = windows.output;
    const Dims strides{1, sizes[0] * sizes[2] * sizes[3], sizes[0] * sizes[3], sizes[0]};
    for (Tensor& result : results) result = copy_(empty_strided(sizes, strides, result.dtype()), result);
  }
  return results;
}

Tensor sliding_average(std::string_view op, const Tensor& input, int64_t rank, const Dims& kernel, const Dims& stride,
                       const Dims& padding, bool ceil_mode, bool count_padding, std::optional<int64_t> divisor) {
  Windows windows = sliding(op, input, rank, kernel, stride, padding, {1}, ceil_mode, count_padding);
  require(divisor != 0, op, ": divisor_override may not be zero");
  require_dtype(op, input.dtype(), (rank == 3 ? kWideFloats : kFloats) | set_of(DType::Int64));
  for (int64_t d = 0; d < rank; ++d) {
    require(rank < 3 || windows.size(d) >= kernel[kernel.size() > 1 ? d : 0], op, ": kernel_size ", kernel,
            " is larger than the input of shape ", input.sizes());
    for (PoolWindow& window : windows.along[d]) window.size = !divisor ? window.size : d == 0 ? *divisor : 1;
  }
  if (rank == 3) windows.format = MemoryFormat::Contiguous;
  return average(input, windows);
}

TensorList adaptive_max(std::string_view op, const Tensor& input, const Dims& output_size, bool wants_indices) {
  const Windows windows = adaptive(op, input, output_size);
  require_dtype(op, input.dtype(), kFloats);
  return maxima(input, windows, wants_indices);
}

Tensor adaptive_average(std::string_view op, const Tensor& input, const Dims& output_size) {
  const Windows windows = adaptive(op, input, output_size);
  require_dtype(op, input.dtype(), kFloats);
  return average(input, windows);
}

// `starts` has an int64 tensor for each dimension, of shape (planes, windows): every plane has windows of its own.
TensorList max_from_starts(std::string_view op, const Tensor& input, const Dims& kernel_size,
                           const TensorList& starts) {
  Windows windows(op, input, starts.size());
  const int64_t rank = windows.rank, planes = windows.shape().planes;
  const Dims kernel = per_dimension(op, "kernel_size", kernel_size, rank, 1);
  require_dtype(op, input.dtype(), kFloats);
  windows.format = MemoryFormat::Contiguous;
  std::vector<PoolWindow> all[3];
  for (int64_t d = 0; d < rank; ++d) {
    require(starts[d].dim() == 2 && starts[d].size(0) == planes, op, ": needs starts for ", planes,
            " planes, got shape ", starts[d].sizes());
    windows.set(d, starts[d].size(1), [](int64_t) { return PoolWindow{}; });
    if (sketching()) continue;
    const Tensor values = dense(starts[d], DType::Int64);
    for (int64_t start : Span(values.data<int64_t>(), values.numel())) {
      require(start >= 0 && start <= windows.size(d) - kernel[d], op, ": a window at ", start,
              " lies outside the input; random samples must be from [0, 1)");
      all[d].push_back({start, start + kernel[d], kernel[d]});
    }
  }
  const int64_t full = plane_size(windows.input, rank), pooled = plane_size(windows.output, rank);
  return maxima(input, windows, true, [&]<class T>(T* to, int64_t* places, const T* from, const PoolShape& whole) {
    parallel_for(planes, grain_for(8 * full), [&](int64_t begin, int64_t end) {
      PoolShape shape = whole;
      shape.planes = 1;
      for (int64_t p = begin; p < end; ++p) {
        for (int64_t d = 0; d < rank; ++d)
          shape.axes[3 - rank + d].windows = all[d].data() + p * windows.along[d].size();
        max_pool(to + p * pooled, places + p * pooled, from + p * full, shape);
      }
    });
  });
}

Tensor unpool(std::string_view op, const Tensor& input, const Tensor& indices, const Dims& output_size) {
  const Windows windows(op, input, output_size.size());
  require(indices.dtype() == DType::Int64, op, ": indices must be int64, got ", indices.dtype());
  require(indices.sizes() == input.sizes(), op, ": indices need the input's shape ", input.sizes(), ", got ",
          indices.sizes());
  require_dtype(op, input.dtype(), kFloats);
  Dims sizes(input.sizes().begin(), input.sizes().end() - windows.rank);
  sizes.append(output_size.begin(), output_size.end());
  return move_by_index(kAssign, input, indices, sizes, windows.rank,
                       windows.rank == 2 ? windows.format : MemoryFormat::Contiguous);
}

const Family family([] {
  def("_sliding_max(name, input, rank, kernel_size, stride, padding, dilation, ceil_mode, return_indices)", sliding_max,
      kFunction)
      .kind("samples");
  def("_sliding_average(name, input, rank, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor)",
      sliding_average, kFunction)
      .kind("samples linear");
  def("_adaptive_max(name, input, output_size, return_indices)", adaptive_max, kFunction).kind("samples");
  def("_adaptive_average(name, input, output_size)", adaptive_average, kFunction).kind("samples linear");
  def("_max_from_starts(name, input, kernel_size, starts)", max_from_starts, kFunction);
  def("_unpool(name, input, indices, output_size)", unpool, kFunction).kind("samples linear");
});

}  // namespace
}  // namespace tt
