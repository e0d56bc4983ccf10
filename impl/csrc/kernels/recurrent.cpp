// Sequences in a batch never meet, so while the weight fits a core's cache each thread takes some of them through all
// steps, and no thread waits for another. A larger weight is shared out by the matrix product, step by step.
#include "kernels/recurrent.h"

#include <algorithm>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/gemm.h"
#include "kernels/rounding.h"
#include "kernels/tiles.h"

namespace tt {
namespace {

// The k × n right-hand side of every step's product, packed once if that pays.
template <class T>
class StepProduct {
 public:
  StepProduct(Matrix<const T> weight, int64_t k, int64_t n, int64_t steps)
      : weight_(weight),
        k_(k),
        n_(n),
        panel_(tuned<TileKernels<T>>().panel_width),
        packed_(steps >= 4 && k * n * int64_t{sizeof(T)} <= 2 * panel_cache_bytes()),
        panels_(packed_ ? round_up(n, panel_) * k : 0) {
    if (packed_) pack_panels(panels_.data(), weight.data, weight.row_stride, weight.column_stride, k, n);
  }

  // Calls body(first, last) on ranges of the batch.
  template <class F>
  void share(int64_t batch, int64_t steps, F&& body) const {
    const int64_t worthwhile = std::clamp<int64_t>(batch * steps * k_ * n_ >> 19, 1, divide_up(batch, 4));
    const int64_t parts = packed_ ? std::min<int64_t>(num_threads(), worthwhile) : 1;
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) { body(batch * begin / parts, batch * end / parts); });
  }

  // c = a × weight + bias, or with `accumulate` c += a × weight.
  void run(int64_t rows, const T* a, T* c, const T* bias, bool accumulate) const {
    const T beta = bias || accumulate;
    if (!packed_) return gemm<T>({rows, n_, k_, {a, k_, 1}, weight_, {c, n_, 1}, 1, beta, bias});
    tuned<TileKernels<T>>().multiply(
        {rows, n_, k_, a, k_, 1, panels_.data(), k_ * panel_, panel_, c, n_, 1, beta, bias ? bias : c, bias ? 0 : n_});
  }

 private:
  Matrix<const T> weight_;
  int64_t k_, n_, panel_;
  bool packed_;
  Scratch<T> panels_;
};

// Calls body(row, count) for each step at which some of the sequences in [first, last) have rows.
template <class T, class F>
void for_each_step(const Scan<T>& scan, bool backwards, int64_t first, int64_t last, F&& body) {
  int64_t start = 0;
  for (int64_t t = 0; backwards && t < scan.steps; ++t) start += scan.sizes[t];
  for (int64_t i = 0; i < scan.steps; ++i) {
    const int64_t size = scan.sizes[backwards ? scan.steps - 1 - i : i];
    if (backwards) start -= size;
    if (size > first) body(start + first, std::min(size, last) - first);
    if (!backwards) start += size;
  }
}

}  // namespace

template <class T>
void scan_forward(const Scan<T>& scan, const T* driven, const T* bias, T* output, T* trace) {
  const int64_t width = scan.width, gates = gate_count(scan.cell) * width, traced = trace_count(scan.cell) * width;
  const StepProduct<T> product({scan.weight, 1, width}, width, gates, scan.steps);
  const auto finish = tuned<CellKernels<T>>().forward;
  product.share(scan.sizes[0], scan.steps, [&](int64_t first, int64_t last) {
    Scratch<T> mixed((last - first) * gates), unwanted(traced);
    for_each_step(scan, scan.reverse, first, last, [&](int64_t row, int64_t count) {
      product.run(count, scan.hidden + first * width, mixed.data(), bias, false);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t state = (first + i) * width;
        finish(scan.cell, width, driven + (row + i) * gates, &mixed[i * gates], scan.hidden + state,
               scan.memory ? scan.memory + state : nullptr, output + (row + i) * width,
               trace ? trace + (row + i) * traced : unwanted.data());
      }
    });
  });
}

template <class T>
void scan_backward(const Scan<T>& scan, const T* trace, const T* output, T* driven, T* mixed) {
  const int64_t width = scan.width, gates = gate_count(scan.cell) * width, traced = trace_count(scan.cell) * width;
  const StepProduct<T> product({scan.weight, width, 1}, gates, width, scan.steps);
  const auto start = tuned<CellKernels<T>>().backward;
  product.share(scan.sizes[0], scan.steps, [&](int64_t first, int64_t last) {
    for_each_step(scan, !scan.reverse, first, last, [&](int64_t row, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t state = (first + i) * width;
        start(scan.cell, width, trace + (row + i) * traced, output + (row + i) * width, scan.hidden + state,
              scan.memory ? scan.memory + state : nullptr, driven + (row + i) * gates, mixed + (row + i) * gates);
      }
      product.run(count, mixed + row * gates, scan.hidden + first * width, nullptr, true);
    });
  });
}

template void scan_forward(const Scan<float>&, const float*, const float*, float*, float*);
template void scan_forward(const Scan<double>&, const double*, const double*, double*, double*);
template void scan_backward(const Scan<float>&, const float*, const float*, float*, float*);
template void scan_backward(const Scan<double>&, const double*, const double*, double*, double*);

}  // namespace tt
