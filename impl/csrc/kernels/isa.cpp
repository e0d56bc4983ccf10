#include "kernels/isa.h"

#include <cstdlib>
#include <iterator>
#include <stdexcept>
#include <string>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tt {
namespace {

constexpr const char* kNames[] = {"portable", "avx2", "avx_vnni", "avx512", "avx512_vnni", "avx512_bf16"};
constexpr int kSets = std::size(kNames);

bool cpu_runs(Isa isa) {
#ifdef __x86_64__
  __builtin_cpu_init();
  switch (isa) {
    case Isa::portable:
      break;
    case Isa::avx2:
      // Every CPU with AVX2 and FMA also has the float16 conversions.
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case Isa::avx_vnni: {
      // Asked of the CPU itself, since Clang's builtin learnt this name late.
      unsigned features, unused;
      return cpu_runs(Isa::avx2) && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features >> 4 & 1;
    }
    case Isa::avx512:
      return cpu_runs(Isa::avx2) && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    case Isa::avx512_vnni:
      return cpu_runs(Isa::avx512) && __builtin_cpu_supports("avx512vnni");
    case Isa::avx512_bf16:
      return cpu_runs(Isa::avx512_vnni) && __builtin_cpu_supports("avx512bf16");
  }
#endif
  return isa == Isa::portable;
}

Isa choose() {
  const char* forced = std::getenv("TORCHTWIN_ISA");
  if (!forced || !*forced) return widest_isa();
  std::string choices;
  for (int i = 0; i < kSets; ++i) {
    if (!cpu_runs(static_cast<Isa>(i))) continue;
    if (std::string_view(forced) == kNames[i]) return static_cast<Isa>(i);
    choices.append(i ? ", " : "").append(kNames[i]);
  }
  throw std::runtime_error(std::string("TORCHTWIN_ISA is '") + forced + "', but this CPU offers: " + choices);
}

}  // namespace

Isa widest_isa() {
  int i = kSets - 1;
  while (!cpu_runs(static_cast<Isa>(i))) --i;
  return static_cast<Isa>(i);
}

Isa current_isa() {
  static const Isa isa = choose();
  return isa;
}

const char* instruction_set() { return kNames[static_cast<int>(current_isa())]; }

}  // namespace tt
