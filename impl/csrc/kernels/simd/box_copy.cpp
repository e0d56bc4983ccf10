#include "kernels/box_copy.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

template <class V>
TT_INLINE V even_lanes(V low, V high) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(low, high, (2 * I)...);
  }(std::make_integer_sequence<int, kLanes<Lane<V>>>{});
}

// `others`, with its even lanes replaced by half of `v`, from lane First on.
template <int First, class V>
TT_INLINE V into_even_lanes(V v, V others) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(v, others, (I % 2 ? sizeof...(I) + I : First + I / 2)...);
  }(std::make_integer_sequence<int, kLanes<Lane<V>>>{});
}

template <class T>
void copy(T* to, Triple to_strides, const T* from, Triple from_strides, Triple extents) {
  constexpr int64_t L = kLanes<T>;
  if (to_strides.middle == extents.inner * to_strides.inner &&
      from_strides.middle == extents.inner * from_strides.inner) {
    extents = {extents.outer, 1, extents.middle * extents.inner};
  }
  const auto for_each_row = [&](auto copy_row) __attribute__((always_inline)) {
    for (int64_t i = 0; i < extents.outer; ++i) {
      T* target = to + i * to_strides.outer;
      const T* source = from + i * from_strides.outer;
      for (int64_t j = 0; j < extents.middle; ++j, target += to_strides.middle, source += from_strides.middle) {
        copy_row(target, source);
      }
    }
  };
  const int64_t n = extents.inner, whole = (n - 1) / L * L, rest = n - whole;
  // At a stride of 2, the last elements of a row span up to two vectors.
  const int64_t low = min(2 * rest - 1, L), high = 2 * rest - 1 - low;
  // Each outer step starts a new stream, too short for the hardware to foresee.
  const int64_t ahead = 2 * from_strides.outer;
  if (to_strides.inner == 1 && from_strides.inner == 1) {
    for_each_row([=](T* target, const T* source) {
      for (int64_t k = 0; k < whole; k += L) {
        Vec<T> v = load(source + k);
        __builtin_prefetch(source + k + ahead);
        // Keeps the compiler from calling memcpy, whose start-up costs more than these rows.
        asm("" : "+r"(k));
        store(target + k, v);
      }
      __builtin_prefetch(source + whole + ahead);
      store(target + whole, load(source + whole, rest), rest);
    });
  } else if (to_strides.inner == 1 && from_strides.inner == 2) {
    for_each_row([=](T* target, const T* source) {
      for (int64_t k = 0; k < whole; k += L)
        store(target + k, even_lanes(load(source + 2 * k), load(source + 2 * k + L)));
      store(target + whole, even_lanes(load(source + 2 * whole, low), load(source + 2 * whole + low, high)), rest);
    });
  } else if (to_strides.inner == 2 && from_strides.inner == 1) {
    const auto spread = [](T* at, Vec<T> v, int64_t first, int64_t second) __attribute__((always_inline)) {
      const Vec<T> before = load(at, first), after = load(at + first, second);
      store(at, into_even_lanes<0>(v, before), first);
      store(at + first, into_even_lanes<L / 2>(v, after), second);
    };
    for_each_row([=](T* target, const T* source) {
      for (int64_t k = 0; k < whole; k += L) spread(target + 2 * k, load(source + k), L, L);
      spread(target + 2 * whole, load(source + whole, rest), low, high);
    });
  } else {
    for_each_row([=](T* target, const T* source) {
      for (int64_t k = 0; k < n; ++k) target[k * to_strides.inner] = source[k * from_strides.inner];
    });
  }
}

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
BoxCopyKernels<T> BoxCopyKernels<T>::build() {
  return {.copy = TT_ISA::copy<T>};
}

TT_INSTANTIATE(BoxCopyKernels);

}  // namespace tt
