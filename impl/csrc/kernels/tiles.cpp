#include "kernels/tiles.h"

#include <unistd.h>

#include <algorithm>

#include "kernels/transpose.h"

namespace tt {

template <class T>
void pack_panels(T* panels, const T* b, int64_t row_stride, int64_t column_stride, int64_t k, int64_t n) {
  const auto& tiles = tuned<TileKernels<T>>();
  if (column_stride == 1 || n == 1) return tiles.pack_rows(panels, b, row_stride, k, n);
  const int64_t width = tiles.panel_width;
  for (int64_t j = 0; j < n; j += width, panels += k * width, b += width * column_stride) {
    const int64_t columns = std::min(width, n - j);
    if (columns & (tiles.lanes - 1)) std::fill_n(panels, k * width, T{0});
    if (row_stride == 1) {
      tuned<TransposeKernels<T>>().copy(panels, width, b, column_stride, columns, k);
      continue;
    }
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t i = 0; i < columns; ++i) panels[p * width + i] = b[p * row_stride + i * column_stride];
    }
  }
}

template void pack_panels(float*, const float*, int64_t, int64_t, int64_t, int64_t);
template void pack_panels(double*, const double*, int64_t, int64_t, int64_t, int64_t);

int64_t panel_cache_bytes() {
  static const int64_t bytes = [] {
    int64_t level2 = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    level2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return std::clamp<int64_t>(level2 > 0 ? level2 / 2 : 256 << 10, 128 << 10, 1 << 20);
  }();
  return bytes;
}

}  // namespace tt
