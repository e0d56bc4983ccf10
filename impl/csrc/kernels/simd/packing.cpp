#include "kernels/packing.h"

#include "kernels/simd/narrow.h"

namespace tt::TT_ISA {
namespace {

constexpr int64_t L = kLanes<float>, kPanelWidth = kRegisters / 8 * L;

// A block of elements, seen as `lines` lines of `length` words.
template <class S, Word kWord>
struct Source {
  explicit Source(const Lines& from)
      : data(static_cast<const S*>(from.data)),
        stride(from.stride),
        source_lines(from.count),
        source_length(from.length),
        lines(kWord == Word::pair_across ? (from.count + 1) / 2 : from.count),
        length(kWord == Word::pair_along ? (from.length + 1) / 2 : from.length) {}

  TT_INLINE const S* place(int64_t i, int64_t j) const {
    return data + (kWord == Word::pair_across ? 2 * i : i) * stride + (kWord == Word::pair_along ? 2 * j : j);
  }

  TT_INLINE Floats words(int64_t i, int64_t j, int64_t count) const {
    if constexpr (kWord == Word::pair_across) {
      const Halves second = 2 * i + 1 < source_lines ? load_halves(place(i, j) + stride, count) : Halves{};
      return bit_cast<Floats>(zero_extended(load_halves(place(i, j), count)) | zero_extended(second) << 16);
#if defined(__AVX512F__)
    } else if constexpr (kWord == Word::pair_along) {
      return load_pairs(place(i, j), min(2 * count, source_length - 2 * j));
#endif
    } else {
      return load_wide(place(i, j), count);
    }
  }

  TT_INLINE void fetch(int64_t i, int64_t j) const {
    __builtin_prefetch(place(i, j), 0, 2);
    if (kWord == Word::pair_across) __builtin_prefetch(place(i, j) + stride, 0, 2);
  }

  const S* data;
  int64_t stride, source_lines, source_length, lines, length;
};

template <class F>
TT_INLINE void with_source(const Lines& from, [[maybe_unused]] Word word, F body) {
#if defined(__AVX512F__)
  if (word == Word::pair_along) return body(Source<BFloat16, Word::pair_along>(from));
  if (word == Word::pair_across) return body(Source<BFloat16, Word::pair_across>(from));
#endif
  if (from.dtype == DType::BFloat16) return body(Source<BFloat16, Word::widened>(from));
  if (from.dtype == DType::Float16) return body(Source<Half, Word::widened>(from));
  body(Source<float, Word::widened>(from));
}

[[gnu::noinline]] void copy_lines(float* to, int64_t to_stride, int64_t to_panel, const Lines& from, Word word) {
  with_source(from, word, [=](const auto source) {
    for (int64_t i = 0; i < source.lines; ++i) {
      for_each_vector<float>(source.length, [&](uint64_t j, int64_t count) {
        source.fetch(i + 4, j);
        store(to + j / kPanelWidth * to_panel + i * to_stride + j % kPanelWidth, source.words(i, j, count), count);
      });
    }
  });
}

#if defined(__AVX512F__)
// Pixels of three channels that follow each other become two words each, a vector of them at a time.
void pair_colours(float* to, const BFloat16* from, int64_t pixels) {
  const Words word = bit_cast<Words>(lane_numbers<Floats>());
  const auto places = bit_cast<__m512i>((word / 2 * 3 + word % 2 * 2) * 0x10001 + 0x10000);
  for_each_vector<float>(2 * pixels, [=](int64_t j, int64_t count) {
    const auto colours = bit_cast<__m512i>(load_pairs(from + j / 2 * 3, count / 2 * 3));
    store(to + j, bit_cast<Floats>(_mm512_maskz_permutexvar_epi16(0x77777777, places, colours)), count);
  });
}
#endif

void rows(float* to, int64_t to_stride, const Lines& from, Word word) {
#if defined(__AVX512F__)
  if (word == Word::pair_along && from.length == 3 && from.stride == 3 && to_stride == 2)
    return pair_colours(to, static_cast<const BFloat16*>(from.data), from.count);
#endif
  copy_lines(to, to_stride, kPanelWidth, from, word);
}

void panels(float* to, int64_t to_panel, const Lines& from, Word word) {
  copy_lines(to, kPanelWidth, to_panel, from, word);
}

template <bool kWhole, class From>
[[gnu::noinline]] void turn_square(float* to, int64_t to_stride, const From& shared_source, int64_t i, int64_t j) {
  const From source = shared_source;
  const int64_t lines = kWhole ? L : min(L, source.lines - i), length = kWhole ? L : min(L, source.length - j);
  Floats square[L];
  TT_UNROLLED for (int r = 0; r < L; ++r) {
    // The hardware does not foresee the jump to the next band.
    if (kWhole) source.fetch(i + L + r, j);
    square[r] = r < lines ? source.words(i + r, j, length) : Floats{};
  }
  transpose(square);
  to += j * to_stride + i;
  TT_UNROLLED for (int r = 0; r < L; ++r, to += to_stride) {
    if (r < length) store(to, square[r], lines);
  }
}

void columns(float* to, int64_t to_stride, const Lines& from, Word word) {
  with_source(from, word, [=]<class From>(const From& source) {
    for (int64_t i = 0; i < source.lines; i += L) {
      for (int64_t j = 0; j < source.length; j += L) {
        const bool is_whole = i + L <= source.lines && j + L <= source.length;
        (is_whole ? turn_square<true, From> : turn_square<false, From>)(to, to_stride, source, i, j);
      }
    }
  });
}

template <class S>
TT_INLINE void finish_vector(const Finishing& f, int64_t i, int64_t j, Floats sums, int64_t count) {
  sums *= f.alpha;
  if (f.addend)
    sums = fma(splat(f.beta), load_wide(static_cast<const S*>(f.addend) + i * f.addend_stride + j, count), sums);
  store_narrow(static_cast<S*>(f.to) + i * f.to_stride + j, sums, count);
}

template <class S, bool kWhole>
[[gnu::noinline]] void finish_square(const Finishing& shared, int64_t i, int64_t j) {
  const Finishing f = shared;
  const int64_t rows = kWhole ? L : min(L, f.rows - i), length = kWhole ? L : min(L, f.length - j);
  Floats square[L];
  TT_UNROLLED for (int r = 0; r < L; ++r) {
    square[r] = r < length ? load(f.sums + (j + r) * f.sums_stride + i, rows) : Floats{};
  }
  transpose(square);
  if constexpr (kWhole) {
    TT_UNROLLED for (int r = 0; r < L; ++r) {
      __builtin_prefetch(static_cast<S*>(f.to) + (i + L + r) * f.to_stride + j, 1, 2);
      finish_vector<S>(f, i + r, j, square[r], L);
    }
  } else {
#pragma GCC unroll 1
    for (int r = 0; r < rows; ++r) finish_vector<S>(f, i + r, j, square[r], length);
  }
}

template <class S>
void finish_as(const Finishing& shared) {
  const Finishing f = shared;
  for (int64_t i = 0; !f.transposed && i < f.rows; ++i) {
    for_each_vector<float>(f.length, [&](int64_t j, int64_t count) {
      __builtin_prefetch(static_cast<S*>(f.to) + (i + 4) * f.to_stride + j, 1, 2);
      finish_vector<S>(f, i, j, load(f.sums + i * f.sums_stride + j, count), count);
    });
  }
  for (int64_t i = 0; f.transposed && i < f.rows; i += L) {
    for (int64_t j = 0; j < f.length; j += L)
      (i + L <= f.rows && j + L <= f.length ? finish_square<S, true> : finish_square<S, false>)(shared, i, j);
  }
}

void finish(const Finishing& f) {
  (f.dtype == DType::BFloat16  ? finish_as<BFloat16>
   : f.dtype == DType::Float16 ? finish_as<Half>
                               : finish_as<float>)(f);
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::PackingKernels tt::PackingKernels::build<tt::TT_ISA::kIsa>() {
  return {.rows = TT_ISA::rows, .columns = TT_ISA::columns, .panels = TT_ISA::panels, .finish = TT_ISA::finish};
}
