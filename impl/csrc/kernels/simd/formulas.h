// From a formula on vectors to an entry of a table of tuned loops.
#pragma once

#include "kernels/loop_tables.h"
#include "kernels/simd/elementary.h"

namespace tt::TT_ISA {

template <class T, class Formula, int... Input>
[[gnu::flatten]] void run(void* const* data, int64_t n) {
  T* const output = static_cast<T*>(data[0]);
  const T* const inputs[] = {static_cast<const T*>(data[Input + 1])...};
  for_each_vector<T>(
      n, [&](int64_t i, int64_t count) { store(output + i, Formula{}(load(inputs[Input] + i, count)...), count); });
}

// Makes both loops of a formula, which is a generic lambda of vectors.
template <class Formula, int... Input>
constexpr LoopTable::Entry entry(const char* name, Formula formula) {
  if constexpr (std::is_invocable_v<Formula, decltype(void(Input), Vec<float>{})...>) {
    return {name, run<float, Formula, Input...>, run<double, Formula, Input...>};
  } else {
    return entry<Formula, Input..., sizeof...(Input)>(name, formula);
  }
}

// The same for a formula that serves floats only.
template <class Formula, int... Input>
constexpr LoopTable::Entry float_entry(const char* name, Formula formula) {
  if constexpr (std::is_invocable_v<Formula, decltype(void(Input), Vec<float>{})...>) {
    return {name, run<float, Formula, Input...>, nullptr};
  } else {
    return float_entry<Formula, Input..., sizeof...(Input)>(name, formula);
  }
}

}  // namespace tt::TT_ISA

// Emits this instruction set's build() of a family whose table is kEntries.
#define TT_INSTANTIATE_TABLE(Family)                                    \
  template <>                                                           \
  tt::Family tt::Family::build<tt::TT_ISA::kIsa>() {                    \
    using TT_ISA::kEntries;                                             \
    return {{kEntries, kEntries + sizeof kEntries / sizeof *kEntries}}; \
  }
