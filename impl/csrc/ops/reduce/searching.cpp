// The kernels behind searchsorted, histograms, unique and hash_tensor.
#include <numeric>

#include "ops/framework/lanes.h"

namespace tt {
namespace {

// Each row of `values` is looked up in its own row of `sorted`, or all in the only one. NaN lands past the end.
template <bool right, class T>
void find_places(int64_t* out, const T* sorted, int64_t n, const T* values, int64_t count) {
  // Several searches advance together, so that their waits for memory overlap.
  constexpr int kWays = 8;
  for (int64_t start = 0; start < count; start += kWays) {
    T value[kWays];
    int64_t low[kWays] = {}, high[kWays];
    for (int j = 0; j < kWays; ++j) value[j] = values[std::min(start + j, count - 1)], high[j] = n;
    for (int64_t left = n; left > 0; left /= 2) {
      for (int j = 0; j < kWays; ++j) {
        const int64_t middle = (low[j] + high[j]) >> 1;
        const T probe = sorted[std::min(middle, n - 1)];
        const int64_t is_after = -int64_t{!(right ? probe > value[j] : probe >= value[j]) & (low[j] < high[j])};
        low[j] += (middle + 1 - low[j]) & is_after;
        high[j] += (middle - high[j]) & ~is_after;
      }
    }
    std::copy_n(low, std::min<int64_t>(kWays, count - start), out + start);
  }
}

Tensor sorted_places(const Tensor& sequence, const Tensor& input, bool right) {
  const NoGrad no_grad;
  require(sequence.dim() == 1 || (sequence.dim() > 1 && sequence.dim() == input.dim() &&
                                  std::equal(input.sizes().begin(), input.sizes().end() - 1, sequence.sizes().begin())),
          "searchsorted: expected one sequence, or one for each row of values; got shapes ", sequence.sizes(), " and ",
          input.sizes());
  require_dtype("searchsorted", input.dtype(), kReals);
  const DType dtype = is_floating(input.dtype()) ? compute_dtype(input.dtype()) : DType::Int64;
  const Tensor sorted = dense(sequence, dtype), values = dense(input, dtype);
  const Tensor result = empty(input.sizes(), DType::Int64);
  const int64_t n = sorted.size(-1), width = sorted.dim() > 1 ? values.size(-1) : values.numel();
  dispatch<kWideFloats | set_of(DType::Int64)>("searchsorted", dtype, [&]<class T>() {
    int64_t* out = result.data<int64_t>();
    const T *rows = sorted.data<T>(), *data = values.data<T>();
    const Unlocked unlocked(values.numel(), {result, sorted, values});
    parallel_for(values.numel(), grain_for(8), [&](int64_t begin, int64_t end) {
      for (int64_t count; begin < end; begin += count) {
        count = std::min(width - begin % width, end - begin);
        (right ? find_places<true, T> : find_places<false, T>)(out + begin, rows + begin / width * n, n, data + begin,
                                                               count);
      }
    });
  });
  return result;
}

// The bin of each value among evenly spaced edges: a guess, then corrected. A value outside them gets any bin.
Tensor even_bins(const Tensor& given_edges, const Tensor& input) {
  const NoGrad no_grad;
  const Tensor edges = dense(given_edges, compute_dtype(input.dtype())), values = dense(input, edges.dtype());
  const Tensor result = empty(input.sizes(), DType::Int64);
  require(edges.numel() > 1, "histogram: expected two or more edges");
  dispatch<kWideFloats>("histogram", values.dtype(), [&]<class T>() {
    int64_t* out = result.data<int64_t>();
    const T *edge = edges.data<T>(), *data = values.data<T>();
    const int64_t last = edges.numel() - 2;
    const double scale = (last + 1) / (double{edge[last + 1]} - edge[0]);
    const Unlocked unlocked(values.numel(), {result, edges, values});
    parallel_for(values.numel(), grain_for(2), [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double guess = (double{data[i]} - edge[0]) * scale;
        int64_t bin = guess > 0 ? std::min<double>(guess, last) : 0;
        while (bin > 0 && data[i] < edge[bin]) --bin;
        while (bin < last && data[i] >= edge[bin + 1]) ++bin;
        out[i] = bin;
      }
    });
  });
  return result;
}

// The indices that put the rows of a matrix in dictionary order, with NaN last.
Tensor row_order(const Tensor& input) {
  const NoGrad no_grad;
  require(input.dim() == 2, "unique: expected a matrix, got shape ", input.sizes());
  const Tensor rows = dense(input, is_floating(input.dtype()) ? DType::Float64 : DType::Int64);
  const int64_t count = rows.size(0), width = rows.size(1);
  const Tensor order = empty({count}, DType::Int64);
  dispatch<set_of(DType::Float64, DType::Int64)>("unique", rows.dtype(), [&]<class T>() {
    int64_t* out = order.data<int64_t>();
    const T* data = rows.data<T>();
    const Unlocked unlocked(rows.numel(), {order, rows});
    std::iota(out, out + count, 0);
    std::sort(out, out + count, [=](int64_t a, int64_t b) {
      for (int64_t j = 0; j < width; ++j) {
        const T x = data[a * width + j], y = data[b * width + j];
        if (x < y || x > y) return x < y;  // A NaN ties with everything, as in PyTorch.
      }
      return false;
    });
  });
  return order;
}

// The exclusive or of the elements, each widened to 64 bits.
Tensor hash_tensor(const Tensor& input, const MaybeDims& dims, bool keepdim, int64_t mode) {
  const NoGrad no_grad;
  require(mode == 0, "hash_tensor: the only mode is 0, got ", mode);
  const Reduction reduction("hash_tensor", input, dims.value_or(Dims()), keepdim);
  if (reduction.lanes.length == 0)
    throw_error(dims && !dims->empty() ? IndexError : RuntimeError,
                {"hash_tensor: there is nothing to hash in shape ", input.sizes(), "; name a dim that is not empty"});
  require_dtype("hash_tensor", input.dtype(), kBool | kReals);
  const Tensor block = reduction.block(input, is_floating(input.dtype()) ? DType::Float64 : DType::Int64);
  const Tensor result = empty(reduction.sizes, DType::UInt64);
  if (sketching()) return result;
  fold<uint64_t>(
      reduction.lanes, result.data<uint64_t>(), block.data<uint64_t>(), 0, [](uint64_t x, int64_t) { return x; },
      std::bit_xor());
  return result;
}

const Family family([] {
  def("_sorted_places(sorted_sequence, input, right)", sorted_places, kFunction);
  def("_even_bins(edges, input)", even_bins, kFunction);
  def("_row_order(input)", row_order, kFunction);
  def("hash_tensor(input, dim=None, *, keepdim=False, mode=0)", hash_tensor, kCommon | kOut).kind("reduction");
});

}  // namespace
}  // namespace tt
