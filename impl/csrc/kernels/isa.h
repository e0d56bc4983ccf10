// Choosing among the builds of kernels/simd, one per instruction set.
//
// A family of tuned kernels is a struct of function pointers with a `template <Isa> static Family build()`, which its
// file in kernels/simd defines and instantiates. Callers reach it through tuned<Family>().
#pragma once

namespace tt {

// Each set has all that those before it have, except that the AVX-512 sets need not have AVX-VNNI.
enum class Isa { portable, avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16 };

// A family is built for portable, avx2 and avx512. One that gains from further instructions says so with a member
// `static constexpr Extension kExtension`, and has its file in the folder of kernels/simd that bears that name.
enum class Extension {
  none,
  vnni,  // also built for avx_vnni and avx512_vnni
  bf16,  // also built for avx512_bf16
};

// The widest set that this CPU runs.
Isa widest_isa();
// That set, or the one that TORCHTWIN_ISA names.
// Throws std::runtime_error if that name is unknown or the CPU lacks the set.
Isa current_isa();
const char* instruction_set();

template <class Family>
constexpr Extension kExtensionOf = Extension::none;
template <class Family>
  requires requires { Family::kExtension; }
constexpr Extension kExtensionOf<Family> = Family::kExtension;

template <class Family>
const Family& tuned() {
  static const Family family = [] {
    [[maybe_unused]] const Isa isa = current_isa();
#ifdef __x86_64__
    if constexpr (kExtensionOf<Family> == Extension::bf16) {
      if (isa == Isa::avx512_bf16) return Family::template build<Isa::avx512_bf16>();
    }
    if constexpr (kExtensionOf<Family> == Extension::vnni) {
      if (isa >= Isa::avx512_vnni) return Family::template build<Isa::avx512_vnni>();
      if (isa == Isa::avx_vnni) return Family::template build<Isa::avx_vnni>();
    }
    if (isa >= Isa::avx512) return Family::template build<Isa::avx512>();
    if (isa >= Isa::avx2) return Family::template build<Isa::avx2>();
#endif
    return Family::template build<Isa::portable>();
  }();
  return family;
}

}  // namespace tt
