#include "kernels/int8_tiles.h"

#include "kernels/simd/bytes.h"

namespace tt::TT_ISA {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr bool kHasVnni = true;
#else
constexpr bool kHasVnni = false;
#endif
constexpr bool kGainsIfNarrow = !kHasVnni && kVectorBytes > 16;
// Without VNNI, registers must be left for the steps of a product.
constexpr int kRows = kHasVnni ? 6 : 4;
constexpr int64_t kPrefetchBytes = 8192;

using Shorts = Vec<int16_t>;

// sums + the products of the lane's four unsigned bytes in a and signed bytes in b.
template <bool Narrow>
TT_INLINE Ints add_quads(Ints sums, Ints a, Ints b) {
  // Around the intrinsics, GCC 12 copies each sum to another register and back.
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
  return sums;
#else
  const auto add_pairs = [](Ints to, Shorts x, Shorts y) __attribute__((always_inline)) {
#if defined(__AVX512F__)
    return to + bit_cast<Ints>(_mm512_madd_epi16(bit_cast<__m512i>(x), bit_cast<__m512i>(y)));
#elif defined(__AVX2__)
    return to + bit_cast<Ints>(_mm256_madd_epi16(bit_cast<__m256i>(x), bit_cast<__m256i>(y)));
#elif defined(__SSE2__)
    return to + bit_cast<Ints>(_mm_madd_epi16(bit_cast<__m128i>(x), bit_cast<__m128i>(y)));
#elif defined(__aarch64__)
    return bit_cast<Ints>(vpadalq_s16(bit_cast<int32x4_t>(to), bit_cast<int16x8_t>(x * y)));
#else
    const Ints products = bit_cast<Ints>(x * y);
    return to + (products << 16 >> 16) + (products >> 16);
#endif
  };
#if defined(__AVX512F__)
  if (Narrow)
    return add_pairs(sums, bit_cast<Shorts>(_mm512_maddubs_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(b))),
                     Shorts{} + 1);
#elif defined(__AVX2__)
  if (Narrow)
    return add_pairs(sums, bit_cast<Shorts>(_mm256_maddubs_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(b))),
                     Shorts{} + 1);
#endif
  const Shorts x = bit_cast<Shorts>(a), y = bit_cast<Shorts>(b);
  return add_pairs(add_pairs(sums, x & 255, y << 8 >> 8), bit_cast<Shorts>(bit_cast<Vec<uint16_t>>(a) >> 8), y >> 8);
#endif
}

// Rows [i, i + Rows) of the tile. One that `Streams` is the only user of the panel, and asks for the bytes just ahead
// of those that it reads. Any other asks for a part of the next panel, `step` bytes further for each quad.
template <int Rows, bool Narrow, bool Streams>
void multiply_rows(const Int8Tile& tile, int64_t i, const int8_t* ahead, int64_t step) {
  constexpr int Vectors = Rows == 1 && kVectorBytes < 64 ? 8 : kRegisters / 8;
  const int64_t a_row = tile.a_row, c_row = tile.c_row;
  for (int64_t j = 0; j < tile.n; j += Vectors * kWords) {
    float* const c = static_cast<float*>(tile.c) + i * c_row + j;
    Ints sums[Rows][Vectors];
    TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
      const Ints start = load(tile.column_sums + j + v * kWords) * -tile.a_zero;
      TT_UNROLLED for (int r = 0; r < Rows; ++r) {
        sums[r][v] = start;
        if (v * kVectorBytes % 64 == 0) __builtin_prefetch(c + r * c_row + v * kWords, 1, 3);
      }
    }

    const uint8_t* a = tile.a + i * a_row;
    const int8_t *b = tile.panel + 4 * j, *next = ahead;
    for (int64_t left = tile.quads; left > 0; --left, a += 4, b += kInt8QuadBytes) {
      Ints columns[Vectors];
      TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
        columns[v] = load_quads(b + v * kVectorBytes);
        if (Streams && v * kVectorBytes % 64 == 0) __builtin_prefetch(b + v * kVectorBytes + kPrefetchBytes);
      }
      if (!Streams) __builtin_prefetch(next, 0, 2), next += step;
      TT_UNROLLED for (int r = 0; r < Rows; ++r) {
        int32_t quad;
        __builtin_memcpy(&quad, a + r * a_row, 4);
        TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = add_quads<Narrow>(sums[r][v], splat(quad), columns[v]);
        }
      }
    }

    TT_UNROLLED for (int v = 0; v < Vectors; ++v) {
      const int64_t column = j + v * kWords, count = min<int64_t>(kWords, tile.n - column);
      if (count <= 0) break;
      const Floats scale = tile.b_scales ? load(tile.b_scales + column) * tile.a_scale : Floats{};
      const Floats bias = tile.bias ? load(tile.bias + column, count) : Floats{};
      const bool is_scaled = tile.b_scales, has_zeros = tile.b_zeros;
      TT_UNROLLED for (int r = 0; r < Rows; ++r) {
        Ints sum = sums[r][v];
        if (has_zeros) [[unlikely]]
          sum -= load(tile.b_zeros + column) * tile.row_sums[i + r];
        store(c + r * c_row + v * kWords, is_scaled ? fma(to_floats(sum), scale, bias) : bit_cast<Floats>(sum), count);
      }
    }
  }
}

template <bool Narrow, int... R>
void multiply_panel(const Int8Tile& tile, std::integer_sequence<int, R...>) {
  static constexpr decltype(&multiply_rows<1, Narrow, true>) kStreaming[] = {multiply_rows<R + 1, Narrow, true>...},
                                                             kSharing[] = {multiply_rows<R + 1, Narrow, false>...};
  if (tile.m <= kRows && tile.prefetches) return kStreaming[tile.m - 1](tile, 0, nullptr, 0);
  const int64_t strips = (tile.m + kRows - 1) / kRows;
  const int64_t step = tile.prefetches ? min<int64_t>((kInt8QuadBytes + strips - 1) / strips, 64) : 0;
  const int8_t* ahead = tile.panel + tile.prefetches * tile.quads * kInt8QuadBytes;
  for (int64_t i = 0, rows; i < tile.m; i += rows, ahead += step * tile.quads) {
    // A last strip of one or two rows would wait on its own sums, so the last two share the rows evenly.
    const int64_t left = tile.m - i;
    rows = left <= kRows ? left : left < kRows + 3 ? left / 2 : kRows;
    kSharing[rows - 1](tile, i, ahead, step);
  }
}

void multiply(const Int8Tile& tile) {
  constexpr std::make_integer_sequence<int, kRows> rows;
  tile.a_is_narrow ? multiply_panel<kGainsIfNarrow>(tile, rows) : multiply_panel<false>(tile, rows);
}

void pack_columns(int8_t* panel, const int8_t* b, int64_t column_stride, int64_t k, int64_t n) {
  for (int64_t j = 0; j < kInt8PanelColumns; j += kWords) {
    for (int64_t p = 0; p < k; p += kVectorBytes) {
      Ints square[kWords];
      const int8_t* from = b + j * column_stride + p;
      TT_UNROLLED for (int c = 0; c < kWords; ++c, from += column_stride) {
        square[c] = j + c < n ? load_quads(from, k - p) : Ints{};
        __builtin_prefetch(from + kWords * column_stride, 0, 2);
      }
      transpose(square);
      TT_UNROLLED for (int q = 0; q < kWords; ++q) {
        if (p + 4 * q < k) store(panel + (p / 4 + q) * kInt8QuadBytes + 4 * j, bit_cast<Vec<int8_t>>(square[q]));
      }
    }
  }
}

void pack_rows(int8_t* panel, const int8_t* b, int64_t row_stride, int64_t k, int64_t n) {
  for (int64_t p = 0; p < k; p += 4) {
    for (int64_t j = 0; j < kInt8PanelColumns; j += kWords, panel += kVectorBytes) {
      Ints quads{};
      TT_UNROLLED for (int r = 0; r < 4; ++r) {
        const uint8_t* const from = reinterpret_cast<const uint8_t*>(b) + (p + r) * row_stride + j;
        if (j == 0) __builtin_prefetch(from + 16 * row_stride);
        if (p + r < k) quads |= load_widened(from, n - j) << 8 * r;
      }
      store(panel, bit_cast<Vec<int8_t>>(quads));
    }
  }
}

FloatRange range(const float* from, int64_t n) {
  // As integers, the bits of positive floats keep their order. Unsigned, so do those of negative ones, above all
  // others.
  using Unsigned = Vec<uint32_t>;
  constexpr int kChains = 4;
  Ints positive[kChains] = {};
  Unsigned negative[kChains] = {};
  const auto take = [&](int chain, Floats v) {
    positive[chain] = max(positive[chain], bit_cast<Ints>(v));
    negative[chain] = max(negative[chain], bit_cast<Unsigned>(v));
  };
  int64_t i = 0;
  for (; i + kChains * kWords <= n; i += kChains * kWords) {
    TT_UNROLLED for (int chain = 0; chain < kChains; ++chain) take(chain, load(from + i + chain * kWords));
  }
  for (; i < n; i += kWords) take(0, load(from + i, min<int64_t>(kWords, n - i)));
  const float highest = bit_cast<float>(max_lane(max(max(positive[0], positive[1]), max(positive[2], positive[3]))));
  const uint32_t deepest = max_lane(max(max(negative[0], negative[1]), max(negative[2], negative[3])));
  const float lowest = deepest >> 31 ? bit_cast<float>(deepest) : 0;
  const float spoiler = lowest * 0 + highest * 0;
  return {lowest + spoiler, highest + spoiler};
}

void quantize(uint8_t* to, const float* from, int64_t n, float factor, float zero) {
  const auto levels = [&](int64_t i, int64_t count) {
    const Floats scaled = fma(load(from + i, count), splat(factor), splat(zero));
    // Adding 2²³ rounds to a whole number, and leaves that in the lowest bits.
    return bit_cast<Ints>(min(max(scaled, Floats{}), splat(255.f)) + 0x1p23f);
  };
  const auto write = [&](int64_t i, Ints v, int64_t count) {
    const auto bytes = __builtin_convertvector(v, Vec<uint8_t, kWords>);
    __builtin_memcpy(to + i, &bytes, count);
  };
  int64_t i = 0;
#if defined(__AVX2__) && !defined(__AVX512F__)
  for (; i + 4 * kWords <= n; i += 4 * kWords) {
    const auto part = [&](int v) { return bit_cast<__m256i>(levels(i + v * kWords, kWords) & 255); };
    const __m256i bytes =
        _mm256_packus_epi16(_mm256_packs_epi32(part(0), part(1)), _mm256_packs_epi32(part(2), part(3)));
    store(to + i,
          bit_cast<Vec<uint8_t>>(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))));
  }
#endif
  for (; i + kWords <= n; i += kWords) write(i, levels(i, kWords), kWords);
  if (i < n) write(i, levels(i, n - i), n - i);
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::Int8Kernels tt::Int8Kernels::build<tt::Isa::TT_ISA>() {
  return {TT_ISA::multiply, TT_ISA::pack_columns, TT_ISA::pack_rows, TT_ISA::range, TT_ISA::quantize};
}
