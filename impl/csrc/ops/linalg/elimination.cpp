// LU, Cholesky and substitution on stacks of matrices. torchtwin/_ops/linalg adds the public forms and derivatives.
// Results are in column-major order, as PyTorch's are.
#include "kernels/elimination.h"

#include <numeric>

#include "base/parallel.h"
#include "core/map.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

struct Stack {
  explicit Stack(const Tensor& tensor) {
    require(tensor.dim() >= 2, "linalg: needs matrices, got shape ", tensor.sizes());
    batch = Dims(tensor.sizes().begin(), tensor.sizes().end() - 2);
    count = count_elements(batch), rows = tensor.sizes()[tensor.dim() - 2], columns = tensor.sizes().back();
  }

  // The stack's batch, with one more dimension.
  Dims vectors(int64_t length) const {
    Dims sizes = batch;
    sizes.push_back(length);
    return sizes;
  }

  // `body` gets each matrix's number. A few large matrices share the threads better one at a time.
  template <class Body>
  void each(Body&& body) const {
    const int64_t work = rows * rows * columns + 16;
    parallel_for(count, count < num_threads() ? count : grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  Dims batch;
  int64_t count, rows, columns;
};

Tensor column_major_copy(const Tensor& input) {
  Dims strides = contiguous_strides(input.sizes());
  strides[input.dim() - 2] = 1, strides.back() = std::max<int64_t>(input.sizes()[input.dim() - 2], 1);
  const Tensor copy = empty_strided(input.sizes(), strides, input.dtype());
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
  const int64_t n = stack.rows, columns = stack.columns, rank = sides.dim();
  require(square.batch == stack.batch && square.rows == n && square.columns == n && triangles.dtype() == sides.dtype(),
          "solve_triangular: ", triangles.sizes(), " and ", sides.sizes(), " do not make a system");
  const Tensor solution = column_major_copy(sides);
  const Dims strides = triangles.strides();
  dispatch<kWideFloats | kComplex>("solve_triangular", sides.dtype(), [&]<class T>() {
    if (!sides.numel()) return;
    const T* const first = triangles.data<T>();
    T* const data = solution.data<T>();
    Unlocked unlocked(sides.numel() * n, {triangles, solution});
    stack.each([&](int64_t i) {
      Matrix<const T> a{first, strides[rank - 2], strides[rank - 1]};
      for (int64_t d = rank - 3, rest = i; d >= 0; rest /= stack.batch[d--])
        a.data += rest % stack.batch[d] * strides[d];
      Elimination<T>::substitute(n, columns, a, {data + i * n * columns, 1, n}, upper, unit);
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
