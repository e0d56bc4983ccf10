// Choosing among the builds of kernels/simd, one per instruction set.
//
// A family of tuned kernels is a struct of function pointers with a `template <Isa> static Family build()`, which its
// file in kernels/simd defines and instantiates. Callers reach it through tuned<Family>().
#pragma once

namespace tt {

enum class Isa { portable, avx2, avx512 };

// The widest set that this CPU runs.
Isa widest_isa();
// That set, or the one that TORCHTWIN_ISA names.
// Throws std::runtime_error if that name is unknown or the CPU lacks the set.
Isa current_isa();
const char* instruction_set();

template <class Family>
const Family& tuned() {
  static const Family family = [] {
    [[maybe_unused]] const Isa isa = current_isa();
#ifdef __x86_64__
    if (isa == Isa::avx512) return Family::template build<Isa::avx512>();
    if (isa == Isa::avx2) return Family::template build<Isa::avx2>();
#endif
    return Family::template build<Isa::portable>();
  }();
  return family;
}

}  // namespace tt
