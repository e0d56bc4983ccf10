#include "replay/program.h"

#include "autograd/views.h"
#include "python/binder.h"

namespace tt {

int64_t replay_modes() {
  const ThreadState& state = thread_state();
  if (state.factories_on_meta || state.function_modes || state.saved_hooks || state.watched || anomaly_mode ||
      tensor_observer || write_observer || is_recording())
    return -1;
  return state.grad_enabled | state.inference << 1 | static_cast<int64_t>(default_dtype()) << 2;
}

Program::Program(PyObject* description) {
  const Span<PyObject*> fields = fields_of(description, 4);
  slot_count_ = slot_number(fields[0], 1 << 30), first_effect_ = from_python<int64_t>(fields[1]);
  for (PyObject* item : fields_of(fields[2])) {
    const Span<PyObject*> parts = fields_of(item, 7);
    const Span<PyObject*> keywords = fields_of(parts[2]);
    for (PyObject* name : keywords) from_python<std::string_view>(name);
    Step step{
        parts[0],           keywords.empty() ? nullptr : parts[2], {}, {parts[3], slot_count_}, {}, parts[5] == Py_True,
        parts[6] == Py_True};
    for (PyObject* argument : fields_of(parts[1], keywords.size())) step.arguments.emplace_back(argument, slot_count_);
    for (PyObject* slot : fields_of(parts[4])) step.dead.push_back(slot_number(slot, slot_count_));
    steps_.push_back(std::move(step));
  }
  output_.emplace(fields[3], slot_count_);
}

Object Program::run(Slots& slots) const {
  ThreadState& state = thread_state();
  const Scoped<bool> grad_enabled(state.grad_enabled, state.grad_enabled), inference(state.inference, state.inference);
  SmallVector<Object, 12> held;
  SmallVector<PyObject*, 12> arguments;
  for (int64_t place = 0; place < std::ssize(steps_); ++place) {
    const Step& step = steps_[place];
    for (const Recipe& recipe : step.arguments)
      held.push_back(recipe.make(slots)), arguments.push_back(held.back().ptr());
    state.grad_enabled = step.grad_enabled, state.inference = step.inference;
    const int64_t positional = arguments.size() - (step.keywords ? PyTuple_GET_SIZE(step.keywords) : 0);
    PyObject* const given = PyObject_Vectorcall(step.op, arguments.data(), positional, step.keywords);
    if (!given && place < first_effect_ && PyErr_ExceptionMatches(PyExc_Exception)) return PyErr_Clear(), Object();
    const Object result = Object::take(given);
    if (!step.result.match(given, slots)) {
      require(place < first_effect_, "compile: an op gave another kind of result than when it was recorded");
      return {};
    }
    held.clear(), arguments.clear();
    for (const int64_t slot : step.dead) slots[slot].reset();
  }
  return output_->make(slots);
}

}  // namespace tt
