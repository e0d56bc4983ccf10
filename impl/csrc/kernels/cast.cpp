#include "kernels/cast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/conversions.h"

namespace tt {
namespace {

using CastRun = void (*)(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count);

// Borrowed memory need not be aligned, and a bool in it need not be 0 or 1.
template <class T>
T load(const char* element) {
  if constexpr (std::is_same_v<T, bool>) return *element != 0;
  T value;
  std::memcpy(static_cast<void*>(&value), element, sizeof(T));
  return value;
}

template <class T>
void store(char* element, T value) {
  std::memcpy(element, &value, sizeof(T));
}

template <class To, class From>
void cast(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count) {
  constexpr int64_t to_size = sizeof(To), from_size = sizeof(From);
  if constexpr (!is_complex_v<To> && !is_complex_v<From>) {
    if (to_stride == to_size && from_stride == from_size) {
      if constexpr (is_half_v<From> && std::is_same_v<To, float>) {
        const auto& kernels = tuned<ConversionKernels>();
        const auto widen = std::is_same_v<From, Half> ? kernels.float16_to_float : kernels.bfloat16_to_float;
        widen(reinterpret_cast<float*>(to), reinterpret_cast<const uint16_t*>(from), count);
      } else if constexpr (is_half_v<To> && std::is_same_v<From, float>) {
        const auto& kernels = tuned<ConversionKernels>();
        const auto shorten = std::is_same_v<To, Half> ? kernels.float_to_float16 : kernels.float_to_bfloat16;
        shorten(reinterpret_cast<uint16_t*>(to), reinterpret_cast<const float*>(from), count);
      } else if constexpr (std::is_same_v<From, bool> && std::is_floating_point_v<To>) {
        // The compiler vectorises a minimum here, but not a comparison.
        for (int64_t i = 0; i < count; ++i) store(to + i * to_size, To(std::min<uint8_t>(from[i], 1)));
      } else {
        for (int64_t i = 0; i < count; ++i) store(to + i * to_size, convert<To>(load<From>(from + i * from_size)));
      }
      return;
    }
  }
  const auto move = [](char* target, const char* source) {
    const To value = convert<To>(load<From>(source));
    if constexpr (is_complex_v<To>) {
      // Part by part, since reading a pair back whole would wait for both writes.
      store(target, value.real()), store(target + to_size / 2, value.imag());
    } else {
      store(target, value);
    }
  };
  if (is_complex_v<To> && std::is_floating_point_v<From> && to_stride == to_size && from_stride == from_size) {
    for (int64_t i = 0; i < count; ++i) move(to + i * to_size, from + i * from_size);
  } else {
    for (; count > 0; --count, to += to_stride, from += from_stride) move(to, from);
  }
}

template <class To>
constexpr std::array<CastRun, kKernelDTypes> casts_to() {
#define TT_FROM(name, From) cast<To, From>,
  return {TT_KERNEL_DTYPES(TT_FROM)};
#undef TT_FROM
}

#define TT_TO(name, To) casts_to<To>(),
constexpr std::array<CastRun, kKernelDTypes> kCasts[] = {TT_KERNEL_DTYPES(TT_TO)};
#undef TT_TO

template <class T>
void move_run(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count) {
  constexpr int64_t size = sizeof(T);
  if (to_stride == size && from_stride == size) {
    move_bytes(to, from, count * size);
  } else if (to_stride == size && from_stride == 0) {
    const T value = load<T>(from);
    if constexpr (size <= 8) {
      if (count * size >= 64) {
        char pattern[8];
        for (int64_t at = 0; at < 8; at += size) store(pattern + at, value);
        return tuned<ConversionKernels>().fill(to, load<uint64_t>(pattern), count * size);
      }
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) store(to + i * size, value);
  } else {
    for (; count > 0; --count, to += to_stride, from += from_stride) store(to, load<T>(from));
  }
}

// A signed float8. float8_e5m2 is the upper byte of a float16. float8_e4m3fn has no infinity, and its last code is NaN.
// The two "fnuz" formats have one zero and no infinity: the code of -0 is their NaN, and overflow gives it too.
struct Float8Format {
  explicit Float8Format(DType dtype)
      : fnuz(dtype == DType::Float8E4M3Fnuz || dtype == DType::Float8E5M2Fnuz),
        digits(dtype == DType::Float8E5M2 || dtype == DType::Float8E5M2Fnuz ? 2 : 3),
        least((digits == 2 ? -14 : -6) - fnuz) {}

  bool fnuz;
  int digits, least;  // bits of fraction, and the smallest normal exponent
};

float from_float8(uint8_t code, DType dtype) {
  if (dtype == DType::Float8E8M0) return code == 255 ? NAN : std::ldexp(1.0f, code - 127);
  if (dtype == DType::Float8E5M2) return std::bit_cast<Half>(static_cast<uint16_t>(code << 8));
  const auto [fnuz, digits, least] = Float8Format(dtype);
  const int steps = code & 127, doublings = std::max((steps >> digits) - 1, 0);
  const bool is_nan = fnuz ? code == 128 : steps == 127;
  const float size = is_nan ? NAN : std::ldexp(steps - (doublings << digits), least + doublings - digits);
  return code & 128 ? -size : size;
}

uint8_t to_float8(float value, DType dtype) {
  if (dtype == DType::Float8E8M0) {
    // The exponent of a float32, rounded half up. Half of the smallest normal float32 is code 0 exactly.
    const uint32_t size = std::bit_cast<uint32_t>(std::abs(value));
    return std::min((size + 0x400000 - (size < 0x800000)) >> 23, 255u);
  }
  const auto [fnuz, digits, least] = Float8Format(dtype);
  const int sign = std::signbit(value) ? 128 : 0;
  if (std::isnan(value)) return fnuz ? 128 : sign | 127;
  const float size = std::min(std::abs(value), dtype == DType::Float8E4M3 ? 448.0f : 65536.0f);
  const int exponent = size == 0 ? least : std::max(std::ilogb(size), least);
  const int steps = ((exponent - least) << digits) + std::nearbyint(std::ldexp(size, digits - exponent));
  if (fnuz && (steps == 0 || steps > 127)) return steps ? 128 : 0;
  return sign | steps;
}

// A dtype without kernels goes through one that holds all of its values, or their bits.
DType carrier(DType dtype) { return is_integer(dtype) ? DType::Int64 : compute_dtype(dtype); }

void widen(char* wide, const char* from, DType dtype) {
  if (dtype == DType::Complex32)
    store(wide, Complex64(load<Half>(from), load<Half>(from + 2)));
  else if (dtype == DType::UInt16)
    store<int64_t>(wide, load<uint16_t>(from));
  else if (dtype == DType::UInt32)
    store<int64_t>(wide, load<uint32_t>(from));
  else if (dtype == DType::UInt64)
    store<int64_t>(wide, load<uint64_t>(from));
  else
    store(wide, from_float8(load<uint8_t>(from), dtype));
}

void shorten(char* to, DType dtype, const char* wide) {
  if (dtype == DType::Complex32)
    store<Half>(to, load<float>(wide)), store<Half>(to + 2, load<float>(wide + 4));
  else if (dtype == DType::UInt16)
    store<uint16_t>(to, load<int64_t>(wide));
  else if (dtype == DType::UInt32)
    store<uint32_t>(to, load<int64_t>(wide));
  else if (dtype == DType::UInt64)
    store<uint64_t>(to, load<int64_t>(wide));
  else
    store(to, to_float8(load<float>(wide), dtype));
}

void cast_rare(char* to, DType to_dtype, const char* from, DType from_dtype) {
  char wide[16];
  if (from_dtype == DType::UInt64 && is_inexact(to_dtype)) {
    store<double>(wide, load<uint64_t>(from));
    cast_run(to, to_dtype, 0, wide, DType::Float64, 0, 1);
  } else if (!is_in(from_dtype, kAll)) {
    widen(wide, from, from_dtype);
    cast_run(to, to_dtype, 0, wide, carrier(from_dtype), 0, 1);
  } else {
    cast_run(wide, carrier(to_dtype), 0, from, from_dtype, 0, 1);
    shorten(to, to_dtype, wide);
  }
}

}  // namespace

void move_bytes(void* to, const void* from, int64_t count) {
  // Above about 2 KiB the GNU C library uses `rep movsb`, which on AMD CPUs is ten times slower if the destination is
  // a few bytes further into its page than the source. Shorter pieces avoid that.
  constexpr int64_t kPiece = 2048;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
  int64_t done = 0;
  if (ahead % 4096 - 1 < 63 && ahead >= static_cast<uintptr_t>(count)) {
    for (; count - done > kPiece; done += kPiece) {
      int64_t piece = kPiece;
      asm("" : "+r"(piece));  // a known size would be inlined as `rep movs` again
      std::memmove(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, piece);
    }
  }
  std::memmove(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, count - done);
}

void cast_run(void* to_bytes, DType to_dtype, int64_t to_stride, const void* from_bytes, DType from_dtype,
              int64_t from_stride, int64_t count) {
  char* to = static_cast<char*>(to_bytes);
  const char* from = static_cast<const char*>(from_bytes);
  if (to_dtype == from_dtype) {
    dispatch_size(to_dtype, [&]<class T>() { move_run<T>(to, to_stride, from, from_stride, count); });
  } else if (from_stride == 0 && count > 1) {
    char element[16];
    cast_run(element, to_dtype, 0, from, from_dtype, 0, 1);
    cast_run(to, to_dtype, to_stride, element, to_dtype, 0, count);
  } else if (is_in(to_dtype, kAll) && is_in(from_dtype, kAll)) {
    kCasts[static_cast<int>(to_dtype)][static_cast<int>(from_dtype)](to, to_stride, from, from_stride, count);
  } else if (to_dtype == DType::Complex32 && to_stride == 4 && count > 16 && is_in(from_dtype, kAll)) {
    constexpr int64_t kBlock = 256;
    for (Complex64 wide[kBlock]; count > 0; count -= kBlock, to += kBlock * to_stride, from += kBlock * from_stride) {
      cast_run(wide, DType::Complex64, 8, from, from_dtype, from_stride, std::min(count, kBlock));
      cast_run(to, DType::Float16, 2, wide, DType::Float32, 4, 2 * std::min(count, kBlock));
    }
  } else {
    for (; count > 0; --count, to += to_stride, from += from_stride) cast_rare(to, to_dtype, from, from_dtype);
  }
}

void flip_signs(void* data, DType dtype, int64_t stride, int64_t count, bool conjugate, bool negate) {
  char* element = static_cast<char*>(data);
  if (!is_inexact(dtype)) {
    if (negate)
      for (int64_t value; count > 0; --count, element += stride) {
        cast_run(&value, DType::Int64, 0, element, dtype, 0, 1);
        value = -value;
        cast_run(element, dtype, 0, &value, DType::Int64, 0, 1);
      }
    return;
  }
  static_assert(std::endian::native == std::endian::little, "the sign is looked for in a number's last byte");
  const int64_t part = itemsize(real_dtype(dtype));
  for (; count > 0; --count, element += stride) {
    if (negate) element[part - 1] ^= 0x80;
    if (is_complex(dtype) && conjugate != negate) element[2 * part - 1] ^= 0x80;
  }
}

}  // namespace tt
