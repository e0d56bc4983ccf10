// Laying out the source of a convolution so that the product's tiles can read it in place.
//
// The result is cut into boxes. For one box and a few channels, the source is copied into a zero-padded grid in which
// each tap's values are one run of consecutive columns. Taps a whole number of strides apart can share a plane of that
// grid, at the price of idle columns in its margins; or each gets a plane of its own, at the price of more copying.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tt {

// One axis of: result[start + o × step] = Σ weight[tap.index] × source[o × stride + tap.shift], for o < count.
struct PatchAxis {
  struct Tap {
    int64_t index, shift;
  };

  int64_t source_size, result_size, count, stride, start, step;
  std::vector<Tap> taps;
};

// The three spatial axes follow the batch, which is an axis with a single tap.
constexpr int kPatchAxes = 4;
using PatchAxes = std::array<PatchAxis, kPatchAxes>;
using PatchIndex = std::array<int64_t, kPatchAxes>;

class Patches {
 public:
  // What runs across the lanes: the positions of a result, which lose by idle columns; channels, which skip them; or
  // the positions of a sum.
  enum class Lanes { result_positions, channels, summed_positions };

  struct Box {
    PatchIndex origin, extent;
    int64_t size() const { return extent[0] * extent[1] * extent[2] * extent[3]; }
  };

  // Boxes get about `columns` positions. `uses` is how many rows of the product read each staged value.
  Patches(const PatchAxes& axes, int64_t source_channels, int64_t result_channels, int64_t columns, Lanes lanes,
          int64_t uses);

  int64_t boxes() const;
  Box box(int64_t number) const;

  // Elements of the grid that one channel takes.
  int64_t channel_stride() const { return channel_stride_; }

  // For every combination of taps: its place in a kernel, and where its run starts in a channel's grid.
  const std::vector<int64_t>& tap_indices() const { return tap_indices_; }
  const std::vector<int64_t>& tap_offsets() const { return tap_offsets_; }

  // Whether the grid must be zeroed before `box` is staged where `previous` was. An empty box stands for none.
  bool needs_zeroing(const Box& box, const Box& previous) const;

  // The length of a box's runs, idle columns included.
  int64_t columns(const Box& box) const;
  // The column of each of a box's positions.
  void list_columns(int64_t* columns, const Box& box) const;

  // Copies what a box reads of `channels` channels. The padding is not written: the grid must start out as zeros.
  template <class T>
  void stage(T* grid, const T* source, int64_t channels, const Box& box) const;

  // Whether a box's columns are consecutive elements of the result, and where they start there.
  bool is_run_of_result(const Box& box) const;
  int64_t result_offset(const Box& box) const;
  int64_t result_channel_stride() const { return result_plane_; }
  // Moves rows of columns into the result, leaving out the idle ones.
  template <class T>
  void scatter(T* result, const T* rows, int64_t row_stride, int64_t channels, const Box& box) const;
  // Copies a box of the result into rows, which either skip over the idle columns or have none.
  template <class T>
  void gather(T* rows, int64_t row_stride, const T* result, int64_t channels, const Box& box, bool compact) const;

 private:
  struct Layout {
    std::vector<int64_t> plane_shifts;  // Position i of a plane holds source[(origin + i) × stride + shift].
    int64_t margin, box_extent, grid_stride, source_stride, result_stride;
  };

  const PatchAxes& axes_;
  std::array<Layout, kPatchAxes> layouts_;
  std::vector<int64_t> tap_indices_, tap_offsets_;
  int64_t source_plane_, result_plane_, plane_stride_, channel_stride_;
  bool padded_ = false;
};

}  // namespace tt
