// Pointwise loops over equally many elements, which run together a block at a time. core/deferral.h gathers them.
#pragma once

#include <optional>
#include <vector>

#include "base/dtype.h"
#include "core/strided_loop.h"
#include "kernels/loops.h"

namespace tt {

struct Chain {
  // As many consecutive elements as the chain has.
  struct Window {
    char* data;  // null for a temporary, which lives in a block's buffer only
    DType dtype;
    int64_t first_step, last_step;
    bool is_loaded;  // its first use is a read
  };

  struct Port {
    enum Kind : uint8_t { kWindow, kNumber, kStrided };
    Kind kind;
    DType stored, seen;
    int64_t index;                // of the window, or of the operand of the step's walk
    alignas(16) char number[16];  // in the dtype that the loop sees
  };

  struct Step {
    Loop loop;
    std::vector<Port> ports;          // the output first, which is a window
    std::optional<StridedLoop> walk;  // over the output and the strided inputs
  };

  // Sums over a window, taken after all steps: of rows of `length`, each cut every `longest`.
  struct Sums {
    int64_t window, length, longest;
    char* totals;
  };

  int64_t total, grain;
  std::vector<Window> windows;
  std::vector<Step> steps;
  std::optional<Sums> sums;

  // Uses the thread pool, and no Python.
  void run() const;
};

}  // namespace tt
