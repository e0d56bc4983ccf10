// Moving boxes of images to and from grids that hold each pixel's channels side by side, whatever the images' layout.
// Kernels that put the channels across the lanes work on those grids.
#pragma once

#include "base/dtype.h"
#include "kernels/epilogue.h"

namespace tt {

// The same rectangle of some consecutive images.
struct ImageBox {
  int64_t image, images, y, rows, x, columns;

  int64_t size() const { return images * rows * columns; }
};

// Cuts a batch into boxes of about `wanted` pixels. Only whole images share a box, and the first box is the largest.
class ImageBoxes {
 public:
  ImageBoxes(int64_t batch, int64_t height, int64_t width, int64_t wanted, int64_t widest);

  int64_t count() const;
  ImageBox operator[](int64_t number) const;

 private:
  int64_t batch_, height_, width_, images_, rows_, columns_;
};

// In elements.
struct GridStrides {
  int64_t pixel, row, image;

  // Room for a box of this size, with no gaps between its pixels.
  static GridStrides of(const ImageBox& box, int64_t pixel) {
    return {pixel, pixel * box.columns, pixel * box.columns * box.rows};
  }
};

// Contiguous (batch, channels, height, width), or (batch, height, width, channels). Grids hold T, and if that is
// float the images may be of 16-bit floats.
template <class T>
struct Images {
  void* data;
  DType dtype;
  int64_t channels, height, width;
  bool channels_last;
  Epilogue epilogue = {};  // for what is written

  // Each moves `count` channels from `first` on. What lies outside an image reads as zeros, and is not written.
  // With `pairs`, a grid's float is two channels of bfloat16; see kernels/packing.h.
  void read(T* grid, const GridStrides& strides, const ImageBox& box, int64_t first, int64_t count,
            bool pairs = false) const;
  void write(const T* grid, const GridStrides& strides, const ImageBox& box, int64_t first, int64_t count) const;

  T* at(int64_t offset) const { return reinterpret_cast<T*>(static_cast<char*>(data) + offset * itemsize(dtype)); }
};

// A distance between pixels that holds the channels in whole cache lines. An odd number of those spreads the pixels
// over the cache's sets.
template <class T>
int64_t pixel_stride(int64_t channels) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return ((channels + kLine - 1) / kLine | 1) * kLine;
}

}  // namespace tt
