// The matrix product for the types that have no tiles of their own.
#include <algorithm>
#include <complex>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/gemm.h"

namespace tt {
namespace {

template <class T>
void finish_row(const Gemm<T>& g, int64_t i, const T* sums) {
  for (int64_t j = 0; j < g.n; ++j) {
    // A complex product with 1 would turn an infinity into NaN.
    const T scaled = g.alpha == T{1} ? sums[j] : g.alpha * sums[j];
    if (g.beta == T{0}) {
      g.c(i, j) = scaled;
      continue;
    }
    const T addend = g.bias ? g.bias[j] : g.c(i, j);
    g.c(i, j) = scaled + (g.beta == T{1} ? addend : g.beta * addend);
  }
  g.epilogue({&g.c(i, 0), 1, g.c.row_stride, g.n});
}

// a b = Re(a) b + Im(a) (i b): two real products, whose right-hand sides and results keep their parts interleaved.
template <class R>
void multiply_complex(const Gemm<std::complex<R>>& g) {
  using T = std::complex<R>;
  Scratch<T> right(g.k * g.n), sums(g.m * g.n);
  for (int part = 0; part < 2; ++part) {
    for (int64_t p = 0; p < g.k; ++p) {
      for (int64_t j = 0; j < g.n; ++j) right[p * g.n + j] = part ? T(-g.b(p, j).imag(), g.b(p, j).real()) : g.b(p, j);
    }
    gemm<R>({.m = g.m,
             .n = 2 * g.n,
             .k = g.k,
             .a = {reinterpret_cast<const R*>(g.a.data) + part, 2 * g.a.row_stride, 2 * g.a.column_stride},
             .b = {reinterpret_cast<const R*>(right.data()), 2 * g.n, 1},
             .c = {reinterpret_cast<R*>(sums.data()), 2 * g.n, 1},
             .beta = static_cast<R>(part)});
  }
  for (int64_t i = 0; i < g.m; ++i) finish_row(g, i, &sums[i * g.n]);
}

}  // namespace

template <>
void gemm(const Gemm<std::complex<float>>& product) {
  multiply_complex(product);
}

template <>
void gemm(const Gemm<std::complex<double>>& product) {
  multiply_complex(product);
}

template <>
void gemm(const Gemm<int64_t>& product) {
  parallel_for(product.m, grain_for(product.n * product.k), [&](int64_t begin, int64_t end) {
    const Gemm<int64_t> g = product;
    Scratch<int64_t> sums(g.n);
    for (int64_t i = begin; i < end; ++i) {
      std::fill_n(sums.data(), g.n, 0);
      for (int64_t p = 0; p < g.k; ++p) {
        const int64_t factor = g.a(i, p);
        for (int64_t j = 0; j < g.n; ++j) sums[j] += factor * g.b(p, j);
      }
      finish_row(g, i, sums.data());
    }
  });
}

}  // namespace tt
