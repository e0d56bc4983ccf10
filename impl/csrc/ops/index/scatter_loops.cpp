#include "ops/index/scatter_loops.h"

#include <atomic>

#include "base/parallel.h"
#include "core/map.h"
#include "kernels/cast.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

// Over the values, the tensor at index 0, and the index.
StridedLoop walk_of(const Tensor& values, const Tensor& tensor, int64_t dim, const Tensor& index) {
  Dims strides = tensor.dim() ? tensor.strides() : Dims(values.dim());
  if (values.dim()) strides[dim] = 0;
  return StridedLoop(values.sizes(), {loop_operand(values, values.sizes()),
                                      {tensor.data(), strides, tensor.itemsize()},
                                      loop_operand(index, values.sizes())});
}

// The indexed dimension: its size, and the bytes between its elements.
struct Axis {
  uint64_t size;
  int64_t jump;
};

using Run = bool (*)(char* const* data, const int64_t* steps, int64_t n, Axis axis);

// Calls Visit()(value, element of the tensor) along a run. Stops at an index out of range, and then gives false.
template <class T, class Visit>
bool visit_run(char* const* data, const int64_t* steps, int64_t n, Axis axis) {
  char *values = data[0], *tensor = data[1], *index = data[2];
  const int64_t value_step = steps[0], tensor_step = steps[1], index_step = steps[2];
  if (index_step == 0 && value_step == sizeof(T) && tensor_step == sizeof(T)) {
    const uint64_t i = *reinterpret_cast<uint64_t*>(index);
    if (i >= axis.size) return false;
    T* __restrict value = reinterpret_cast<T*>(values);
    T* __restrict element = reinterpret_cast<T*>(tensor + i * axis.jump);
    for (int64_t k = 0; k < n; ++k) Visit()(value[k], element[k]);
    return true;
  }
  for (; n > 0; --n, values += value_step, tensor += tensor_step, index += index_step) {
    const uint64_t i = *reinterpret_cast<uint64_t*>(index);
    if (i >= axis.size) return false;
    Visit()(*reinterpret_cast<T*>(values), *reinterpret_cast<T*>(tensor + i * axis.jump));
  }
  return true;
}

Axis axis_of(const Tensor& tensor, int64_t dim) {
  return {uint64_t(tensor.size(dim)), tensor.stride(dim) * tensor.itemsize()};
}

struct Read {
  void operator()(auto& value, const auto& element) const { value = element; }
};

// Reads `rows` whole rows of `bytes`, each by one index. Gives false at an index out of range.
bool read_rows(char* const* data, const int64_t* row_steps, int64_t rows, int64_t bytes, Axis axis) {
  constexpr int64_t kAhead = 8;
  const auto index = [&](int64_t row) { return *reinterpret_cast<uint64_t*>(data[2] + row * row_steps[2]); };
  const auto source = [&](int64_t row) { return data[1] + row * row_steps[1] + index(row) * axis.jump; };
  for (int64_t row = 0; row < rows; ++row) {
    if (index(row) >= axis.size) return false;
    if (row + kAhead < rows && index(row + kAhead) < axis.size) __builtin_prefetch(source(row + kAhead));
    move_bytes(data[0] + row * row_steps[0], source(row), bytes);
  }
  return true;
}

bool read_along(const StridedLoop& walk, DType dtype, Axis axis) {
  std::atomic<bool> is_in_range = true;
  const int64_t length = walk.run_length(), size = itemsize(dtype);
  if (walk.step(0) == size && walk.step(1) == size && walk.step(2) == 0 && length < walk.count()) {
    parallel_for(walk.count() / length, grain_for(2 * length), [&](int64_t begin, int64_t end) {
      walk.for_each_panel(begin, end, [&](char* const* data, const int64_t*, const int64_t* row_steps, int64_t rows) {
        if (!read_rows(data, row_steps, rows, length * size, axis)) is_in_range = false;
      });
    });
    return is_in_range;
  }
  Run run;
  dispatch_size(dtype, [&]<class T>() { run = visit_run<T, Read>; });
  parallel_for(walk.count(), kGrain / 4, [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](auto... part) {
      if (!run(part..., axis)) is_in_range = false;
    });
  });
  return is_in_range;
}

template <Combine combine>
struct Write {
  template <class T>
  void operator()(const T& value, T& element) const {
    if constexpr (combine == Combine::Replace)
      element = value;
    else if constexpr (combine == Combine::Add)
      element = static_cast<T>(element + value);
    else if constexpr (combine == Combine::Multiply)
      element = static_cast<T>(element * value);
    else
      element = (combine == Combine::Largest ? value > element : value < element) || value != value ? value : element;
  }
};

template <DTypeSet dtypes, Combine combine>
Run writer(DType dtype) {
  Run run = nullptr;
  dispatch<dtypes>("scatter", dtype, [&]<class T>() { run = visit_run<T, Write<combine>>; });
  return run;
}

// Bools are taken as bytes, since borrowed memory may hold any value but 0 for true.
template <bool is_any>
struct WriteFlag {
  void operator()(uint8_t value, uint8_t& element) const { element = is_any ? element || value : element && value; }
};

Run writer(DType dtype, Combine combine) {
  if (dtype == DType::Bool && combine != Combine::Replace)
    return combine == Combine::Add || combine == Combine::Largest ? visit_run<uint8_t, WriteFlag<true>>
                                                                  : visit_run<uint8_t, WriteFlag<false>>;
  if (combine == Combine::Add) return writer<kNumbers, Combine::Add>(dtype);
  if (combine == Combine::Multiply) return writer<kNumbers, Combine::Multiply>(dtype);
  if (combine == Combine::Largest) return writer<kReals, Combine::Largest>(dtype);
  if (combine == Combine::Smallest) return writer<kReals, Combine::Smallest>(dtype);
  Run run;
  dispatch_size(dtype, [&]<class T>() { run = visit_run<T, Write<Combine::Replace>>; });
  return run;
}

}  // namespace

void warn_if_expanded(std::string_view op, const Tensor& destination) {
  for (int64_t d = 0; d < destination.dim() && destination.numel(); ++d)
    if (destination.strides()[d] == 0 && destination.sizes()[d] > 1)
      return warn({op, ": the tensor is expanded, so each write shows in several places; clone it first"});
}

void require_apart(std::string_view op, const Tensor& destination, const Tensor& input) {
  require_no_partial_overlap(op, destination, input);
  const bool is_same = destination->storage.is(input->storage) && destination.offset() == input.offset() &&
                       destination.sizes() == input.sizes() && destination.strides() == input.strides();
  require(!is_same || !input.numel(), op, ": an input is also the destination; clone it first");
}

void require_in_range(ErrorType type, std::string_view op, const Tensor& index, int64_t size) {
  if (index.numel() == 0 || sketching()) return;
  Dims sizes = index.sizes();
  for (int64_t d = 0; d < sizes.size(); ++d)
    if (index.strides()[d] == 0) sizes[d] = 1;
  const StridedLoop walk(sizes, {{index.data(), index.strides(), 8}});
  parallel_for(walk.count(), 2 * kGrain, [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](char* const* data, const int64_t* steps, int64_t n) {
      const int64_t *values = reinterpret_cast<int64_t*>(data[0]), step = steps[0] / 8;
      int64_t signs = step == 1 ? 0 : -1;
      for (int64_t k = 0; step == 1 && k < n; ++k) signs |= values[k] | (size - 1 - values[k]);
      for (int64_t k = 0; signs < 0 && k < n; ++k)
        if (const int64_t i = values[k * step]; i < 0 || i >= size)
          throw_error(type, {op, ": index ", i, " is out of range for a dimension of size ", size});
    });
  });
}

bool gather_elements(const Tensor& values, const Tensor& tensor, int64_t dim, const Tensor& index) {
  if (values.numel() == 0 || sketching()) return true;
  const StridedLoop walk = walk_of(values, tensor, dim, index);
  const Unlocked unlocked(walk.count(), {values, tensor, index});
  return read_along(walk, tensor.dtype(), axis_of(tensor, dim));
}

void gather_at_offsets(const StridedLoop& walk, DType dtype) {
  if (walk.count()) read_along(walk, dtype, {UINT64_MAX, 1});
}

void scatter_elements(const Tensor& tensor, int64_t dim, const Tensor& index, const Tensor& values, Combine combine) {
  if (values.numel() == 0 || sketching()) return;
  if (tensor->traits & (kConj | kNeg) || (tensor.dtype() == DType::Complex32 && combine != Combine::Replace)) {
    const Tensor plain = dense(tensor, compute_dtype(tensor.dtype()));
    scatter_elements(plain, dim, index, to(values, plain.dtype()), combine);
    return copy_elements(tensor, plain);
  }
  const auto apart = [&](const Tensor& t) { return t->storage.is(tensor->storage) ? clone(t) : resolved(t); };
  const Tensor source = apart(values), places = apart(index);
  const StridedLoop walk = walk_of(source, tensor, dim, places);
  const Axis axis = axis_of(tensor, dim);
  const Run run = writer(tensor.dtype(), combine);
  // Threads take whole slices of the first dimension, which cannot meet unless that is the one indexed.
  const bool is_shared = dim > 0 && source.is_contiguous() && !may_overlap(tensor.sizes(), tensor.strides());
  const int64_t slices = is_shared ? source.size(0) : 1, slice = walk.count() / slices;
  const Unlocked unlocked(walk.count(), {source, tensor, places});
  parallel_for(slices, 2 * grain_for(slice), [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin * slice, end * slice, [&](auto... part) { run(part..., axis); });
  });
}

}  // namespace tt
