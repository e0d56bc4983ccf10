#include "kernels/folds.h"

#include "kernels/simd/narrow.h"
#include "kernels/simd/pairwise.h"

namespace tt::TT_ISA {
namespace {

template <class S, class T = Wide<S>>
T sum_of_squares(const S* data, int64_t n) {
  return pairwise_sum<T>(n, [data](int64_t i, int64_t count) {
    const Vec<T> v = load_wide(data + i, count);
    return v * v;
  });
}

template <class T>
T sum_of_numbers(const T* data, int64_t n) {
  return pairwise_sum<T>(n, [data](int64_t i, int64_t count) {
    const Vec<T> v = load(data + i, count);
    return v == v ? v : Vec<T>{};
  });
}

template <class T, bool Largest>
void extreme_of_rows(T* best, const T* data, int64_t rows, int64_t columns, int64_t row_stride) {
  constexpr int64_t kGroup = 8;
  for (int64_t row = 0; row < rows; row += kGroup) {
    const T *first = data + row * row_stride, *so_far = row ? best : data;
    const int64_t group = min(kGroup, rows - row);
    for_each_vector<T>(columns, [=](int64_t j, int64_t count) {
      Vec<T> found = load(so_far + j, count);
#pragma GCC unroll 1
      for (int64_t i = 0; i < group; ++i) {
        const Vec<T> v = load(first + i * row_stride + j, count);
        found = v != v ? v : Largest ? max(v, found) : min(v, found);
      }
      store(best + j, found, count);
    });
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
FoldKernels<T> FoldKernels<T>::build() {
  return {.sum_of_numbers = TT_ISA::sum_of_numbers<T>,
          .max_of_rows = TT_ISA::extreme_of_rows<T, true>,
          .min_of_rows = TT_ISA::extreme_of_rows<T, false>};
}

template <class S>
template <Isa>
SquareKernels<S> SquareKernels<S>::build() {
  return {.sum = TT_ISA::sum_of_squares<S>};
}

TT_INSTANTIATE(FoldKernels);
TT_INSTANTIATE(SquareKernels);
TT_INSTANTIATE_NARROW(SquareKernels);

}  // namespace tt
