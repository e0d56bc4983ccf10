#include "core/map.h"

#include <cstring>

#include "base/parallel.h"
#include "core/deferral.h"
#include "kernels/cast.h"
#include "kernels/narrow_loops.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

constexpr int kMaxPorts = 6;
// All the buffers of a step stay in the first-level cache.
constexpr int64_t kBufferBytes = 4096;
// Runs shorter than this are gathered several at a time, as a call for each would cost more than the copy.
constexpr int64_t kShortRun = 48;
constexpr int64_t kShortestHeldRun = 32, kShortestNarrowRun = 256;
// An element that is broadcast along a run is spread over this much of a buffer, which the run then reads repeatedly.
constexpr int64_t kSpreadBytes = 1024;

// Fills each run with its one element, in strokes that may reach this far past its end.
constexpr int64_t kStrokeBytes = 64;

template <class T>
void spread(char* to, int64_t length, const char* from, int64_t run_step, int64_t runs) {
  for (; runs > 0; --runs, to += length * sizeof(T), from += run_step) {
    T stroke[kStrokeBytes / sizeof(T)];
    for (T& element : stroke) std::memcpy(static_cast<void*>(&element), from, sizeof(T));
    for (size_t at = 0; at < length * sizeof(T); at += kStrokeBytes) std::memcpy(to + at, stroke, kStrokeBytes);
  }
}

// One operand as the loop sees it.
struct Port {
  char* data;
  DType stored, seen;
  bool conjugate, negate;

  Port() = default;
  Port(const Tensor& tensor, DType seen)
      : data(tensor.raw_data()),
        stored(tensor.dtype()),
        seen(seen),
        conjugate(tensor->traits & kConj),
        negate(tensor->traits & kNeg) {}

  bool is_direct(int64_t step) const { return stored == seen && step == itemsize(stored) && !conjugate && !negate; }

  void read(char* buffer, const char* from, int64_t step, int64_t count) const {
    cast_run(buffer, seen, itemsize(seen), from, stored, step, count);
    if (conjugate || negate) flip_signs(buffer, seen, itemsize(seen), count, conjugate, negate);
  }
  void write(char* to, int64_t step, char* buffer, int64_t count) const {
    if (conjugate || negate) flip_signs(buffer, seen, itemsize(seen), count, conjugate, negate);
    cast_run(to, stored, step, buffer, seen, itemsize(seen), count);
  }

  // The same for `runs` runs of `length`, which are copied along whichever way is longer.
  void read(char* buffer, const char* from, int64_t step, int64_t length, int64_t run_step, int64_t runs) const {
    const int64_t size = itemsize(seen);
    if (step == 0 && stored == seen && size <= 8) {
      dispatch_size(seen, [&]<class T>() { spread<T>(buffer, length, from, run_step, runs); });
    } else if (length < 16 && length < runs) {
      for (int64_t i = 0; i < length; ++i)
        cast_run(buffer + i * size, seen, length * size, from + i * step, stored, run_step, runs);
    } else {
      for (int64_t i = 0; i < runs; ++i)
        cast_run(buffer + i * length * size, seen, size, from + i * run_step, stored, step, length);
    }
    if (conjugate || negate) flip_signs(buffer, seen, size, length * runs, conjugate, negate);
  }
  void write(char* to, int64_t step, int64_t length, int64_t run_step, int64_t runs, char* buffer) const {
    const int64_t size = itemsize(seen);
    for (int64_t i = 0; i < runs; ++i) write(to + i * run_step, step, buffer + i * length * size, length);
  }
};

// Port 0 is the output.
struct Mapping {
  Loop loop;
  int count;
  Port ports[kMaxPorts];

  int64_t block() const { return kBufferBytes / std::max(itemsize(ports[0].seen), itemsize(ports[1].seen)); }

  void run(char* const* data, const int64_t* steps, int64_t length) const {
    alignas(64) char buffers[kMaxPorts][kBufferBytes];
    void* arguments[kMaxPorts];
    bool direct[kMaxPorts];
    int64_t most = length;
    for (int k = 0; k < count; ++k) {
      direct[k] = ports[k].is_direct(length > 1 ? steps[k] : itemsize(ports[k].stored));
      const bool spreads = steps[k] == 0 && length <= 4 * block();
      if (!direct[k]) most = std::min(most, spreads ? block() * kSpreadBytes / kBufferBytes : block());
    }
    for (int64_t done = 0; done < length; done += most) {
      const int64_t n = std::min(most, length - done);
      for (int k = 0; k < count; ++k) {
        char* place = data[k] + done * steps[k];
        arguments[k] = direct[k] ? place : buffers[k];
        // A broadcast element is still in its buffer from the first block.
        if (k && !direct[k] && (steps[k] || !done)) ports[k].read(buffers[k], place, steps[k], n);
      }
      loop(arguments, n);
      if (!direct[0]) ports[0].write(data[0] + done * steps[0], steps[0], buffers[0], n);
    }
  }

  // A loop that takes each run as it lies in memory, if one input has a single element along it. Otherwise null.
  Loop holding(const StridedLoop& walk) const {
    if (count != 3 || walk.run_length() < kShortestHeldRun) return nullptr;
    const int held = walk.step(1) == 0 ? 1 : 2;
    for (int k = 0; k < count; ++k)
      if (!ports[k].is_direct(k == held ? itemsize(ports[k].stored) : walk.step(k))) return nullptr;
    return walk.step(held) == 0 ? holding_loop(loop, held - 1) : nullptr;
  }

  // Runs this short take less time to gather than to call the loop for. That holds longer if nothing is truly gathered.
  bool suits_gathering(const StridedLoop& walk) const {
    bool only_broadcasts = true;
    for (int k = 0; k < count; ++k)
      only_broadcasts &= walk.is_even(k, itemsize(ports[k].stored)) || (k && (walk.step(k) == 0 || walk.repeats(k)));
    return walk.run_length() <= (only_broadcasts ? block() : kShortRun) && walk.run_length() < walk.count();
  }

  // `begin` and `end` count runs.
  void run_across(const StridedLoop& walk, int64_t begin, int64_t end) const {
    alignas(64) char buffers[kMaxPorts][kBufferBytes + kStrokeBytes];
    void* arguments[kMaxPorts];
    bool direct[kMaxPorts], reads[kMaxPorts] = {};
    for (int k = 0; k < count; ++k) {
      const int64_t size = itemsize(ports[k].stored);
      direct[k] = walk.is_even(k, size) && ports[k].is_direct(size);
      reads[k] = k && !direct[k];
    }
    const int64_t length = walk.run_length(), most = block() / length;
    for (int64_t runs; begin < end; begin += runs) {
      runs = std::min(most, end - begin);
      for (int k = 0; k < count; ++k)
        arguments[k] = direct[k] ? ports[k].data + begin * length * itemsize(ports[k].stored) : buffers[k];
      const auto for_panels = [&](auto move) {
        int64_t done = 0;
        walk.for_each_panel(
            begin, begin + runs, [&](char* const* data, const int64_t* steps, const int64_t* run_steps, int64_t n) {
              for (int k = 0; k < count; ++k)
                move(k, buffers[k] + done * itemsize(ports[k].seen), data[k], steps[k], run_steps[k], n);
              done += n * length;
            });
      };
      if (std::count(reads, reads + count, true)) {
        for_panels([&](int k, char* buffer, char* data, int64_t step, int64_t run_step, int64_t n) {
          if (reads[k]) ports[k].read(buffer, data, step, length, run_step, n);
        });
        // What repeats is still in its buffer for the next block.
        for (int k = 1; k < count; ++k) reads[k] &= !walk.repeats(k);
      }
      loop(arguments, runs * length);
      if (direct[0]) continue;
      for_panels([&](int k, char* buffer, char* data, int64_t step, int64_t run_step, int64_t n) {
        if (k == 0) ports[0].write(data, step, length, run_step, n, buffer);
      });
    }
  }
};

// The dimension along which the tensor is contiguous, if it is long enough to be worth tiles.
std::optional<int64_t> long_unit_dim(const Dims& sizes, const Dims& strides) {
  for (int64_t d = 0; d < sizes.size(); ++d)
    if (strides[d] == 1 && sizes[d] >= 8) return d;
  return std::nullopt;
}

// Copies in tiles where the two sides are contiguous along different dimensions. Tells whether it did.
template <class T>
bool copy_transposing(const Tensor& to, const Tensor& from) {
  Dims sizes = to.sizes();
  StridedLoop::Operand target = loop_operand(to, sizes), source = loop_operand(from, sizes);
  const auto down = long_unit_dim(sizes, target.strides), across = long_unit_dim(sizes, source.strides);
  if (!down || !across || down == across || source.strides[*down] == 0) return false;
  constexpr int64_t kBand = 64;
  const int64_t rows = std::exchange(sizes[*down], 1), columns = std::exchange(sizes[*across], 1);
  const int64_t to_stride = target.strides[*across], from_stride = source.strides[*down];
  const int64_t bands = (columns + kBand - 1) / kBand;
  const StridedLoop planes(sizes, {target, source});
  const auto copy = tuned<TransposeKernels<T>>().copy;
  Unlocked unlocked(to.numel(), {to, from});
  parallel_for(planes.count() * bands, grain_for(rows * std::min(columns, kBand)), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t plane = task / bands, first = task % bands * kBand;
      planes.for_each_run(plane, plane + 1, [&](char* const* data, const int64_t*, int64_t) {
        copy(reinterpret_cast<T*>(data[0]) + first * to_stride, to_stride, reinterpret_cast<T*>(data[1]) + first,
             from_stride, rows, std::min(kBand, columns - first));
      });
    }
  });
  return true;
}

// The dimension to take out of a copy's runs, if they are very short or cut across the source's cache lines.
std::optional<int64_t> dim_to_tile(const Tensor& to, const Tensor& from, const StridedLoop& walk) {
  if (walk.count() < 1024 || to->storage.is(from->storage)) return std::nullopt;
  if (walk.run_length() >= 16) {
    if (walk.step(1) < 64) return std::nullopt;
    return long_unit_dim(to.sizes(), loop_operand(from, to.sizes()).strides);
  }
  for (int64_t d = 0; d < to.dim(); ++d)
    if (to.sizes()[d] == walk.run_length() && to.strides()[d] * to.itemsize() == walk.step(0)) return d;
  return std::nullopt;
}

// Copies short stretches of the other dimensions' runs, each for all of dimension `dim` while it is in the cache.
// Tells whether those runs were long enough.
template <class Copy>
bool copy_in_tiles(const Tensor& to, const Tensor& from, int64_t dim, const Copy& copy) {
  Dims sizes = to.sizes();
  const StridedLoop::Operand target = loop_operand(to, sizes), source = loop_operand(from, sizes);
  const int64_t width = std::exchange(sizes[dim], 1);
  const int64_t to_step = target.strides[dim] * target.itemsize, from_step = source.strides[dim] * source.itemsize;
  constexpr int64_t kRows = 64, kRowBytes = 128;
  const bool transposes = width >= 16 && from_step == source.itemsize;
  const int64_t stretch = transposes ? kRows : 4 * kRows, band = transposes ? kRowBytes / from_step : width;
  const StridedLoop walk(sizes, {target, source});
  if (walk.run_length() < 16) return false;
  const Unlocked unlocked(to.numel(), {to, from});
  parallel_for(walk.count(), std::max(stretch, kGrain / width), [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](char* const* data, const int64_t* steps, int64_t length) {
      for (int64_t done = 0; done < length; done += stretch) {
        const int64_t n = std::min(stretch, length - done);
        for (int64_t first = 0; first < width; first += band) {
          const int64_t columns = std::min(band, width - first);
          char* places[] = {data[0] + done * steps[0] + first * to_step, data[1] + done * steps[1] + first * from_step};
          // Rows that lie a power of two apart would push each other out of the cache, so they are staged.
          alignas(64) char staged[kRows][kRowBytes];
          for (int64_t i = 0; transposes && i < n; ++i)
            std::memcpy(staged[i], places[1] + i * steps[1], columns * from_step);
          if (transposes) places[1] = staged[0];
          const int64_t tile_steps[] = {steps[0], transposes ? kRowBytes : steps[1]};
          for (int64_t j = 0; j < columns; ++j, places[0] += to_step, places[1] += from_step)
            copy(places, tile_steps, n);
        }
      }
    });
  });
  return true;
}

// Whether each step along the runs of a large `out` would take the input to another cache line, as for a transpose.
bool cuts_across(const Tensor& input, const Tensor& out) {
  if (input.numel() < 4 * kGrain || input.sizes() != out.sizes() || input.itemsize() < 2) return false;
  const auto own = long_unit_dim(input.sizes(), input.strides()), along = long_unit_dim(out.sizes(), out.strides());
  return own && along && own != along && input.strides()[*along] * input.itemsize() >= 64;
}

// Runs a float loop's twin on 16-bit operands as they lie, if it has one and they suit it. Tells whether it did.
bool map_narrow(Loop loop, const Tensor& out, Tensors inputs, int64_t grain) {
  const DType dtype = out.dtype();
  const NarrowLoops* const twins = narrow_loops(loop, dtype == DType::BFloat16);
  const auto is_narrow = [dtype](const Tensor& x) { return x.dtype() == dtype && !x->traits; };
  if (!twins || !is_narrow(out)) return false;
  const auto is_whole = [&](const Tensor& x) { return x.numel() == out.numel() && x.is_contiguous(); };
  const auto map_as_stored = [&] {
    if (!std::all_of(inputs.begin(), inputs.end(), is_narrow)) return false;
    return map_elements(twins->plain, out, dtype, inputs, dtype, grain), true;
  };
  if (is_whole(out) && std::all_of(inputs.begin(), inputs.end(), is_whole)) return map_as_stored();
  SmallVector<StridedLoop::Operand, kMaxPorts> operands{loop_operand(out, out.sizes())};
  for (const Tensor& input : inputs) operands.push_back(loop_operand(input, out.sizes()));
  const StridedLoop walk(out.sizes(), operands);
  if (walk.run_length() < kShortestNarrowRun && map_as_stored()) return true;
  if (walk.run_length() < kShortestHeldRun || walk.step(0) != 2) return false;
  int held = -1;
  for (int k = 0; k < inputs.size(); ++k) {
    if (is_narrow(inputs[k]) && walk.step(k + 1) == 2) continue;
    if (held >= 0 || walk.step(k + 1) != 0 || inputs[k]->traits || !twins->holding[k]) return false;
    held = k;
  }
  const DType held_dtype = held < 0 ? dtype : inputs[held].dtype();
  const int count = inputs.size();
  const Unlocked unlocked(out.numel(), inputs, out);
  parallel_for(out.numel(), grain, [&](int64_t begin, int64_t end) {
    walk.for_each_run(begin, end, [&](char* const* data, const int64_t*, int64_t n) {
      void* arguments[] = {data[0], data[1], data[count]};
      if (held < 0) return twins->plain(arguments, n);
      float element;
      cast_run(&element, DType::Float32, 0, std::exchange(arguments[held + 1], &element), held_dtype, 0, 1);
      twins->holding[held](arguments, n);
    });
  });
  return true;
}

}  // namespace

StridedLoop::Operand loop_operand(const Tensor& tensor, const Dims& sizes) {
  return {tensor.raw_data(), broadcast_strides(tensor.sizes(), tensor.strides(), sizes), tensor.itemsize()};
}

void map_elements(Loop loop, const Tensor& out, DType writes, Tensors inputs, DType reads, int64_t grain) {
  const int64_t total = out.numel();
  if (total == 0 || sketching()) return;
  if (open_deferrals && defer_map(loop, out, writes, inputs, reads, grain)) return;
  // Most calls need nothing but the loop.
  void* plain[kMaxPorts] = {out.raw_data()};
  const auto is_plain = [total](const Tensor& x, DType dtype) {
    return x.dtype() == dtype && x.is_contiguous() && x.numel() == total && !x->traits;
  };
  bool is_flat = total <= grain && is_plain(out, writes);
  for (int k = 0; k < inputs.size() && is_flat; ++k)
    is_flat = is_plain(inputs[k], reads), plain[k + 1] = inputs[k].raw_data();
  if (is_flat) return loop(plain, total);
  if (is_in(out.dtype(), kHalves) && reads == DType::Float32 && map_narrow(loop, out, inputs, grain)) return;

  for (int k = 0; k < inputs.size(); ++k) {
    if (!cuts_across(inputs[k], out)) continue;
    SmallVector<Tensor, kMaxPorts> turned(inputs.begin(), inputs.end());
    copy_elements(turned[k] = empty_like(out, inputs[k].dtype()), inputs[k]);
    return map_elements(loop, out, writes, turned, reads, grain);
  }

  Mapping mapping;
  mapping.loop = loop;
  mapping.count = inputs.size() + 1;
  mapping.ports[0] = Port(out, writes);
  int64_t steps[kMaxPorts] = {out.itemsize()};
  is_flat = out.is_contiguous();
  for (int k = 1; k < mapping.count; ++k) {
    const Tensor& input = inputs[k - 1];
    mapping.ports[k] = Port(input, reads);
    steps[k] = input.numel() == 1 ? 0 : input.itemsize();
    is_flat &= input.numel() == 1 || (input.numel() == total && input.is_contiguous());
  }
  if (is_flat) {
    const Unlocked unlocked(total, inputs, out);
    return parallel_for(total, grain, [&](int64_t begin, int64_t end) {
      char* data[kMaxPorts];
      for (int k = 0; k < mapping.count; ++k) data[k] = mapping.ports[k].data + begin * steps[k];
      mapping.run(data, steps, end - begin);
    });
  }
  SmallVector<StridedLoop::Operand, kMaxPorts> operands{loop_operand(out, out.sizes())};
  for (const Tensor& input : inputs) operands.push_back(loop_operand(input, out.sizes()));
  const StridedLoop walk(out.sizes(), operands);
  const Unlocked unlocked(total, inputs, out);
  if (const Loop holding = mapping.holding(walk)) {
    parallel_for(total, grain, [&](int64_t begin, int64_t end) {
      walk.for_each_run(begin, end, [holding](char* const* data, const int64_t*, int64_t n) {
        void* const arguments[] = {data[0], data[1], data[2]};
        holding(arguments, n);
      });
    });
  } else if (mapping.suits_gathering(walk)) {
    parallel_for(total / walk.run_length(), grain / walk.run_length(),
                 [&](int64_t begin, int64_t end) { mapping.run_across(walk, begin, end); });
  } else {
    parallel_for(total, grain, [&](int64_t begin, int64_t end) {
      walk.for_each_run(begin, end, [&](auto... run) { mapping.run(run...); });
    });
  }
}

void copy_elements(const Tensor& to, const Tensor& from) {
  const int64_t total = to.numel();
  if (total == 0 || sketching()) return;
  const uint8_t flips = (to->traits ^ from->traits) & (kConj | kNeg);
  const DType to_dtype = to.dtype(), from_dtype = from.dtype();
  const auto copy = [&](char* const* data, const int64_t* steps, int64_t length) {
    cast_run(data[0], to_dtype, steps[0], data[1], from_dtype, steps[1], length);
    if (flips) flip_signs(data[0], to_dtype, steps[0], length, flips & kConj, flips & kNeg);
  };
  if (total < kGrain && to.is_contiguous() && from.is_contiguous() && (from.numel() == total || from.numel() == 1)) {
    char* const data[] = {to.raw_data(), from.raw_data()};
    const int64_t steps[] = {to.itemsize(), from.numel() == 1 ? 0 : from.itemsize()};
    return copy(data, steps, total);
  }
  if (total >= 256 && to_dtype == from_dtype && !flips && !to->storage.is(from->storage)) {
    if (to.itemsize() == 2 && copy_transposing<uint16_t>(to, from)) return;
    if (to.itemsize() == 4 && copy_transposing<float>(to, from)) return;
    if (to.itemsize() == 8 && copy_transposing<double>(to, from)) return;
  }
  const StridedLoop walk(to.sizes(), {loop_operand(to, to.sizes()), loop_operand(from, to.sizes())});
  if (const auto dim = dim_to_tile(to, from, walk); dim && copy_in_tiles(to, from, *dim, copy)) return;
  const Unlocked unlocked(total, {to, from});
  parallel_for(total, kGrain, [&](int64_t begin, int64_t end) { walk.for_each_run(begin, end, copy); });
}

void fill_elements(const Tensor& to, const Scalar& value) { copy_elements(to, scalar_tensor(value, to.dtype())); }

void require_no_self_overlap(std::string_view op, const Tensor& destination) {
  if (destination.is_contiguous()) return;
  for (int64_t d = 0; d < destination.dim(); ++d)
    require(destination.strides()[d] != 0 || destination.sizes()[d] < 2, op,
            ": the destination holds one element in several places (strides ", destination.strides(),
            "); clone it before writing");
}

void require_no_partial_overlap(std::string_view op, const Tensor& destination, const Tensor& input) {
  const Tensor &a = destination, &b = input;
  if (!a->storage.is(b->storage) || a.is(b) || a.numel() == 0 || b.numel() == 0) return;
  // As in PyTorch, tensors with gaps are given the benefit of the doubt.
  if (!is_dense(a.sizes(), a.strides()) || !is_dense(b.sizes(), b.strides())) return;
  const int64_t a_begin = a.offset() * a.itemsize(), a_end = a_begin + a.numel() * a.itemsize();
  const int64_t b_begin = b.offset() * b.itemsize(), b_end = b_begin + b.numel() * b.itemsize();
  // The stride of a dimension of one element addresses nothing.
  const auto steps = [](const Tensor& tensor) {
    Dims strides;
    for (int64_t d = 0; d < tensor.dim(); ++d)
      if (tensor.sizes()[d] > 1) strides.push_back(tensor.strides()[d]);
    return strides;
  };
  const bool same = a_begin == b_begin && a_end == b_end && steps(a) == steps(b);
  require(same || a_end <= b_begin || b_end <= a_begin, op,
          ": an input shares part of its memory with the destination; clone it first");
}

}  // namespace tt
