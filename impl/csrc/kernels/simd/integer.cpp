// Loops for int32 and int64, which take the places of float and double. A name is the op's, after "integer_".
#include "kernels/simd/formulas.h"

namespace tt::TT_ISA {
namespace {

// The lanes pass through as floats of the same bits.
template <class Formula>
constexpr LoopTable::Entry on_bits(const char* name, Formula) {
  return holding_entry(name, []<class V>(V a, V b) { return bit_cast<V>(Formula{}(bits(a), bits(b))); });
}

template <class I>
constexpr Lane<I> kLastBit = 8 * sizeof(Lane<I>) - 1;

// A shift by the width or more, or by a negative count, moves every bit out.
template <class I>
TT_INLINE I keeps_bits(I count) {
  return (count & ~kLastBit<I>) == 0;
}

constexpr LoopTable::Entry kEntries[] = {
    on_bits("integer_bitwise_and", [](auto a, auto b) { return a & b; }),
    on_bits("integer_bitwise_or", [](auto a, auto b) { return a | b; }),
    on_bits("integer_bitwise_xor", [](auto a, auto b) { return a ^ b; }),
    on_bits("integer_bitwise_left_shift",
            []<class I>(I x, I count) { return x << (count & kLastBit<I>)&keeps_bits(count); }),
    on_bits("integer_bitwise_right_shift",
            []<class I>(I x, I count) { return x >> ((count | ~keeps_bits(count)) & kLastBit<I>); }),
};

}  // namespace
}  // namespace tt::TT_ISA

TT_INSTANTIATE_TABLE(IntegerKernels)
