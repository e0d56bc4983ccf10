// Tuned pointwise loops for float and double, found by the op's name.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/isa.h"

namespace tt {

// data[0] is the output and the inputs follow: n contiguous elements each, at any alignment. The output may be one of
// the inputs. An element's result depends neither on its position nor on n.
using Loop = void (*)(void* const* data, int64_t n);

// Null if the op has no tuned loop. kernels/loop_tables.h says where names and operands are listed.
Loop tuned_loop(std::string_view name, bool is_double);

// The twin of a loop of two inputs in which input 0 or 1 is a single element, held for all n. Null if it has none.
Loop holding_loop(Loop loop, int input);

}  // namespace tt
