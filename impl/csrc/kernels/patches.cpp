#include "kernels/patches.h"

#include <algorithm>
#include <numeric>

#include "kernels/box_copy.h"
#include "kernels/rounding.h"

namespace tt {
namespace {

// Copies a box of each channel.
template <class T>
void copy_boxes(T* to, int64_t to_channel, const PatchIndex& to_strides, const T* from, int64_t from_channel,
                const PatchIndex& from_strides, int64_t channels, const PatchIndex& extent) {
  const auto copy = tuned<BoxCopyKernels<T>>().copy;
  for (int64_t image = 0; image < extent[0]; ++image) {
    for (int64_t slice = 0; slice < extent[1]; ++slice) {
      copy(to + image * to_strides[0] + slice * to_strides[1], {to_channel, to_strides[2], to_strides[3]},
           from + image * from_strides[0] + slice * from_strides[1], {from_channel, from_strides[2], from_strides[3]},
           {channels, extent[2], extent[3]});
    }
  }
}

struct Placement {
  std::vector<int64_t> plane_shifts, plane_of_tap, offset_of_tap;
  int64_t margin = 0;
};

// Taps must come in rising order of shift. One joins a plane only within `reach` positions of the plane's start.
Placement place_taps(const PatchAxis& axis, int64_t reach) {
  Placement placement;
  auto& shifts = placement.plane_shifts;
  for (const auto& tap : axis.taps) {
    const auto fits = [&](int64_t shift) {
      return (tap.shift - shift) % axis.stride == 0 && (tap.shift - shift) / axis.stride <= reach;
    };
    const int64_t plane = reach ? std::find_if(shifts.begin(), shifts.end(), fits) - shifts.begin() : shifts.size();
    if (plane == std::ssize(shifts)) shifts.push_back(tap.shift);
    placement.plane_of_tap.push_back(plane);
    placement.offset_of_tap.push_back((tap.shift - shifts[plane]) / axis.stride);
    placement.margin = std::max(placement.margin, placement.offset_of_tap.back());
  }
  return placement;
}

}  // namespace

Patches::Patches(const PatchAxes& axes, int64_t source_channels, int64_t result_channels, int64_t columns, Lanes lanes,
                 int64_t uses)
    : axes_(axes), tap_indices_{0}, tap_offsets_{0} {
  int64_t source_stride = 1, result_stride = 1, taps = 1, inner = 1;
  for (int a = kPatchAxes - 1; a >= 0; --a) {
    if (a == 0) {
      source_plane_ = source_stride, result_plane_ = result_stride;
      source_stride *= source_channels, result_stride *= result_channels;
      // Boxes of several images must be scattered afterwards, which only small images repay.
      if (result_plane_ >= 192 && lanes != Lanes::summed_positions) columns = 1;
    }
    Layout& layout = layouts_[a];
    layout.source_stride = source_stride, layout.result_stride = result_stride;
    source_stride *= axes[a].source_size, result_stride *= axes[a].result_size;
    // A cut is placed so as to fill whole panels of the product, or at least whole vectors.
    int64_t multiple = 1;
    for (int64_t width : {16, 64}) {
      const int64_t steps = width / std::gcd(width, inner);
      if (lanes == Lanes::result_positions && columns > 1 && steps <= 2 * columns) multiple = steps;
    }
    layout.box_extent = std::min(even_block(axes[a].count, columns, multiple), axes[a].count);
    inner *= layout.box_extent;
    padded_ |= axes[a].taps.front().shift < 0 ||
               (axes[a].count - 1) * axes[a].stride + axes[a].taps.back().shift >= axes[a].source_size;
    columns = layout.box_extent == axes[a].count ? std::max<int64_t>(columns / layout.box_extent, 1) : 1;
    taps *= std::ssize(axes[a].taps);
  }

  std::array<Placement, kPatchAxes> placements;
  int64_t grid_stride = 1, plane_count = 1;
  for (int a = kPatchAxes - 1; a >= 0; --a) {
    Layout& layout = layouts_[a];
    Placement& placement = placements[a] = place_taps(axes[a], 4 * layout.box_extent);
    const bool outermost =
        std::all_of(&layouts_[0], &layout, [](const Layout& outer) { return outer.box_extent == 1; });
    if (lanes == Lanes::result_positions && !outermost && placement.margin) {
      // Rough cycles per vector of the source: idle multiply-adds and a scatter, against the further copies.
      const double idle =
          0.5 * uses * taps * placement.margin / layout.box_extent + 3.0 * result_channels / source_channels;
      const double copies = 4.0 * plane_count * (axes[a].taps.size() - placement.plane_shifts.size());
      if (idle > copies) placement = place_taps(axes[a], 0);
    }
    layout.plane_shifts = placement.plane_shifts, layout.margin = placement.margin, layout.grid_stride = grid_stride;
    grid_stride *= layout.box_extent + layout.margin;
    plane_count *= std::ssize(layout.plane_shifts);
  }
  // An odd number of cache lines spreads the planes over the cache's sets.
  plane_stride_ = round_up(grid_stride, 16) | 16;
  channel_stride_ = plane_count * plane_stride_;

  for (int a = 0; a < kPatchAxes; ++a) {
    plane_count /= std::ssize(layouts_[a].plane_shifts);
    std::vector<int64_t> indices, offsets;
    for (size_t outer = 0; outer < tap_indices_.size(); ++outer) {
      for (size_t t = 0; t < axes[a].taps.size(); ++t) {
        indices.push_back(tap_indices_[outer] + axes[a].taps[t].index);
        offsets.push_back(tap_offsets_[outer] + placements[a].plane_of_tap[t] * plane_count * plane_stride_ +
                          placements[a].offset_of_tap[t] * layouts_[a].grid_stride);
      }
    }
    tap_indices_ = std::move(indices), tap_offsets_ = std::move(offsets);
  }
}

int64_t Patches::boxes() const {
  int64_t count = 1;
  for (int a = 0; a < kPatchAxes; ++a) count *= divide_up(axes_[a].count, layouts_[a].box_extent);
  return count;
}

Patches::Box Patches::box(int64_t number) const {
  Box box;
  // With padding the images vary fastest, since the same box of each needs the same zeros.
  for (int a : padded_ ? std::array{0, 3, 2, 1} : std::array{3, 2, 1, 0}) {
    const int64_t extent = layouts_[a].box_extent, along = divide_up(axes_[a].count, extent);
    box.origin[a] = number % along * extent;
    box.extent[a] = std::min(extent, axes_[a].count - box.origin[a]);
    number /= along;
  }
  return box;
}

bool Patches::needs_zeroing(const Box& box, const Box& previous) const {
  return !previous.size() ||
         (padded_ && !std::equal(box.origin.begin() + 1, box.origin.end(), previous.origin.begin() + 1));
}

int64_t Patches::columns(const Box& box) const {
  int64_t last = 0;
  for (int a = 0; a < kPatchAxes; ++a) last += (box.extent[a] - 1) * layouts_[a].grid_stride;
  return last + 1;
}

void Patches::list_columns(int64_t* columns, const Box& box) const {
  for (int64_t image = 0; image < box.extent[0]; ++image) {
    for (int64_t slice = 0; slice < box.extent[1]; ++slice) {
      for (int64_t row = 0; row < box.extent[2]; ++row) {
        const int64_t first =
            image * layouts_[0].grid_stride + slice * layouts_[1].grid_stride + row * layouts_[2].grid_stride;
        for (int64_t i = 0, n = box.extent[3]; i < n; ++i) *columns++ = first + i;
      }
    }
  }
}

template <class T>
void Patches::stage(T* grid, const T* source, int64_t channels, const Box& box) const {
  PatchIndex plane{}, grid_strides, source_strides, extent;
  for (int64_t base = 0; base < channel_stride_; base += plane_stride_) {
    int64_t to = base, from = 0;
    bool empty = false;
    for (int a = 0; a < kPatchAxes; ++a) {
      const Layout& layout = layouts_[a];
      const int64_t stride = axes_[a].stride, first = box.origin[a] * stride + layout.plane_shifts[plane[a]];
      const auto steps = [stride](int64_t distance) { return stride == 1 ? distance : divide_up(distance, stride); };
      const int64_t begin = first < 0 ? steps(-first) : 0;
      extent[a] = std::min(box.extent[a] + layout.margin, steps(axes_[a].source_size - first)) - begin;
      empty |= extent[a] <= 0;
      grid_strides[a] = layout.grid_stride, source_strides[a] = stride * layout.source_stride;
      to += begin * layout.grid_stride, from += (first + begin * stride) * layout.source_stride;
    }
    if (!empty) {
      copy_boxes(grid + to, channel_stride_, grid_strides, source + from, source_plane_, source_strides, channels,
                 extent);
    }
    for (int a = kPatchAxes - 1; a >= 0 && ++plane[a] == std::ssize(layouts_[a].plane_shifts); --a) plane[a] = 0;
  }
}

bool Patches::is_run_of_result(const Box& box) const {
  for (int a = 0; a < kPatchAxes; ++a) {
    if (box.extent[a] > 1 && layouts_[a].grid_stride != axes_[a].step * layouts_[a].result_stride) return false;
  }
  return columns(box) == box.size();
}

int64_t Patches::result_offset(const Box& box) const {
  int64_t offset = 0;
  for (int a = 0; a < kPatchAxes; ++a) {
    offset += (axes_[a].start + box.origin[a] * axes_[a].step) * layouts_[a].result_stride;
  }
  return offset;
}

template <class T>
void Patches::scatter(T* result, const T* rows, int64_t row_stride, int64_t channels, const Box& box) const {
  PatchIndex to, from;
  for (int a = 0; a < kPatchAxes; ++a)
    to[a] = axes_[a].step * layouts_[a].result_stride, from[a] = layouts_[a].grid_stride;
  copy_boxes(result + result_offset(box), result_plane_, to, rows, row_stride, from, channels, box.extent);
}

template <class T>
void Patches::gather(T* rows, int64_t row_stride, const T* result, int64_t channels, const Box& box,
                     bool compact) const {
  PatchIndex to, from;
  int64_t dense = 1;
  for (int a = kPatchAxes - 1; a >= 0; dense *= box.extent[a--]) {
    to[a] = compact ? dense : layouts_[a].grid_stride, from[a] = axes_[a].step * layouts_[a].result_stride;
  }
  copy_boxes(rows, row_stride, to, result + result_offset(box), result_plane_, from, channels, box.extent);
}

#define INSTANTIATE(T)                                                              \
  template void Patches::stage(T*, const T*, int64_t, const Box&) const;            \
  template void Patches::scatter(T*, const T*, int64_t, int64_t, const Box&) const; \
  template void Patches::gather(T*, int64_t, const T*, int64_t, const Box&, bool) const
INSTANTIATE(float);
INSTANTIATE(double);

}  // namespace tt
