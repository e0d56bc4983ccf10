// Copies that reverse, rotate, repeat or blank out parts of a tensor.
#include <cstring>

#include "base/parallel.h"
#include "core/map.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

template <class T>
void copy_backwards(T* __restrict to, const T* last, int64_t n) {
  constexpr int64_t kBlock = 32 / sizeof(T);
  int64_t k = 0;
  for (; k + kBlock <= n; k += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) to[k + i] = last[-k - i];
  }
  for (; k < n; ++k) to[k] = last[-k];
}

Tensor flip(const Tensor& input, const Dims& dims) {
  if (is_seen(input)) return call("flip", input, dims);
  const Dims flipped = wrap_dims("flip", dims, input.dim());
  Recording recording("FlipBackward0", {input});
  const Tensor result = empty_like(input);
  if (result.numel() && !sketching()) {
    StridedLoop::Operand source = loop_operand(input, input.sizes());
    for (int64_t d : input.dim() ? flipped : Dims()) {
      source.data = static_cast<char*>(source.data) + (input.sizes()[d] - 1) * source.strides[d] * source.itemsize;
      source.strides[d] *= -1;
    }
    const StridedLoop walk(input.sizes(), {loop_operand(result, input.sizes()), source});
    dispatch_size(input.dtype(), [&]<class T>() {
      const Unlocked unlocked(walk.count(), {result, input});
      parallel_for(walk.count(), kGrain, [&](int64_t begin, int64_t end) {
        walk.for_each_run(begin, end, [](char* const* data, const int64_t* steps, int64_t n) {
          T* __restrict to = reinterpret_cast<T*>(data[0]);
          const T* from = reinterpret_cast<T*>(data[1]);
          const int64_t step = steps[1] / int64_t{sizeof(T)};
          if (step == 1) return void(std::copy_n(from, n, to));
          if (step == -1) return copy_backwards(to, from, n);
          for (int64_t k = 0; k < n; ++k) to[k] = from[k * step];
        });
      });
    });
  }
  return recording.finish(result, [flipped](Backward& b) { b.give(0, flip(resolved(b.grad()), flipped)); });
}

// Writes the blocks from `begin` to `end` along dimension d, from their places before the shifts.
void roll_blocks(char* to, const char* from, const Dims& sizes, const Dims& bytes, const Dims& shifts, int64_t d,
                 int64_t begin, int64_t end) {
  const int64_t size = sizes[d], shift = shifts[d], step = bytes[d];
  if (d + 1 == shifts.size()) {
    const int64_t wrap = std::clamp(shift, begin, end);
    if (begin < wrap) std::memcpy(to + begin * step, from + (begin + size - shift) * step, (wrap - begin) * step);
    if (wrap < end) std::memcpy(to + wrap * step, from + (wrap - shift) * step, (end - wrap) * step);
    return;
  }
  for (int64_t i = begin; i < end; ++i) {
    const int64_t source = i < shift ? i + size - shift : i - shift;
    roll_blocks(to + i * step, from + source * step, sizes, bytes, shifts, d + 1, 0, sizes[d + 1]);
  }
}

// Rolls along several dimensions in one pass, into a contiguous result.
Tensor rolled(const Tensor& input, const Dims& given_shifts, const Dims& dims) {
  require(given_shifts.size() == dims.size() && input.dim() > 0 && input.dim() <= 64,
          "roll: needs a shift for each dimension, and a tensor of 1 to 64 dimensions");
  Dims shifts(input.dim()), undoing;
  for (int64_t i = 0; i < dims.size(); ++i) {
    const int64_t d = wrap_dim("roll", dims[i], input.dim()), size = std::max<int64_t>(input.size(d), 1);
    shifts[d] = (shifts[d] + given_shifts[i] % size + size) % size;
    undoing.push_back(-(given_shifts[i] % size));
  }
  while (shifts.size() > 1 && shifts.back() == 0) shifts.pop_back();
  Recording recording("RollBackward0", {input});
  const Tensor source = dense(input), result = empty(input.sizes(), input.dtype());
  if (result.numel() && !sketching()) {
    Dims bytes = result.strides();
    for (int64_t& step : bytes) step *= input.itemsize();
    const Dims sizes = input.sizes();
    int64_t first = 0;
    while (first + 1 < shifts.size() && sizes[first] == 1) ++first;
    const char* const from = source.data();
    char* const to = result.data();
    const Unlocked unlocked(result.numel(), {source, result});
    parallel_for(sizes[first], grain_for(bytes[first] / 8),
                 [&](int64_t begin, int64_t end) { roll_blocks(to, from, sizes, bytes, shifts, first, begin, end); });
  }
  return recording.finish(result, [undoing, dims](Backward& b) { b.give(0, call("roll", b.grad(), undoing, dims)); });
}

Tensor repeat(const Tensor& input, const Dims& repeats) {
  const int64_t lead = repeats.size() - input.dim();
  require(lead >= 0, "repeat: ", repeats, " has fewer dimensions than the tensor's shape ", input.sizes());
  // Each dimension is seen as two: the copies, then the input's own.
  Dims sizes, single, copies;
  for (int64_t d = 0; d < repeats.size(); ++d) {
    const int64_t size = d < lead ? 1 : input.sizes()[d - lead];
    require(repeats[d] >= 0, "repeat: the counts must not be negative, got ", repeats);
    sizes.push_back(count_elements({repeats[d], size}));
    single.push_back(1), single.push_back(size);
    copies.push_back(repeats[d]), copies.push_back(size);
  }
  Recording recording("RepeatBackward0", {input});
  const Tensor result = empty(sizes, input.dtype(), input.is_meta());
  if (result.numel()) copy_(view(result, copies), view(input, single));
  return recording.finish(result, [single, copies](Backward& b) {
    // With nothing to sum, a leaf would adopt a view of the caller's gradient, and later add into it.
    const Tensor grad = single == copies ? clone(b.grad()) : b.grad();
    b.give(0, reshape(sum_to(reshape(grad, copies), single), b.input(0).sizes));
  });
}

template <bool is_upper>
Tensor triangle(const Tensor& input, int64_t diagonal) {
  if (is_seen(input)) return call(is_upper ? "triu" : "tril", input, diagonal);
  require(input.dim() >= 2, is_upper ? "triu" : "tril", ": expected at least 2 dimensions, got shape ", input.sizes());
  Recording recording(is_upper ? "TriuBackward0" : "TrilBackward0", {input});
  const Tensor source = dense(input), result = empty(input.sizes(), input.dtype());
  if (result.numel() && !sketching()) {
    const int64_t rows = input.size(-2), columns = input.size(-1), size = input.itemsize(), width = columns * size;
    const int64_t shift = std::clamp(diagonal, -rows, columns) + !is_upper;
    const char* from = source.data();
    char* to = result.data();
    const Unlocked unlocked(result.numel(), {result, source});
    parallel_for(result.numel() / columns, 4 * grain_for(columns), [=](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t start = row * width, cut = std::clamp<int64_t>(row % rows + shift, 0, columns) * size;
        const int64_t kept = is_upper ? start + cut : start, length = is_upper ? width - cut : cut;
        std::memcpy(to + kept, from + kept, length);
        std::memset(to + (is_upper ? start : start + cut), 0, width - length);
      }
    });
  }
  return recording.finish(result, [diagonal](Backward& b) { b.give(0, triangle<is_upper>(b.grad(), diagonal)); });
}

// Each index of `counts`, as many times as it says.
Tensor repeated_indices(const Tensor& given) {
  const Tensor counts = dense(given, DType::Int64);
  int64_t total = 0;
  for (int64_t count : Span(counts.data<int64_t>(), counts.numel())) {
    require(count >= 0, "repeat_interleave: the counts must not be negative, got ", count);
    require(!__builtin_add_overflow(total, count, &total), "repeat_interleave: the result is too long");
  }
  const Tensor result = empty({total}, DType::Int64);
  const int64_t* count = counts.data<int64_t>();
  int64_t* out = result.data<int64_t>();
  for (int64_t i = 0; i < counts.numel(); ++i) out = std::fill_n(out, count[i], i);
  return to(result, given.dtype());
}

const Family family([] {
  def("flip(input, dims)", flip, kCommon).kind("along linear");
  def("_rolled(input, shifts, dims)", rolled, kFunction).kind("along linear");
  def("repeat(input, repeats)", repeat, kMethod | kAnyTensor).kind("linear");
  def("tril(input, diagonal=0)", triangle<false>, kCommon | kInplace | kOut).kind("leading linear");
  def("triu(input, diagonal=0)", triangle<true>, kCommon | kInplace | kOut).kind("leading linear");
  def("_repeated_indices(counts)", repeated_indices, kFunction).kind("dynamic");
});

}  // namespace
}  // namespace tt
