// The executor: a list of calls of ops, made without Python.
#pragma once

#include "replay/patterns.h"

namespace tt {

// The modes that a replay depends on, as one number. It is negative while Python code must see each op: under a
// transform, a function mode such as autocast, the profiler, anomaly mode, hooks for saved tensors or a recorder.
int64_t replay_modes();

class Program {
 public:
  explicit Program(PyObject* description);
  int64_t slot_count() const { return slot_count_; }

  // Takes the inputs in their slots. Gives nothing if the call turned out to differ from the recorded one, or an op
  // raised, before anything was done that shows outside. The Python code can then start afresh.
  Object run(Slots& slots) const;

 private:
  struct Step {
    PyObject *op, *keywords;
    std::vector<Recipe> arguments;
    Pattern result;
    Dims dead;  // slots that no later step reads, whose memory the next results can so take
    bool grad_enabled, inference;
  };

  int64_t slot_count_, first_effect_;
  std::vector<Step> steps_;
  std::optional<Recipe> output_;
};

}  // namespace tt
