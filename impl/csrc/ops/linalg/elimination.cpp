// LU, Cholesky and substitution on stacks of matrices. torchtwin/_ops/linalg adds the public forms and derivatives.
// Results are in column-major order, as PyTorch's are.
#include "kernels/elimination.h"

#include <numeric>

#include "core/map.h"
#include "ops/framework/basic.h"
#include "ops/linalg/stack.h"

namespace tt {
namespace {

Tensor column_major_copy(const Tensor& input) {
  const Stack stack(input);
  const Tensor copy = stack.matrices(stack.rows, stack.columns, input.dtype());
  copy_elements(copy, input);
  return copy;
}

TensorList lu(const Tensor& input) {
  const Stack stack(input);
  const int64_t m = stack.rows, n = stack.columns, order = std::min(m, n);
  const Tensor factors = column_major_copy(input), pivots = empty(stack.vectors(order), DType::Int32);
  const Tensor info = empty(stack.batch, DType::Int32);
  dispatch<kWideFloats | kComplex>("lu", input.dtype(), [&]<class T>() {
    T* const data = factors.data<T>();
    int32_t *const swaps = pivots.data<int32_t>(), *const codes = info.data<int32_t>();
    Unlocked unlocked(input.numel() * order, {factors, pivots, info});
    stack.each([&](int64_t i) { codes[i] = Elimination<T>::lu(m, n, {data + i * m * n, 1, m}, swaps + i * order); });
  });
  return {factors, pivots, info};
}

// Reads the lower triangles. Column-major L is the row-major upper factor of the transpose.
TensorList cholesky(const Tensor& input) {
  const Stack stack(input);
  const int64_t n = stack.rows;
  require(stack.columns == n, "cholesky: needs square matrices, got shape ", input.sizes());
  const Tensor factor = column_major_copy(input), info = empty(stack.batch, DType::Int32);
  dispatch<kWideFloats | kComplex>("cholesky", input.dtype(), [&]<class T>() {
    T* const data = factor.data<T>();
    int32_t* const codes = info.data<int32_t>();
    Unlocked unlocked(input.numel() * n, {factor, info});
    stack.each([&](int64_t i) {
      T* const matrix = data + i * n * n;
      codes[i] = Elimination<T>::cholesky(n, {matrix, n, 1});
      for (int64_t row = 0; row < n; ++row) std::fill_n(matrix + row * n, row, T(0));
    });
  });
  return {factor, info};
}

// Both stacks have one batch shape, to which the triangles may be expanded.
Tensor substitute(const Tensor& triangles, const Tensor& sides, bool upper, bool unit) {
  const Stack stack(sides), square(triangles);
  const int64_t n = stack.rows, columns = stack.columns;
  require(square.batch == stack.batch && square.rows == n && square.columns == n && triangles.dtype() == sides.dtype(),
          "solve_triangular: ", triangles.sizes(), " and ", sides.sizes(), " do not make a system");
  const Tensor solution = column_major_copy(sides);
  dispatch<kWideFloats | kComplex>("solve_triangular", sides.dtype(), [&]<class T>() {
    if (!sides.numel()) return;
    const T* const first = triangles.data<T>();
    T* const data = solution.data<T>();
    Unlocked unlocked(sides.numel() * n, {triangles, solution});
    stack.each([&](int64_t i) {
      Elimination<T>::substitute(n, columns, square.at(first, i), {data + i * n * columns, 1, n}, upper, unit);
    });
  });
  return solution;
}

// Which of `rows` rows stands in each place, once the pivots' swaps are made.
Tensor pivot_order(const Tensor& pivots, int64_t rows) {
  require(pivots.dim() && pivots.sizes().back() <= rows, "lu: pivots of shape ", pivots.sizes(), " do not suit ", rows,
          " rows");
  Dims sizes = pivots.sizes();
  const int64_t count = std::exchange(sizes.back(), rows);
  const Tensor swaps = dense(pivots, DType::Int32), order = empty(sizes, DType::Int64);
  if (sketching()) return order;
  const int32_t* swap = swaps.data<int32_t>();
  for (int64_t *row = order.data<int64_t>(), *const end = row + order.numel(); row < end; row += rows) {
    std::iota(row, row + rows, 0);
    for (int64_t i = 0; i < count; ++i, ++swap) {
      require(*swap >= 1 && *swap <= rows, "lu: a pivot must be from 1 to ", rows, ", got ", int64_t{*swap});
      std::swap(row[i], row[*swap - 1]);
    }
  }
  return order;
}

const Family family([] {
  def("_lu(input)", lu, kFunction).kind("matrices");
  def("_cholesky(input)", cholesky, kFunction).kind("matrices");
  def("_substitute(triangles, sides, upper, unit)", substitute, kFunction).kind("matrices");
  def("_pivot_order(pivots, rows)", pivot_order, kFunction);
});

}  // namespace
}  // namespace tt
