#include "core/geometry.h"

namespace tt {
namespace {

// The dimensions of a format, from the innermost out.
Dims format_order(int64_t rank, MemoryFormat format) {
  Dims order;
  const bool channels_last = format == MemoryFormat::ChannelsLast || format == MemoryFormat::ChannelsLast3d;
  if (channels_last) order.push_back(1);
  for (int64_t d = rank - 1; d >= 0; --d)
    if (d != 1 || !channels_last) order.push_back(d);
  return order;
}

bool fits_rank(MemoryFormat format, int64_t rank) {
  return format == MemoryFormat::ChannelsLast ? rank == 4 : format != MemoryFormat::ChannelsLast3d || rank == 5;
}

Dims strides_in_order(const Dims& sizes, const Dims& order) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (int64_t d : order) strides[d] = step, step *= sizes[d];
  return strides;
}

// The dimensions longer than 1, by rising stride.
Dims moving_dims(const Dims& sizes, const Dims& strides) {
  Dims order;
  for (int64_t d = sizes.size() - 1; d >= 0; --d) {
    if (sizes[d] < 2) continue;
    int64_t place = order.size();
    while (place > 0 && strides[order[place - 1]] > strides[d]) --place;
    order.insert(place, d);
  }
  return order;
}

bool is_empty(const Dims& sizes) { return std::find(sizes.begin(), sizes.end(), 0) != sizes.end(); }

}  // namespace

void fail_dim(std::string_view op, int64_t dim, int64_t rank) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  fail<IndexError>(op, ": dimension ", dim, " is out of range; expected ", -bound, " to ", bound - 1);
}

Dims wrap_dims(std::string_view op, const Dims& dims, int64_t rank) {
  Dims wrapped;
  for (int64_t dim : dims) {
    dim = wrap_dim(op, dim, rank);
    require(std::find(wrapped.begin(), wrapped.end(), dim) == wrapped.end(), op, ": dimension ", dim,
            " appears twice in ", dims);
    wrapped.push_back(dim);
  }
  return wrapped;
}

int64_t count_elements(const Dims& sizes) {
  int64_t count = 1;
  bool overflowed = false, empty = false;
  for (int64_t size : sizes) {
    require(size >= 0, "shape ", sizes, " has the negative size ", size);
    empty |= size == 0;
    overflowed |= __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
  }
  require(!overflowed, "shape ", sizes, " has more elements than 64 bits can count");
  return empty ? 0 : count;
}

int64_t extent(const Geometry& geometry) {
  const auto& [sizes, strides, offset] = geometry;
  require(sizes.size() == strides.size(), "shape ", sizes, " and strides ", strides, " differ in length");
  require(offset >= 0, "the storage offset ", offset, " is negative");
  for (int64_t stride : strides) require(stride >= 0, "strides ", strides, " hold a negative one");
  if (count_elements(sizes) == 0) return 0;
  int64_t end, step;
  bool overflowed = __builtin_add_overflow(offset, 1, &end);
  for (int64_t d = 0; d < sizes.size(); ++d)
    overflowed |= __builtin_mul_overflow(sizes[d] - 1, strides[d], &step) || __builtin_add_overflow(end, step, &end);
  require(!overflowed, "shape ", sizes, " with strides ", strides, " spans more than 64 bits can count");
  return end;
}

Dims contiguous_strides(const Dims& sizes) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (int64_t d = sizes.size() - 1; d >= 0; --d) strides[d] = step, step *= std::max<int64_t>(sizes[d], 1);
  return strides;
}

Dims format_strides(const Dims& sizes, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous) return contiguous_strides(sizes);
  require(format != MemoryFormat::Preserve, "preserve_format needs a tensor whose format can be preserved");
  require(fits_rank(format, sizes.size()), "channels_last needs 4 dimensions and channels_last_3d 5, got shape ",
          sizes);
  return strides_in_order(sizes, format_order(sizes.size(), format));
}

bool has_format(const Dims& sizes, const Dims& strides, MemoryFormat format) {
  if (!fits_rank(format, sizes.size())) return false;
  if (format <= MemoryFormat::Preserve && is_empty(sizes)) return true;
  int64_t step = 1;
  for (int64_t d : format_order(sizes.size(), format)) {
    if (sizes[d] != 1 && strides[d] != step) return false;
    step *= sizes[d];
  }
  return true;
}

MemoryFormat suggested_format(const Dims& sizes, const Dims& strides) {
  if ((sizes.size() != 4 && sizes.size() != 5) || strides[1] == 0) return MemoryFormat::Contiguous;
  const MemoryFormat format = sizes.size() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  int64_t least = 0;
  for (int64_t d : format_order(sizes.size(), format)) {
    // With one channel and one pixel both readings hold, and contiguous wins.
    if (sizes[d] == 0 || strides[d] < least || (d == 0 && least == strides[1])) return MemoryFormat::Contiguous;
    least = strides[d] * sizes[d];
  }
  return format;
}

bool is_dense(const Dims& sizes, const Dims& strides) {
  int64_t step = 1;
  for (int64_t d : moving_dims(sizes, strides)) {
    if (strides[d] != step) return is_empty(sizes);
    step *= sizes[d];
  }
  return true;
}

bool may_overlap(const Dims& sizes, const Dims& strides) {
  int64_t reach = 0;
  for (int64_t d : moving_dims(sizes, strides)) {
    if (strides[d] <= reach) return !is_empty(sizes);
    reach += strides[d] * (sizes[d] - 1);
  }
  return false;
}

Dims broadcast_sizes(std::string_view op, const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims sizes = a.size() < b.size() ? b : a;
  for (int64_t i = 0, d = sizes.size() - shorter.size(); i < shorter.size(); ++i, ++d) {
    require(sizes[d] == shorter[i] || sizes[d] == 1 || shorter[i] == 1, op, ": shapes ", a, " and ", b,
            " do not broadcast; they clash in dimension ", d);
    if (sizes[d] == 1) sizes[d] = shorter[i];
  }
  return sizes;
}

bool expands_to(const Dims& sizes, const Dims& target) {
  const int64_t lead = target.size() - sizes.size();
  if (lead < 0) return false;
  for (int64_t d = 0; d < sizes.size(); ++d)
    if (sizes[d] != 1 && sizes[d] != target[lead + d]) return false;
  return true;
}

Dims broadcast_strides(const Dims& sizes, const Dims& strides, const Dims& target) {
  Dims result(target.size());
  for (int64_t i = 0, d = target.size() - sizes.size(); i < sizes.size(); ++i, ++d)
    if (sizes[i] == target[d]) result[d] = strides[i];
  return result;
}

Dims strides_following(const Dims& sizes, Span<Dims> operands) {
  // Positive if `a` belongs outside `b`, negative if inside, zero if no operand has an opinion.
  auto compare = [&](int64_t a, int64_t b) {
    for (const Dims& strides : operands) {
      if (strides[a] == 0 || strides[b] == 0) continue;
      if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
      if (sizes[a] > sizes[b]) return 1;
    }
    return 0;
  };
  const Dims plain = format_order(sizes.size(), MemoryFormat::Contiguous);
  Dims order = plain;
  for (int64_t i = 1; i < order.size(); ++i) {
    for (int64_t moving = i, inner = i - 1; inner >= 0; --inner) {
      const int verdict = compare(order[inner], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[inner], order[moving]), moving = inner;
    }
  }
  return order == plain ? contiguous_strides(sizes) : strides_in_order(sizes, order);
}

std::optional<Dims> view_strides(const Dims& sizes, const Dims& strides, const Dims& target) {
  if (is_empty(sizes) && sizes == target) return strides;
  if (is_empty(sizes) || sizes.empty()) return contiguous_strides(target);
  // Each run of dimensions that is evenly spaced in memory must be covered by whole target dimensions.
  Dims result(target.size());
  int64_t next = target.size() - 1;
  for (int64_t d = sizes.size() - 1; d >= 0;) {
    const int64_t step = strides[d];
    int64_t run = sizes[d--], covered = 1;
    while (d >= 0 && (sizes[d] == 1 || strides[d] == run * step)) run *= sizes[d--];
    for (; next >= 0 && (covered < run || target[next] == 1); --next)
      result[next] = covered * step, covered *= target[next];
    if (covered != run) return std::nullopt;
  }
  return next < 0 ? std::optional(result) : std::nullopt;
}

}  // namespace tt
