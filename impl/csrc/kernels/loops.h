// Tuned elementwise loops for float and double, found by the op's name.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/isa.h"

namespace tt {

// data[0] is the output and the inputs follow: n contiguous elements each, at any alignment. The output may be one of
// the inputs. An element's result depends neither on its position nor on n.
using Loop = void (*)(void* const* data, int64_t n);

// Null if the op has no tuned loop. kernels/simd/elementwise.cpp lists the names and their operands.
Loop tuned_loop(std::string_view name, bool is_double);

struct ElementwiseKernels {
  struct Entry {
    const char* name;
    Loop for_float, for_double;
  };
  const Entry *begin, *end;

  template <Isa>
  static ElementwiseKernels build();
};

}  // namespace tt
