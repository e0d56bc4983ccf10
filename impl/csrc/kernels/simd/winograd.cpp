#include "kernels/winograd.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

using V = Vec<float>;

// Each transform in one dimension. Those of the gradients are the transposes of the others.
TT_INLINE void along(V (&to)[4], const V (&d)[4]) {
  to[0] = d[0] - d[2], to[1] = d[1] + d[2], to[2] = d[2] - d[1], to[3] = d[1] - d[3];
}

TT_INLINE void along(V (&to)[4], const V (&w)[3]) {
  const V ends = w[0] + w[2];
  to[0] = w[0], to[1] = (ends + w[1]) * 0.5f, to[2] = (ends - w[1]) * 0.5f, to[3] = w[2];
}

TT_INLINE void along(V (&to)[4], const V (&g)[2]) {
  to[0] = g[0], to[1] = g[0] + g[1], to[2] = g[0] - g[1], to[3] = -g[1];
}

TT_INLINE void along(V (&to)[2], const V (&m)[4]) { to[0] = m[0] + m[1] + m[2], to[1] = m[1] - m[2] - m[3]; }

TT_INLINE void along(V (&to)[3], const V (&m)[4]) {
  const V mean = (m[1] + m[2]) * 0.5f;
  to[0] = m[0] + mean, to[1] = (m[1] - m[2]) * 0.5f, to[2] = mean + m[3];
}

template <int To, int From>
void transform(const Squares& targets, const Squares& sources, int64_t count, int64_t channels) {
  const Squares to = targets, from = sources;
  for (int64_t square = 0; square < count; ++square) {
    for (int64_t c = 0; c < channels; c += kLanes<float>) {
      V half[To][From];
      TT_UNROLLED for (int j = 0; j < From; ++j) {
        V column[From], turned[To];
        const float* source = from.data + square * from.next + j * from.column + c;
        TT_UNROLLED for (int i = 0; i < From; ++i) column[i] = load(source + i * from.row);
        along(turned, column);
        TT_UNROLLED for (int i = 0; i < To; ++i) half[i][j] = turned[i];
      }
      TT_UNROLLED for (int i = 0; i < To; ++i) {
        V row[To];
        along(row, half[i]);
        float* target = to.data + square * to.next + i * to.row + c;
        TT_UNROLLED for (int j = 0; j < To; ++j) store(target + j * to.column, row[j]);
      }
    }
  }
}

}  // namespace
}  // namespace tt::TT_ISA

template <>
tt::WinogradKernels tt::WinogradKernels::build<tt::Isa::TT_ISA>() {
  using TT_ISA::transform;
  return {transform<4, 4>, transform<4, 3>, transform<4, 2>, transform<2, 4>, transform<3, 4>};
}
