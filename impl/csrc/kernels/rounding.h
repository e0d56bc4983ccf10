// Whole-number division that rounds up, for cutting work into blocks.
#pragma once

#include <cstdint>

namespace tt {

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// The size, a multiple of `multiple`, that cuts `total` most evenly into blocks of about `largest` or less.
constexpr int64_t even_block(int64_t total, int64_t largest, int64_t multiple = 1) {
  return round_up(total <= largest ? total : divide_up(total, divide_up(total, largest)), multiple);
}

}  // namespace tt
