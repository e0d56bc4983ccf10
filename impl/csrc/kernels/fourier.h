// Fourier transforms of many signals along one dimension.
#pragma once

#include <cstdint>
#include <vector>

namespace tt {

enum class Fourier {
  forward,
  inverse,
  from_real,  // forward, to the first n / 2 + 1 bins
  to_real,    // inverse, from those
};

// A dimension of both arrays. Strides count real numbers, so neighbouring complex ones are 2 apart.
struct FourierAxis {
  int64_t size, from_stride, to_stride;
};

// Transforms `along.size` samples for each place in `batch`, and multiplies by `scale`. No size may be 0. For a
// complex transform, `to` may be `from` with the same strides. T is float or double. Uses the thread pool.
template <class T>
void fourier(Fourier kind, T* to, const T* from, FourierAxis along, std::vector<FourierAxis> batch, T scale);

}  // namespace tt
