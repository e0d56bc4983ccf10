#include "kernels/isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace tt {
namespace {

constexpr const char* kNames[] = {"portable", "avx2", "avx512"};

Isa choose() {
  const Isa widest = widest_isa();
  const char* forced = std::getenv("TORCHTWIN_ISA");
  if (!forced || !*forced) return widest;
  std::string choices;
  for (int i = 0; i <= static_cast<int>(widest); ++i) {
    if (std::string_view(forced) == kNames[i]) return static_cast<Isa>(i);
    choices.append(i ? ", " : "").append(kNames[i]);
  }
  throw std::runtime_error(std::string("TORCHTWIN_ISA is '") + forced + "', but this CPU offers: " + choices);
}

}  // namespace

Isa widest_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every CPU with AVX2 and FMA also has the float16 conversions.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::portable;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::avx512 : Isa::avx2;
#else
  return Isa::portable;
#endif
}

Isa current_isa() {
  static const Isa isa = choose();
  return isa;
}

const char* instruction_set() { return kNames[static_cast<int>(current_isa())]; }

}  // namespace tt
