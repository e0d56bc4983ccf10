// Sizes and strides, apart from any data.
#pragma once

#include <optional>

#include "base/error.h"

namespace tt {

// In the order of torchtwin._core.layouts.MEMORY_FORMATS.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

// In elements.
struct Geometry {
  Dims sizes, strides;
  int64_t offset = 0;
};

[[noreturn]] void fail_dim(std::string_view op, int64_t dim, int64_t rank);

// Turns a dimension that may be negative into an index. A 0-dim tensor accepts 0 and -1.
inline int64_t wrap_dim(std::string_view op, int64_t dim, int64_t rank) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  if (dim < -bound || dim >= bound) fail_dim(op, dim, rank);
  return dim < 0 ? dim + bound : dim;
}
// The same for each, in the given order; refuses a dimension named twice.
Dims wrap_dims(std::string_view op, const Dims& dims, int64_t rank);

// Refuses negative sizes and products that overflow.
int64_t count_elements(const Dims& sizes);
// How many elements a storage must hold for this geometry; checked likewise.
int64_t extent(const Geometry& geometry);

Dims contiguous_strides(const Dims& sizes);
Dims format_strides(const Dims& sizes, MemoryFormat format);
bool has_format(const Dims& sizes, const Dims& strides, MemoryFormat format);
// Channels-last if the strides are ordered that way, dense or not; otherwise contiguous.
MemoryFormat suggested_format(const Dims& sizes, const Dims& strides);
// Whether some order of the dimensions is contiguous.
bool is_dense(const Dims& sizes, const Dims& strides);
// False only if no two elements can share an address.
bool may_overlap(const Dims& sizes, const Dims& strides);

Dims broadcast_sizes(std::string_view op, const Dims& a, const Dims& b);
bool expands_to(const Dims& sizes, const Dims& target);
// The strides that read a tensor as if it had the shape `target`: zero where it is broadcast.
Dims broadcast_strides(const Dims& sizes, const Dims& strides, const Dims& target);
// Dense strides whose order follows the operands' (broadcast) strides, earlier operands first.
Dims strides_following(const Dims& sizes, Span<Dims> operands);
// The strides under which the same memory has the shape `target`, if there are any.
std::optional<Dims> view_strides(const Dims& sizes, const Dims& strides, const Dims& target);

}  // namespace tt
