// The fused loop of a recurrent layer. torchtwin/_ops/nn/recurrent.py has the public ops and joins these two.
#include "kernels/recurrent.h"

#include "ops/framework/basic.h"

namespace tt {
namespace {

struct Layout {
  Cell cell;
  int64_t rows = 0, batch, width, gates, traced;
  DType dtype;

  Layout(int64_t number, const Dims& sizes, const Tensor& weight) : cell(Cell(number)), dtype(weight.dtype()) {
    require(number >= 0 && number < 4 && !sizes.empty(), "recurrent layer: needs a known cell and at least one step");
    batch = sizes[0], width = weight.size(-1), gates = gate_count(cell) * width, traced = trace_count(cell) * width;
    for (int64_t t = 0; t < sizes.size(); ++t) {
      require(sizes[t] >= 0 && sizes[t] <= sizes[t ? t - 1 : 0], "recurrent layer: batch sizes must not grow: ", sizes);
      rows += sizes[t];
    }
  }

  Tensor checked(const char* name, const Tensor& tensor, const Dims& sizes) const {
    require(bool(tensor), "recurrent layer: ", name, " is missing");
    require(tensor.sizes() == sizes && tensor.dtype() == dtype, "recurrent layer: ", name, " needs ", dtype,
            " of shape ", sizes, ", but is ", tensor.dtype(), " of shape ", tensor.sizes());
    return dense(tensor);
  }

  // A state, or its gradient, for a kernel to update.
  Tensor state(const Tensor& given) const {
    return given ? clone(checked("the state", given, {batch, width})) : zeros({batch, width}, dtype);
  }
};

// The outputs, and the final hidden state and memory. `trace` is resized and filled for backward.
TensorList scan(int64_t cell, const Tensor& driven, const Dims& sizes, const Tensor& hidden,
                const OptionalTensor& memory, const Tensor& w_hh, const OptionalTensor& b_hh, bool reverse,
                const OptionalTensor& trace) {
  NoGrad unrecorded;
  const Layout layout(cell, sizes, w_hh);
  const Tensor weight = layout.checked("the recurrent weight", w_hh, {layout.gates, layout.width});
  const Tensor bias = b_hh ? layout.checked("the recurrent bias", b_hh, {layout.gates}) : Tensor();
  const Tensor input = layout.checked("the projected input", driven, {layout.rows, layout.gates});
  const TensorList results{empty({layout.rows, layout.width}, layout.dtype), layout.state(hidden),
                           layout.state(memory)};
  if (trace) resize(layout.checked("a fresh trace", trace, {0}), {layout.rows, layout.traced}, {layout.traced, 1});
  dispatch<kWideFloats>("recurrent layer", layout.dtype, [&]<class T>() {
    if (input.numel() == 0) return;
    const Scan<T> job{layout.cell, layout.width,     sizes.size(),         sizes.data(),
                      reverse,     weight.data<T>(), results[1].data<T>(), results[2].data<T>()};
    const T *from = input.data<T>(), *offsets = bias ? bias.data<T>() : nullptr;
    T *output = results[0].data<T>(), *kept = trace ? trace.data<T>() : nullptr;
    Unlocked unlocked(input.numel() * layout.width, {input, weight, bias ? bias : weight});
    scan_forward(job, from, offsets, output, kept);
  });
  return results;
}

// The gradients of both shares of the gates, and of the first hidden state and memory.
TensorList scan_gradients(int64_t cell, const OptionalTensor& output, const OptionalTensor& hidden,
                          const OptionalTensor& memory, const Tensor& trace, const Dims& sizes, const Tensor& w_hh,
                          bool reverse) {
  NoGrad unrecorded;
  const Layout layout(cell, sizes, w_hh);
  const Tensor weight = layout.checked("the recurrent weight", w_hh, {layout.gates, layout.width});
  const Tensor kept = layout.checked("the trace", trace, {layout.rows, layout.traced});
  const Dims shape{layout.rows, layout.width};
  const Tensor seed = output ? layout.checked("the gradient", output, shape) : zeros(shape, layout.dtype);
  const Tensor driven = empty({layout.rows, layout.gates}, layout.dtype);
  const TensorList results{driven, layout.cell == Cell::Gru ? empty_like(driven) : driven, layout.state(hidden),
                           layout.state(memory)};
  dispatch<kWideFloats>("recurrent layer", layout.dtype, [&]<class T>() {
    if (driven.numel() == 0) return;
    const Scan<T> job{layout.cell, layout.width,     sizes.size(),         sizes.data(),
                      reverse,     weight.data<T>(), results[2].data<T>(), results[3].data<T>()};
    const T *traced = kept.data<T>(), *from = seed.data<T>();
    T *of_driven = driven.data<T>(), *of_mixed = results[1].data<T>();
    Unlocked unlocked(driven.numel() * layout.width, {kept, seed, weight});
    scan_backward(job, traced, from, of_driven, of_mixed);
  });
  return results;
}

const Family family([] {
  def("_scan(cell, driven, sizes, hidden, memory, w_hh, b_hh, reverse, trace)", scan, kFunction);
  def("_scan_backward(cell, output, hidden, memory, trace, sizes, w_hh, reverse)", scan_gradients, kFunction);
});

}  // namespace
}  // namespace tt
