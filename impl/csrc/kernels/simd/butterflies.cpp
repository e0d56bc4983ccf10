#include "kernels/butterflies.h"

#include "kernels/simd/complex.h"

namespace tt::TT_ISA {
namespace {

template <class T>
TT_INLINE Parts<T> get(const T* group, int64_t slot) {
  return {load(group + slot * kLanes<T>), load(group + (slot + 1) * kLanes<T>)};
}

template <class T>
TT_INLINE void put(T* group, int64_t slot, Parts<T> z) {
  store(group + slot * kLanes<T>, z.re), store(group + (slot + 1) * kLanes<T>, z.im);
}

// Very short rows are asked for early, since the hardware falls behind. This is how far on a later group lies.
template <class T>
TT_INLINE int64_t distance_ahead(const int64_t* offsets, int64_t count) {
  return count > 1 ? (offsets[1] - offsets[0]) * kLanes<T> * 6 : 0;
}

template <class T>
void read_rows(T* group, const T* from, const int64_t* offsets, int64_t count, int64_t length) {
  constexpr int64_t L = kLanes<T>;
  const T* rows[L];
  for (int i = 0; i < L; ++i) rows[i] = from + offsets[i < count ? i : 0];
  const int64_t ahead = distance_ahead<T>(offsets, count);
  for_each_vector<T>(length, [&](int64_t j, int64_t width) {
    Vec<T> square[L];
    TT_UNROLLED for (int i = 0; i < L; ++i) {
      square[i] = load(rows[i] + j, width);
      if (length <= 2 * L) __builtin_prefetch(rows[i] + j + ahead);
    }
    transpose(square);
    TT_UNROLLED for (int i = 0; i < L; ++i) {
      if (i < width) store(group + (j + i) * L, square[i]);
    }
  });
}

template <class T>
void write_rows(T* to, const int64_t* offsets, int64_t count, int64_t length, const T* group, const int32_t* slots,
                T scale) {
  constexpr int64_t L = kLanes<T>;
  const int64_t ahead = distance_ahead<T>(offsets, count);
  for_each_vector<T>(length, [&](int64_t j, int64_t width) {
    Vec<T> square[L];
    TT_UNROLLED for (int i = 0; i < L; ++i) square[i] = i < width ? load(group + slots[j + i] * L) * scale : Vec<T>{};
    transpose(square);
    TT_UNROLLED for (int i = 0; i < L; ++i) {
      if (i >= count) break;
      store(to + offsets[i] + j, square[i], width);
      if (length <= 2 * L) __builtin_prefetch(to + offsets[i] + j + ahead);
    }
  });
}

// The hardware does not foresee steps this long.
constexpr int64_t kStepsAhead = 8;

template <class T>
void read_columns(T* group, int64_t lane, const T* from, int64_t step, int64_t count, int64_t length, bool is_complex) {
  constexpr int64_t L = kLanes<T>;
  const int64_t written = lane ? count : L;  // so that the lanes without a signal hold zeros
  group += lane;
  if (is_complex && count == L) {
    for (int64_t j = 0; j < length; ++j, from += step) {
      __builtin_prefetch(from + kStepsAhead * step), __builtin_prefetch(from + kStepsAhead * step + 2 * L - 1);
      put(group, 2 * j, load_parts(from));
    }
  } else if (is_complex) {
    for (int64_t j = 0; j < length; ++j, from += step, group += 2 * L) {
      const Parts<T> z = load_parts(from, count);
      store(group, z.re, written), store(group + L, z.im, written);
    }
  } else {
    for (int64_t j = 0; j < length; ++j) store(group + j * L, load(from + j * step, count), written);
  }
}

template <class T>
void write_columns(T* to, int64_t step, int64_t count, int64_t length, bool is_complex, const T* group, int64_t lane,
                   const int32_t* slots, T scale) {
  constexpr int64_t L = kLanes<T>;
  const auto slot = [=](int64_t i) { return load(group + slots[i] * L + lane, count) * scale; };
  if (is_complex && count == L) {
    for (int64_t j = 0; j < length; ++j) store_parts(to + j * step, get(group, slots[2 * j]) * scale);
  } else if (is_complex) {
    for (int64_t j = 0; j < length; ++j) store_parts(to + j * step, Parts<T>{slot(2 * j), slot(2 * j + 1)}, count);
  } else {
    for (int64_t j = 0; j < length; ++j) store(to + j * step, slot(j), count);
  }
}

template <class T>
TT_INLINE void transform_four(Parts<T>& a, Parts<T>& b, Parts<T>& c, Parts<T>& d) {
  const Parts<T> even = a + c, odd = b + d, across = a - c, turned = times_minus_i(b - d);
  a = even + odd, b = across + turned, c = even - odd, d = across - turned;
}

// Gives emit(k, bin k) for the samples x(0) to x(radix − 1), all of which it reads first.
template <class T, int kRadix, class Sample, class Emit>
TT_INLINE void butterfly(int64_t any_radix, const T* roots, Sample x, Emit emit) {
  if constexpr (kRadix == 2) {
    const Parts<T> a = x(0), b = x(1);
    emit(0, a + b), emit(1, a - b);
  } else if constexpr (kRadix == 4) {
    Parts<T> a = x(0), b = x(1), c = x(2), d = x(3);
    transform_four(a, b, c, d);
    emit(0, a), emit(1, b), emit(2, c), emit(3, d);
  } else if constexpr (kRadix == 8) {
    constexpr T kRootOfHalf = 0.70710678118654752440;
    Parts<T> even[4], odd[4];
    TT_UNROLLED for (int q = 0; q < 4; ++q) even[q] = x(q) + x(q + 4), odd[q] = x(q) - x(q + 4);
    odd[1] = (times_minus_i(odd[1]) + odd[1]) * kRootOfHalf;
    odd[2] = times_minus_i(odd[2]);
    odd[3] = (times_minus_i(odd[3]) - odd[3]) * kRootOfHalf;
    transform_four(even[0], even[1], even[2], even[3]);
    TT_UNROLLED for (int k = 0; k < 4; ++k) emit(2 * k, even[k]);
    transform_four(odd[0], odd[1], odd[2], odd[3]);
    TT_UNROLLED for (int k = 0; k < 4; ++k) emit(2 * k + 1, odd[k]);
  } else {
    // An odd radix. Samples q and radix − q meet the same cosines and opposite sines, and so do the bins.
    const int64_t radix = kRadix ? kRadix : any_radix, half = radix / 2;
    Parts<T> sums[(kRadix ? kRadix : kLargestRadix) / 2], differences[(kRadix ? kRadix : kLargestRadix) / 2];
    const Parts<T> first = x(0);
    Parts<T> total = first;
#pragma GCC unroll 3
    for (int64_t q = 0; q < half; ++q) {
      sums[q] = x(q + 1) + x(radix - 1 - q), differences[q] = x(q + 1) - x(radix - 1 - q);
      total = total + sums[q];
    }
    emit(0, total);
    const auto pair_of_bins = [&](int64_t k) __attribute__((always_inline)) {
      Parts<T> even = first, odd = {};
      int64_t power = 0;
#pragma GCC unroll 3
      for (int64_t q = 0; q < half; ++q) {
        power += power + k < radix ? k : k - radix;
        const Parts<T> root = splat_pair(roots + 2 * power);
        even = {fma(sums[q].re, root.re, even.re), fma(sums[q].im, root.re, even.im)};
        odd = {fma(differences[q].re, root.im, odd.re), fma(differences[q].im, root.im, odd.im)};
      }
      emit(k, even - times_minus_i(odd)), emit(radix - k, even + times_minus_i(odd));
    };
    if constexpr (kRadix) {
      TT_UNROLLED for (int64_t k = 1; k <= half; ++k) pair_of_bins(k);
    } else {
      for (int64_t k = 1; k <= half; ++k) pair_of_bins(k);
    }
  }
}

template <class T, int kRadix>
[[gnu::flatten]] void pass_of(T* group, int64_t points, const FourierPass<T>& pass) {
  constexpr int64_t L = kLanes<T>;
  const int64_t radix = kRadix ? kRadix : pass.radix, span = pass.span;
  const T *const roots = pass.roots, *const twiddles = pass.twiddles;
  for (T *block = group, *const end = group + 2 * L * points; block < end; block += 2 * L * radix * span) {
    T* place = block;
    const T* factors = twiddles;
    const auto sample = [&](int64_t q) { return get(place, 2 * q * span); };
    // The first butterfly's twiddles are all 1, and a product with that would turn an infinity into NaN.
    butterfly<T, kRadix>(radix, roots, sample, [&](int64_t k, Parts<T> z) { put(place, 2 * k * span, z); });
    for (int64_t j = 1; j < span; ++j) {
      place += 2 * L, factors += 2 * (radix - 1);
      butterfly<T, kRadix>(radix, roots, sample, [&](int64_t k, Parts<T> z) {
        put(place, 2 * k * span, k ? z * splat_pair(factors + 2 * (k - 1)) : z);
      });
    }
  }
}

template <class T>
void pass(T* group, int64_t points, const FourierPass<T>& pass) {
  const auto run = pass.radix == 8   ? pass_of<T, 8>
                   : pass.radix == 4 ? pass_of<T, 4>
                   : pass.radix == 2 ? pass_of<T, 2>
                   : pass.radix == 3 ? pass_of<T, 3>
                   : pass.radix == 5 ? pass_of<T, 5>
                   : pass.radix == 7 ? pass_of<T, 7>
                                     : pass_of<T, 0>;
  run(group, points, pass);
}

template <class T>
void multiply(T* to, const T* from, const int32_t* slots, const T* factors, int64_t points) {
  for (int64_t i = 0; i < 2 * points; i += 2) put(to, i, get(from, slots[i]) * splat_pair(factors + i));
}

template <class T>
void twiddle(T* group, const int32_t* slots, const T* factors, const T* by_lane, int64_t points, bool conjugate) {
  for (int64_t i = 2; i < 2 * points; i += 2) {
    const Parts<T> factor = get(by_lane, i) * splat_pair(factors + i);
    put(group, slots[i], get(group, slots[i]) * (conjugate ? conjugated(factor) : factor));
  }
}

template <class T>
void spread(T* group, int64_t n) {
  for (int64_t i = n - 1; i >= 0; --i) put(group, 2 * i, Parts<T>{load(group + i * kLanes<T>), Vec<T>{}});
}

template <class T>
void mirror(T* group, int64_t n) {
  store(group + kLanes<T>, Vec<T>{});
  for (int64_t k = 1; k <= n / 2; ++k) put(group, 2 * (n - k), conjugated(get(group, 2 * k)));
}

template <class T>
TT_INLINE void untangle_pair(Parts<T>& bin, Parts<T>& image, Parts<T> factor, bool inverse) {
  const Parts<T> even = (bin + conjugated(image)) * T(inverse ? 1 : 0.5);
  const Parts<T> odd = (bin - conjugated(image)) * (inverse ? conjugated(factor) * T(2) : factor);
  bin = even + odd, image = {even.re - odd.re, odd.im - even.im};
}

template <class T>
void untangle(T* group, const int32_t* slots, const T* factors, int64_t half, bool inverse) {
  const Parts<T> first = get(group, slots[0]);
  if (inverse) {
    const Vec<T> last = get(group, slots[2 * half]).re;
    put(group, slots[0], Parts<T>{first.re + last, first.re - last});
  } else {
    put(group, slots[0], Parts<T>{first.re + first.im, Vec<T>{}});
    put(group, slots[2 * half], Parts<T>{first.re - first.im, Vec<T>{}});
  }
  for (int64_t k = 1; k <= half / 2; ++k) {
    Parts<T> bin = get(group, slots[2 * k]), image = get(group, slots[2 * (half - k)]);
    untangle_pair(bin, image, splat_pair(factors + 2 * k), inverse);
    put(group, slots[2 * k], bin), put(group, slots[2 * (half - k)], image);
  }
}

template <class T>
TT_INLINE Parts<T> reversed(Parts<T> z) {
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    return Parts<T>{__builtin_shufflevector(z.re, z.re, (kLanes<T> - 1 - I)...),
                    __builtin_shufflevector(z.im, z.im, (kLanes<T> - 1 - I)...)};
  }(std::make_integer_sequence<int, kLanes<T>>{});
}

template <class T>
void untangle_line(T* to, const T* from, const T* factors, int64_t half, int64_t begin, int64_t end, bool inverse) {
  constexpr int64_t L = kLanes<T>;
  int64_t k = begin;
  for (; k + L <= end; k += L) {
    const int64_t opposite = 2 * (half - k - (L - 1));
    Parts<T> bin = load_parts(from + 2 * k), image = reversed(load_parts(from + opposite));
    untangle_pair(bin, image, load_parts(factors + 2 * k), inverse);
    store_parts(to + 2 * k, bin), store_parts(to + opposite, reversed(image));
  }
  for (; k < end; ++k) {
    Parts<T> bin = splat_pair(from + 2 * k), image = splat_pair(from + 2 * (half - k));
    untangle_pair(bin, image, splat_pair(factors + 2 * k), inverse);
    to[2 * k] = bin.re[0], to[2 * k + 1] = bin.im[0];
    to[2 * (half - k)] = image.re[0], to[2 * (half - k) + 1] = image.im[0];
  }
}

template <class T>
void multiply_line(T* to, const T* from, const T* factors, int64_t n, T scale, bool conjugate) {
  for_each_vector<T>(n, [=](int64_t k, int64_t count) {
    const Parts<T> factor = load_parts(factors + 2 * k, count);
    store_parts(to + 2 * k, load_parts(from + 2 * k, count) * (conjugate ? conjugated(factor) : factor) * scale, count);
  });
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
ButterflyKernels<T> ButterflyKernels<T>::build() {
  return {.lanes = TT_ISA::kLanes<T>,
          .read_rows = TT_ISA::read_rows<T>,
          .write_rows = TT_ISA::write_rows<T>,
          .read_columns = TT_ISA::read_columns<T>,
          .write_columns = TT_ISA::write_columns<T>,
          .pass = TT_ISA::pass<T>,
          .multiply = TT_ISA::multiply<T>,
          .twiddle = TT_ISA::twiddle<T>,
          .spread = TT_ISA::spread<T>,
          .mirror = TT_ISA::mirror<T>,
          .untangle = TT_ISA::untangle<T>,
          .untangle_line = TT_ISA::untangle_line<T>,
          .multiply_line = TT_ISA::multiply_line<T>};
}

TT_INSTANTIATE(ButterflyKernels);

}  // namespace tt
