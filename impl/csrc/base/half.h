// The 16-bit floats. They only store: arithmetic on them converts to float.
#pragma once

#include <bit>
#include <cstdint>

namespace tt {

struct Half {
  uint16_t bits;

  Half() = default;
  Half(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value), size = word & 0x7fffffff;
    // Beside 0.5 a float's last place is a subnormal half's, so the addition does the rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5f) - 0x3f000000;
    const uint32_t normal = (size - (112u << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
    const uint32_t finite = size < (113u << 23) ? subnormal : normal;
    bits = ((word >> 16) & 0x8000) | (size > 0x7f800000 ? 0x7e00 : size >= (143u << 23) ? 0x7c00 : finite);
  }
  operator float() const {
    const uint32_t size = bits & 0x7fff;
    const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24f);
    const uint32_t normal = (size << 13) + ((size >= 0x7c00 ? 224u : 112u) << 23);
    return std::bit_cast<float>((uint32_t{bits} & 0x8000) << 16 | (size < 0x400 ? subnormal : normal));
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  BFloat16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    bits = value != value ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace tt
