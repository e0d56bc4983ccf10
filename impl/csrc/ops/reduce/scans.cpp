// Running sums, products and extremes.
#include <cmath>

#include "kernels/cast.h"
#include "ops/framework/lanes.h"
#include "ops/pointwise/building_blocks.h"

namespace tt {
namespace {

// out[i] = step(out[i - 1], data[i]) down each lane, with the running value kept as an A.
template <class A, class T, class Step>
void scan(const Lanes& lanes, T* out, const T* data, Step step) {
  if (lanes.length == 0) return;
  lanes.for_each_piece(1, [&](const Piece piece) {
    const T* __restrict from = data + piece.start;
    T* __restrict to = out + piece.start;
    const auto first = [&](T x) {
      if constexpr (requires { Step::kStart; } && is_complex_v<T>) return T(step(A(Step::kStart), A(x)));
      return x;
    };
    if (piece.stride == 1) {
      A running = A(to[0] = first(from[0]));
      for (int64_t i = 1; i < piece.rows; ++i) to[i] = T(running = step(running, A(from[i])));
      return;
    }
    const Scratch<A> scratch(piece.columns);
    A* __restrict running = scratch.data();
    for (int64_t j = 0; j < piece.columns; ++j) running[j] = A(to[j] = first(from[j]));
    for (int64_t i = 1; i < piece.rows; ++i) {
      from += piece.stride, to += piece.stride;
      for (int64_t j = 0; j < piece.columns; ++j) to[j] = T(running[j] = step(running[j], A(from[j])));
    }
  });
}

// The same for 16-bit floats, a short stretch of which is widened at a time. As in PyTorch, the running value is a
// float.
template <class Step>
void scan_narrow(const Lanes& lanes, uint16_t* out, const uint16_t* data, DType dtype, Step step) {
  if (lanes.length == 0) return;
  lanes.for_each_piece(1, [&](const Piece piece) {
    const bool is_lane = piece.stride == 1;
    const int64_t total = is_lane ? piece.rows : piece.rows * piece.stride, advance = is_lane ? 256 : piece.stride;
    float terms[Piece::kMostColumns], totals[Piece::kMostColumns], running = 0;
    for (int64_t at = 0; at < total; at += advance) {
      const int64_t n = is_lane ? std::min(advance, total - at) : piece.columns;
      cast_run(terms, DType::Float32, 4, data + piece.start + at, dtype, 2, n);
      if (is_lane) {
        totals[0] = running = at ? step(running, terms[0]) : terms[0];
        for (int64_t i = 1; i < n; ++i) totals[i] = running = step(running, terms[i]);
      } else if (at) {
        for (int64_t j = 0; j < n; ++j) totals[j] = step(totals[j], terms[j]);
      } else {
        std::copy_n(terms, n, totals);
      }
      cast_run(out + piece.start + at, dtype, 2, totals, DType::Float32, 4, n);
    }
  });
}

template <DTypeSet dtypes, class Step>
Tensor scanned(const char* op, const Tensor& input, int64_t dim, DType dtype, Step step) {
  const bool is_narrow = is_in(dtype, kHalves);
  const Tensor block = dense(to(input, dtype), is_narrow ? dtype : arithmetic_dtype(dtype)),
               result = empty(input.sizes(), block.dtype());
  const Lanes lanes(input.sizes(), dim);
  dispatch<dtypes>(op, compute_dtype(block.dtype()), [&]<class T>() {
    using Wide = std::conditional_t<is_complex_v<T>, Complex128, std::conditional_t<std::is_integral_v<T>, T, double>>;
    T* out = result.data<T>();
    const T* data = block.data<T>();
    const Unlocked unlocked(block.numel(), {result, block});
    if constexpr (std::is_same_v<T, float>) {
      if (is_narrow)
        return scan_narrow(lanes, reinterpret_cast<uint16_t*>(out), reinterpret_cast<const uint16_t*>(data), dtype,
                           step);
    }
    scan<Wide>(lanes, out, data, step);
  });
  return to(result, dtype);
}

DType total_dtype(const char* op, const Tensor& input, MaybeDType wanted) {
  const DType dtype = wanted.value_or(is_inexact(input.dtype()) ? input.dtype() : DType::Int64);
  require_dtype(op, dtype, kNumbers);
  return dtype;
}

Tensor cumsum(const Tensor& input, int64_t dim, MaybeDType dtype) {
  if (is_seen(input)) return call("cumsum", input, dim, dtype);
  dim = wrap_dim("cumsum", dim, input.dim());
  Recording recording("CumsumBackward0", {input});
  const Tensor result = scanned<kArithmetic>("cumsum", input, dim, total_dtype("cumsum", input, dtype), std::plus());
  return recording.finish(result, [dim](Backward& b) {
    const Tensor grad = to(b.grad(), promote_types(b.grad().dtype(), b.input(0).dtype));
    b.give(0, call("flip", cumsum(call("flip", grad, dim), dim, {}), dim));
  });
}

// The derivatives of this and the next are in Python.
Tensor cumprod(const Tensor& input, int64_t dim, MaybeDType dtype) {
  return scanned<kArithmetic>("cumprod", input, wrap_dim("cumprod", dim, input.dim()),
                              total_dtype("cumprod", input, dtype), [](auto a, auto b) { return times(a, b); });
}

struct LogAddExp {
  // A complex scan starts from here, so that a term of no size leaves no phase behind.
  static constexpr double kStart = -INFINITY;

  double operator()(double a, double b) const {
    if (a == b && std::isinf(a)) return a;
    return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  }
  Complex128 operator()(Complex128 a, Complex128 b) const {
    if (a != a || b != b) return {NAN, NAN};
    const Complex128 low = b.real() < a.real() ? b : a, high = b.real() < a.real() ? a : b;
    if (low.real() == high.real() && std::isinf(low.real()))
      return low.real() < 0 ? low : std::log(std::exp(low) + std::exp(high));
    return high + std::log(1.0 + std::exp(low - high));
  }
};

Tensor logcumsumexp(const Tensor& input, int64_t dim) {
  dim = wrap_dim("logcumsumexp", dim, input.dim());
  if (input.dim() == 0 || input.numel() == 0) return clone(input, MemoryFormat::Contiguous);
  require_dtype("logcumsumexp", input.dtype(), kInexact);
  return scanned<kWideFloats | kComplex>("logcumsumexp", input, dim, input.dtype(), LogAddExp());
}

// NaN beats every number, and the last of equals wins.
TensorList running_extreme(const char* op, const char* node, const Tensor& input, int64_t dim, bool largest) {
  dim = wrap_dim(op, dim, input.dim());
  if (input.dim() && input.numel()) require_dtype(op, input.dtype(), kBool | kReals);
  const Tensor indices = zeros(input.sizes(), DType::Int64);
  if (input.numel() > 1) {
    const Tensor block = dense(detach(input), ordered_dtype(input.dtype()));
    dispatch<kOrdered>(op, block.dtype(), [&]<class T>() {
      int64_t* out = indices.data<int64_t>();
      const T* data = block.data<T>();
      const Unlocked unlocked(block.numel(), {indices, block});
      Lanes(input.sizes(), dim).for_each_piece(1, [&](const Piece piece) {
        for (int64_t first = piece.start; first < piece.start + piece.columns; ++first) {
          T best = data[first];
          for (int64_t i = 0, row = 0; i < piece.rows; ++i) {
            const T x = data[first + i * piece.stride];
            if (x != x || (largest ? x >= best : x <= best)) best = x, row = i;
            out[first + i * piece.stride] = row;
          }
        }
      });
    });
  }
  return picked(node, input, dim, indices);
}

const Family family([] {
  def("cumsum(input, dim, *, dtype=None)", cumsum, kCommon | kInplace | kOut).kind("along linear");
  def("cumprod(input, dim, *, dtype=None)", cumprod, kCommon | kInplace | kOut).kind("along");
  def("logcumsumexp(input, dim)", logcumsumexp, kCommon | kOut).kind("along");
  def(
      "cummax(input, dim) -> (values, indices)",
      [](const Tensor& input, int64_t dim) { return running_extreme("cummax", "CummaxBackward0", input, dim, true); },
      kCommon | kOut)
      .kind("along");
  def(
      "cummin(input, dim) -> (values, indices)",
      [](const Tensor& input, int64_t dim) { return running_extreme("cummin", "CumminBackward0", input, dim, false); },
      kCommon | kOut)
      .kind("along");
});

}  // namespace
}  // namespace tt
