#include "kernels/reflections.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

// Complex numbers lie in a vector as they do in memory, in pairs. Real ones never touch `im`.
template <class R, bool kComplex>
struct Passes {
  using V = Vec<R>;
  using Kernels = ReflectionKernels<R, kComplex>;
  static constexpr int64_t L = kLanes<R>, kParts = 1 + kComplex, kLine = 64 / sizeof(R);
  // How many columns share a pass: as many as the registers hold the factors of.
  static constexpr int kColumns = kRegisters == 32 && !kComplex ? 4 : 2;

  struct Number {
    R re = 0, im = 0;

    TT_INLINE static Number at(const R* numbers, int64_t i) {
      return {numbers[i * kParts], kComplex ? numbers[2 * i + 1] : 0};
    }
    TT_INLINE void put(R* numbers, int64_t i) const {
      numbers[i * kParts] = re;
      if (kComplex) numbers[2 * i + 1] = im;
    }
    TT_INLINE Number conj() const { return {re, -im}; }
    TT_INLINE Number operator-() const { return {-re, -im}; }
    TT_INLINE Number operator+(Number b) const { return {re + b.re, im + b.im}; }
    TT_INLINE Number operator*(Number b) const {
      return kComplex ? Number{re * b.re - im * b.im, re * b.im + im * b.re} : Number{re * b.re};
    }
  };

  TT_INLINE static V swapped(V v) {
    return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
      return __builtin_shufflevector(v, v, (I ^ 1)...);
    }(std::make_integer_sequence<int, L>{});
  }
  TT_INLINE static V with_even_lanes_negated(V v) { return (lane_numbers<V>() & 1) == 0 ? -v : v; }

  struct Factor {
    Factor() = default;
    TT_INLINE Factor(Number z) : re(splat(z.re)), im(with_even_lanes_negated(splat(z.im))) {}
    TT_INLINE V add_times(V x, V sum) const { return fma(x, re, kComplex ? fma(swapped(x), im, sum) : sum); }

    V re, im;
  };

  // The sum of conj(u) a.
  struct Dot {
    TT_INLINE void add(V u, V a) {
      direct = fma(u, a, direct);
      if (kComplex) crossed = fma(swapped(u), a, crossed);
    }
    TT_INLINE Number total() const {
      return {sum_lanes(direct), kComplex ? sum_lanes(with_even_lanes_negated(crossed)) : 0};
    }

    V direct = {}, crossed = {};
  };

  // Adds factors × `last` to N columns, and takes the dot products of the results with `next`, in the same pass.
  template <int N, bool kAdds, bool kMeasures>
  TT_INLINE static void sweep(R* columns, int64_t size, int64_t start, const R* last, const R* next,
                              Factor (&factors)[N], Number tau) {
    // A tall column is summed in stretches, so that its error grows slowly.
    constexpr int64_t kStretch = 256 * L;
    Number totals[N];
    for (; start < size; start += kStretch) {
      Dot dots[N];
      for (int64_t i = start, end = min(start + kStretch, size); i < end; i += L) {
        const V added = kAdds ? load(last + i) : V{}, measured = kMeasures ? load(next + i) : V{};
        TT_UNROLLED for (int c = 0; c < N; ++c) {
          V a = load(columns + c * size + i);
          if (kAdds) store(columns + c * size + i, a = factors[c].add_times(added, a));
          if (kMeasures) dots[c].add(measured, a);
        }
      }
      TT_UNROLLED for (int c = 0; c < N; ++c) totals[c] = totals[c] + dots[c].total();
    }
    TT_UNROLLED for (int c = 0; c < N; ++c) factors[c] = -tau * totals[c];
  }

  template <int N>
  static void reflect_columns(R* columns, int64_t size, const typename Kernels::Sequence sequence) {
    Factor factors[N] = {};
    const R* last = nullptr;
    int64_t last_start = 0;
    for (int64_t turn = sequence.begin; turn < sequence.end; ++turn) {
      const int64_t i = sequence.adjoint ? turn : sequence.begin + sequence.end - 1 - turn;
      const Number given = Number::at(sequence.taus, i), tau = sequence.adjoint ? given.conj() : given;
      if (tau.re == 0 && tau.im == 0) continue;
      const R* const next = sequence.vectors + i * size;
      const int64_t start = (i + sequence.shift) * kParts & -L;
      if (last) {
        sweep<N, true, true>(columns, size, min(start, last_start), last, next, factors, tau);
      } else {
        sweep<N, false, true>(columns, size, start, next, next, factors, tau);
      }
      last = next, last_start = start;
    }
    if (last) sweep<N, true, false>(columns, size, last_start, last, last, factors, {});
  }

  static void reflect(R* columns, int64_t count, int64_t height, const typename Kernels::Sequence& sequence) {
    constexpr int kWidest = kRegisters == 32 || !kComplex ? 4 : 2;
    const int64_t size = height * kParts;
    int64_t j = 0;
    for (; j + kWidest <= count; j += kWidest) reflect_columns<kWidest>(columns + j * size, size, sequence);
    for (; j + 2 <= count; j += 2) reflect_columns<2>(columns + j * size, size, sequence);
    if (j < count) reflect_columns<1>(columns + j * size, size, sequence);
  }

  [[gnu::flatten]] static void update_hermitian(R* matrix, int64_t height, int64_t begin, int64_t end, const R* v,
                                                const R* w, const R* next, R* product) {
    const int64_t size = height * kParts;
    for (int64_t j = begin; j < end; j += kColumns) {
      R* const columns = matrix + j * size;
      Factor of_v[kColumns], of_w[kColumns], of_column[kColumns];
      Dot dots[kColumns];
      TT_UNROLLED for (int c = 0; c < kColumns; ++c) {
        of_v[c] = -Number::at(w, j + c).conj(), of_w[c] = -Number::at(v, j + c).conj();
        of_column[c] = Number::at(next, j + c);
      }
      const auto visit = [&](int64_t i, bool is_mirrored) {
        const V from_v = load(v + i), from_w = load(w + i), from_next = load(next + i);
        V sum = load(product + i);
        TT_UNROLLED for (int c = 0; c < kColumns; ++c) {
          const V a = of_w[c].add_times(from_w, of_v[c].add_times(from_v, load(columns + c * size + i)));
          store(columns + c * size + i, a);
          sum = of_column[c].add_times(a, sum);
          if (is_mirrored) dots[c].add(from_next, a);
        }
        store(product + i, sum);
      };
      const int64_t block = j * kParts & -kLine;
      for (int64_t i = block; i < block + kLine; i += L) visit(i, false);
      if (block + kLine == size) continue;
      for (int64_t i = block + kLine; i < size; i += L) visit(i, true);
      TT_UNROLLED for (int c = 0; c < kColumns; ++c)(Number::at(product, j + c) + dots[c].total().conj())
          .put(product, j + c);
    }
  }

  template <int N>
  TT_INLINE static void update_columns(R* matrix, int64_t size, int64_t j, const typename Kernels::Step& step,
                                       R* product) {
    R* const columns = matrix + j * size;
    const int64_t start = step.row * kParts & -L;
    Factor of_u[N], of_x[N], of_column[N];
    Dot dots[N];
    TT_UNROLLED for (int c = 0; c < N; ++c) {
      of_u[c] = -Number::at(step.y, j + c), of_x[c] = -Number::at(step.v, j + c).conj();
    }
    for (int64_t i = start; i < size; i += L) {
      const V from_u = load(step.u + i), from_x = load(step.x + i), from_next = load(step.next + i);
      TT_UNROLLED for (int c = 0; c < N; ++c) {
        const V a = of_x[c].add_times(from_x, of_u[c].add_times(from_u, load(columns + c * size + i)));
        store(columns + c * size + i, a);
        dots[c].add(from_next, a);
      }
    }
    TT_UNROLLED for (int c = 0; c < N; ++c) {
      const Number y = Number::at(step.tau, 0).conj() * dots[c].total();
      const Number r = (Number::at(columns + c * size, step.row) + -y).conj();
      y.put(step.y, j + c), r.put(step.r, j + c);
      of_column[c] = j + c > step.row + 1 ? r : Number{};
    }
    for (int64_t i = start; i < size; i += L) {
      V sum = load(product + i);
      TT_UNROLLED for (int c = 0; c < N; ++c) sum = of_column[c].add_times(load(columns + c * size + i), sum);
      store(product + i, sum);
    }
  }

  static void update_general(R* matrix, int64_t height, int64_t begin, int64_t end, const typename Kernels::Step& given,
                             R* product) {
    const typename Kernels::Step step = given;
    int64_t j = begin;
    for (; j + kColumns <= end; j += kColumns) update_columns<kColumns>(matrix, height * kParts, j, step, product);
    for (; j < end; ++j) update_columns<1>(matrix, height * kParts, j, step, product);
  }
};

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class R, bool kComplex>
template <Isa>
ReflectionKernels<R, kComplex> ReflectionKernels<R, kComplex>::build() {
  using Passes = TT_ISA::Passes<R, kComplex>;
  return {.reflect = Passes::reflect,
          .update_hermitian = Passes::update_hermitian,
          .update_general = Passes::update_general};
}

template <class R>
using RealReflections = ReflectionKernels<R, false>;
template <class R>
using ComplexReflections = ReflectionKernels<R, true>;
TT_INSTANTIATE(RealReflections);
TT_INSTANTIATE(ComplexReflections);

}  // namespace tt
