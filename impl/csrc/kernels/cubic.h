// Keys's cubic convolution kernel, which bicubic interpolation and grid sampling share.
#pragma once

namespace tt {

// The weight of a sample at `distance` in [0, 2], or its derivative of the given order. `a` is the slope at 1.
template <class T>
T cubic_weight(T distance, bool is_inner, T a, int order = 0) {
  T c3 = is_inner ? a + 2 : a, c2 = is_inner ? -(a + 3) : -5 * a, c1 = is_inner ? 0 : 8 * a, c0 = is_inner ? 1 : -4 * a;
  for (; order > 0; --order) c0 = c1, c1 = 2 * c2, c2 = 3 * c3, c3 = 0;
  return ((c3 * distance + c2) * distance + c1) * distance + c0;
}

}  // namespace tt
