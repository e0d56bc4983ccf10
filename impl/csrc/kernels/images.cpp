#include "kernels/images.h"

#include <algorithm>

#include "kernels/box_copy.h"
#include "kernels/packing.h"
#include "kernels/rounding.h"
#include "kernels/transpose.h"

namespace tt {
namespace {

// Calls move(offset in the grid, offset in the images, pixels) for each run of the box that lies inside the images.
template <class T, class F>
void for_each_run(const Images<T>& all, const GridStrides& strides, const ImageBox& box, int64_t first, F move) {
  const int64_t y = std::max<int64_t>(box.y, 0), x = std::max<int64_t>(box.x, 0), plane = all.height * all.width;
  int64_t rows = std::min(box.y + box.rows, all.height) - y, columns = std::min(box.x + box.columns, all.width) - x;
  if (rows <= 0 || columns <= 0) return;
  if (columns == all.width && strides.row == columns * strides.pixel) columns *= rows, rows = 1;
  for (int64_t i = 0; i < box.images; ++i) {
    for (int64_t row = y; row < y + rows; ++row) {
      const int64_t pixel = row * all.width + x;
      move(i * strides.image + (row - box.y) * strides.row + (x - box.x) * strides.pixel,
           (box.image + i) * plane * all.channels +
               (all.channels_last ? pixel * all.channels + first : first * plane + pixel),
           columns);
    }
  }
}

}  // namespace

ImageBoxes::ImageBoxes(int64_t batch, int64_t height, int64_t width, int64_t wanted, int64_t widest)
    : batch_(batch), height_(height), width_(width) {
  columns_ = even_block(width, std::max(widest, wanted / height));
  rows_ = even_block(height, std::max<int64_t>(wanted / columns_, 1));
  const bool is_whole = rows_ == height && columns_ == width;
  images_ = even_block(batch, is_whole ? std::max<int64_t>(wanted / (height * width), 1) : 1);
}

int64_t ImageBoxes::count() const {
  return divide_up(batch_, images_) * divide_up(height_, rows_) * divide_up(width_, columns_);
}

ImageBox ImageBoxes::operator[](int64_t number) const {
  const int64_t across = divide_up(width_, columns_), down = divide_up(height_, rows_);
  const int64_t image = number / across / down * images_, y = number / across % down * rows_,
                x = number % across * columns_;
  return {image, std::min(images_, batch_ - image), y, std::min(rows_, height_ - y), x, std::min(columns_, width_ - x)};
}

template <class T>
void Images<T>::read(T* grid, const GridStrides& strides, const ImageBox& box, int64_t first, int64_t count,
                     bool pairs) const {
  const int64_t words = pairs ? divide_up(count, 2) : count;
  const int64_t left = std::clamp<int64_t>(-box.x, 0, box.columns),
                right = std::clamp(width - box.x, left, box.columns);
  for (int64_t i = 0; i < box.images; ++i) {
    for (int64_t y = 0; y < box.rows; ++y) {
      T* const row = grid + i * strides.image + y * strides.row;
      const auto zero = [&](int64_t begin, int64_t end) {
        if (begin < end) std::fill_n(row + begin * strides.pixel, (end - begin - 1) * strides.pixel + words, T{0});
      };
      box.y + y < 0 || box.y + y >= height ? zero(0, box.columns) : (zero(0, left), zero(right, box.columns));
    }
  }
  for_each_run(*this, strides, box, first, [&](int64_t to, int64_t from, int64_t n) {
    if (is_in(dtype, kHalves)) {
      float* const target = reinterpret_cast<float*>(grid + to);
      const auto& packing = tuned<PackingKernels>();
      const Word word = !pairs ? Word::widened : channels_last ? Word::pair_along : Word::pair_across;
      channels_last ? packing.rows(target, strides.pixel, {at(from), dtype, channels, n, count}, word)
                    : packing.columns(target, strides.pixel, {at(from), dtype, height * width, count, n}, word);
    } else if (channels_last) {
      tuned<BoxCopyKernels<T>>().copy(grid + to, {0, strides.pixel, 1}, at(from), {0, channels, 1}, {1, n, count});
    } else {
      tuned<TransposeKernels<T>>().copy(grid + to, strides.pixel, at(from), height * width, count, n);
    }
  });
}

template <class T>
void Images<T>::write(const T* grid, const GridStrides& strides, const ImageBox& box, int64_t first,
                      int64_t count) const {
  for_each_run(*this, strides, box, first, [&](int64_t from, int64_t to, int64_t n) {
    const ResultBlock block =
        channels_last ? ResultBlock{at(to), n, channels, count} : ResultBlock{at(to), count, height * width, n};
    if (is_in(dtype, kHalves)) {
      tuned<PackingKernels>().finish({block.data, dtype, block.row_stride, block.rows, block.length,
                                      reinterpret_cast<const float*>(grid + from), strides.pixel, !channels_last});
    } else if (channels_last) {
      tuned<BoxCopyKernels<T>>().copy(at(to), {0, channels, 1}, grid + from, {0, strides.pixel, 1}, {1, n, count});
    } else {
      tuned<TransposeKernels<T>>().copy(at(to), height * width, grid + from, strides.pixel, n, count);
    }
    epilogue(block);
  });
}

template struct Images<float>;
template struct Images<double>;

}  // namespace tt
