// The tables that tuned_loop searches, each in the file of kernels/simd that bears its name.
#pragma once

#include "kernels/narrow_loops.h"

namespace tt {

struct LoopTable {
  struct Entry {
    const char* name;
    Loop for_float, for_double;
    Loop holding[2][2] = {};     // by whether it is for doubles, and by the input that is held
    NarrowLoops narrow[2] = {};  // for float16 and bfloat16
  };
  const Entry *begin, *end;
};

struct PointwiseKernels : LoopTable {
  template <Isa>
  static PointwiseKernels build();
};

struct IntegerKernels : LoopTable {
  template <Isa>
  static IntegerKernels build();
};

struct ActivationKernels : LoopTable {
  template <Isa>
  static ActivationKernels build();
};

struct PiecewiseKernels : LoopTable {
  template <Isa>
  static PiecewiseKernels build();
};

struct TranscendentalKernels : LoopTable {
  template <Isa>
  static TranscendentalKernels build();
};

struct SpecialKernels : LoopTable {
  template <Isa>
  static SpecialKernels build();
};

struct PolynomialKernels : LoopTable {
  template <Isa>
  static PolynomialKernels build();
};

}  // namespace tt
