#include "kernels/taps.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/parallel.h"
#include "kernels/cast.h"

namespace tt {
namespace {

// The last dimension, where every output has `kCount` taps, or with 0 any number.
template <int kCount, class T>
void apply_along_rows(const Taps& taps, const T* weights, const T* from, T* to, int64_t rows) {
  const int64_t outputs = taps.outputs(), *starts = taps.starts.data(), *sources = taps.sources.data();
  parallel_for(rows, grain_for(taps.sources.size()), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* line = from + row * taps.inputs;
      for (int64_t j = 0; j < outputs; ++j) {
        const int64_t first = kCount ? j * kCount : starts[j], count = kCount ? kCount : starts[j + 1] - first;
        T sum = 0;
        for (int64_t t = first; t < first + count; ++t) sum += weights[t] * line[sources[t]];
        to[row * outputs + j] = sum;
      }
    }
  });
}

bool always_has(const Taps& taps, int64_t count) {
  for (int64_t j = 0; j <= taps.outputs(); ++j) {
    if (taps.starts[j] != j * count) return false;
  }
  return true;
}

template <int kBytes>
void pick_blocks(const Taps& taps, const char* from, char* to, int64_t outer, int64_t any_size) {
  const int64_t outputs = taps.outputs(), inputs = taps.inputs, *sources = taps.sources.data();
  // The longest stretch that is a plain copy, which in padding is nearly everything.
  int64_t run = 0, length = 0;
  for (int64_t j = 1, start = 0; j < outputs; ++j) {
    if (sources[j] != sources[j - 1] + 1) start = j;
    if (j - start >= std::max<int64_t>(length, 8)) run = start, length = j - start + 1;
  }
  parallel_for(outer, grain_for(outputs * any_size / 4), [=](int64_t begin, int64_t end) {
    const int64_t bytes = kBytes ? kBytes : any_size;
    for (int64_t row = begin; row < end; ++row) {
      const char* line = from + row * inputs * bytes;
      char* target = to + row * outputs * bytes;
      const auto pick = [=](int64_t j) { std::memcpy(target + j * bytes, line + sources[j] * bytes, bytes); };
      for (int64_t j = 0; j < run; ++j) pick(j);
      if (length) move_bytes(target + run * bytes, line + sources[run] * bytes, length * bytes);
      for (int64_t j = run + length; j < outputs; ++j) pick(j);
    }
  });
}

}  // namespace

Taps::Taps(int64_t inputs, std::vector<int64_t> picked)
    : inputs(inputs), starts(picked.size() + 1), sources(std::move(picked)), weights(sources.size(), 1) {
  std::iota(starts.begin(), starts.end(), 0);
}

bool Taps::only_picks() const {
  return always_has(*this, 1) && std::all_of(weights.begin(), weights.end(), [](double weight) { return weight == 1; });
}

Taps Taps::transposed() const {
  Taps result(outputs());
  result.starts.assign(inputs + 1, 0), result.sources.resize(sources.size()), result.weights.resize(sources.size());
  for (const int64_t source : sources) ++result.starts[source + 1];
  for (int64_t i = 0; i < inputs; ++i) result.starts[i + 1] += result.starts[i];
  std::vector<int64_t> next = result.starts;
  for (int64_t j = 0; j < outputs(); ++j) {
    for (int64_t t = starts[j]; t < starts[j + 1]; ++t) {
      const int64_t place = next[sources[t]]++;
      result.sources[place] = j, result.weights[place] = weights[t];
    }
  }
  return result;
}

template <class T>
void apply_taps(const Taps& taps, const T* from, T* to, int64_t outer, int64_t inner) {
  const std::vector<T> weights(taps.weights.begin(), taps.weights.end());
  if (inner == 1) {
    const auto rows = always_has(taps, 2)   ? apply_along_rows<2, T>
                      : always_has(taps, 4) ? apply_along_rows<4, T>
                                            : apply_along_rows<0, T>;
    return rows(taps, weights.data(), from, to, outer);
  }
  const int64_t outputs = taps.outputs();
  parallel_for(outer * outputs, grain_for(inner), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin, slab = begin / outputs, j = begin % outputs; line < end; ++line) {
      T* __restrict sum = to + line * inner;
      const auto line_of = [&](int64_t t) { return from + (slab * taps.inputs + taps.sources[t]) * inner; };
      int64_t t = taps.starts[j];
      if (t + 2 <= taps.starts[j + 1]) {
        const T *a = line_of(t), *b = line_of(t + 1), of_a = weights[t], of_b = weights[t + 1];
        for (int64_t i = 0; i < inner; ++i) sum[i] = T{0} + of_a * a[i] + of_b * b[i];
        t += 2;
      } else {
        std::fill_n(sum, inner, 0);
      }
      for (; t < taps.starts[j + 1]; ++t) {
        const T *term = line_of(t), weight = weights[t];
        for (int64_t i = 0; i < inner; ++i) sum[i] += weight * term[i];
      }
      if (++j == outputs) j = 0, ++slab;
    }
  });
}

void pick_taps(const Taps& taps, const char* from, char* to, int64_t outer, int64_t inner) {
  const auto pick = inner == 1   ? pick_blocks<1>
                    : inner == 2 ? pick_blocks<2>
                    : inner == 4 ? pick_blocks<4>
                    : inner == 8 ? pick_blocks<8>
                                 : pick_blocks<0>;
  pick(taps, from, to, outer, inner);
}

template void apply_taps(const Taps&, const float*, float*, int64_t, int64_t);
template void apply_taps(const Taps&, const double*, double*, int64_t, int64_t);

}  // namespace tt
