// From a formula on vectors to an entry of a table of tuned loops.
#pragma once

#include "kernels/loop_tables.h"
#include "kernels/simd/elementary.h"
#include "kernels/simd/narrow_runs.h"

namespace tt::TT_ISA {

// A run too long for the core's own caches asks for its memory ahead of time, since the CPU's prefetcher stops at each
// page's end. In a shorter one the hints would cost more than they save.
template <class T>
TT_INLINE bool streams(int64_t n) {
  return n * sizeof(T) >= 1 << 20;
}

template <class... T>
TT_INLINE void fetch_ahead(const T*... places) {
  (__builtin_prefetch(places + 2048 / sizeof(T)), ...);
}

template <class Formula, class To, class... From>
[[gnu::flatten]] void run_part(int64_t n, bool streaming, To* output, const From*... inputs) {
  const auto fetch = [=](int64_t i) {
    if (streaming) fetch_ahead(output + i, inputs + i...);
  };
  map_run(n, Formula{}, fetch, output, inputs...);
}

template <class T, class Formula, int... Input>
void run(void* const* data, int64_t n) {
  run_part<Formula>(n, streams<T>(n), static_cast<T*>(data[0]), static_cast<const T*>(data[Input + 1])...);
}

// A formula whose steps all wait on each other is cut in two, and each half runs over a block, so that the CPU can
// overlap more vectors. The second half gets the first's result before the inputs.
template <class T, class First, class Second, int... Input>
void run_in_halves(void* const* data, int64_t n) {
  constexpr int64_t kBlock = 32 * kLanes<Wide<T>>;
  alignas(64) Wide<T> between[kBlock];
  for (int64_t at = 0; at < n; at += kBlock) {
    const T* const inputs[] = {static_cast<const T*>(data[Input + 1]) + at...};
    run_part<First>(min(kBlock, n - at), streams<T>(n), between, inputs[Input]...);
    run_part<Second>(min(kBlock, n - at), streams<T>(n), static_cast<T*>(data[0]) + at, between, inputs[Input]...);
  }
}

template <int... Input, class First, class Second>
constexpr LoopTable::Entry entry_in_halves(const char* name, First, Second) {
  return {name, run_in_halves<float, First, Second, Input...>, run_in_halves<double, First, Second, Input...>};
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

template <class T, class Formula, int Held>
[[gnu::flatten]] void run_holding(void* const* data, int64_t n) {
  T* const output = static_cast<T*>(data[0]);
  const T* const input = static_cast<const T*>(data[2 - Held]);
  const auto held = splat(*static_cast<const Wide<T>*>(data[1 + Held]));
  const auto fetch = [=](int64_t i) {
    if (streams<T>(n)) fetch_ahead(output + i, input + i);
  };
  map_run(n, [held](auto x) { return Held ? Formula{}(x, held) : Formula{}(held, x); }, fetch, output, input);
}

// The same for a formula of two inputs that is so cheap that spreading a broadcast element would double its time.
template <class Formula>
constexpr LoopTable::Entry holding_entry(const char* name, Formula) {
  return {name,
          run<float, Formula, 0, 1>,
          run<double, Formula, 0, 1>,
          {{run_holding<float, Formula, 0>, run_holding<float, Formula, 1>},
           {run_holding<double, Formula, 0>, run_holding<double, Formula, 1>}}};
}

// These three add twins for the 16-bit floats, which only the table of kernels/simd/pointwise.cpp may have.
template <class Formula>
constexpr LoopTable::Entry narrow_entry(const char* name, Formula formula) {
  LoopTable::Entry result = entry(name, formula);
  result.narrow[0].plain = run<Half, Formula, 0>, result.narrow[1].plain = run<BFloat16, Formula, 0>;
  return result;
}

template <class First, class Second>
constexpr LoopTable::Entry narrow_entry_in_halves(const char* name, First first, Second second) {
  LoopTable::Entry result = entry_in_halves<0>(name, first, second);
  result.narrow[0].plain = run_in_halves<Half, First, Second, 0>;
  result.narrow[1].plain = run_in_halves<BFloat16, First, Second, 0>;
  return result;
}

template <class Formula>
constexpr LoopTable::Entry narrow_holding_entry(const char* name, Formula formula) {
  LoopTable::Entry result = holding_entry(name, formula);
  result.narrow[0] = {run<Half, Formula, 0, 1>, {run_holding<Half, Formula, 0>, run_holding<Half, Formula, 1>}};
  result.narrow[1] = {run<BFloat16, Formula, 0, 1>,
                      {run_holding<BFloat16, Formula, 0>, run_holding<BFloat16, Formula, 1>}};
  return result;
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
