// From a formula on vectors to an entry of a table of tuned loops.
#pragma once

#include "kernels/loop_tables.h"
#include "kernels/simd/elementary.h"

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

template <class T, class Formula, int... Input>
[[gnu::flatten]] void run_part(void* const* data, int64_t n, bool streaming) {
  T* const output = static_cast<T*>(data[0]);
  const T* const inputs[] = {static_cast<const T*>(data[Input + 1])...};
  for_each_vector<T>(n, [&](int64_t i, int64_t count) {
    if (streaming) fetch_ahead(output + i, inputs[Input] + i...);
    store(output + i, Formula{}(load(inputs[Input] + i, count)...), count);
  });
}

template <class T, class Formula, int... Input>
void run(void* const* data, int64_t n) {
  run_part<T, Formula, Input...>(data, n, streams<T>(n));
}

// A formula whose steps all wait on each other is cut in two, and each half runs over a block, so that the CPU can
// overlap more vectors. The second half gets the first's result before the inputs.
template <class T, class First, class Second, int... Input>
void run_in_halves(void* const* data, int64_t n) {
  constexpr int64_t kBlock = 32 * kLanes<T>;
  alignas(64) T between[kBlock];
  for (int64_t at = 0; at < n; at += kBlock) {
    void* const first[] = {between, static_cast<T*>(data[Input + 1]) + at...};
    void* const second[] = {static_cast<T*>(data[0]) + at, between, first[Input + 1]...};
    run_part<T, First, Input...>(first, min(kBlock, n - at), streams<T>(n));
    run_part<T, Second, 0, (Input + 1)...>(second, min(kBlock, n - at), streams<T>(n));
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
  const Vec<T> held = splat(*static_cast<const T*>(data[1 + Held]));
  for_each_vector<T>(n, [&](int64_t i, int64_t count) {
    if (streams<T>(n)) fetch_ahead(output + i, input + i);
    const Vec<T> x = load(input + i, count);
    store(output + i, Held ? Formula{}(x, held) : Formula{}(held, x), count);
  });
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
