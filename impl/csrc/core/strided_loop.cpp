#include "core/strided_loop.h"

#include "base/error.h"

namespace tt {

StridedLoop::StridedLoop(const Dims& sizes, Span<Operand> operands, Order order) : operands_(operands.size()) {
  require(operands_ <= kMaxOperands, "a loop takes at most ", kMaxOperands, " operands");
  for (int k = 0; k < operands_; ++k) data_[k] = static_cast<char*>(operands[k].data);
  for (int64_t d = sizes.size() - 1; d >= 0; --d) {
    count_ *= sizes[d];
    if (sizes[d] == 1) continue;
    Axis axis{sizes[d], {}};
    for (int k = 0; k < operands_; ++k) axis.steps[k] = operands[k].strides[d] * operands[k].itemsize;
    int64_t place = axes_.size();
    while (order == kMemoryOrder && place > 0 && axis.steps[0] && axes_[place - 1].steps[0] > axis.steps[0]) --place;
    axes_.insert(place, axis);
  }
  for (int64_t a = axes_.size() - 1; a > 0; --a) {
    Axis& inner = axes_[a - 1];
    bool continues = true;
    for (int k = 0; k < operands_; ++k) continues &= axes_[a].steps[k] == inner.steps[k] * inner.size;
    if (continues) inner.size *= axes_[a].size, axes_.erase(a);
  }
  if (axes_.empty()) axes_.push_back({1, {}});
}

bool StridedLoop::is_even(int operand, int64_t step) const {
  for (const Axis& axis : axes_) {
    if (axis.size > 1 && axis.steps[operand] != step) return false;
    step *= axis.size;
  }
  return true;
}

bool StridedLoop::repeats(int operand) const {
  return std::all_of(axes_.begin() + 1, axes_.end(), [operand](const Axis& axis) { return axis.steps[operand] == 0; });
}

StridedLoop::Cursor StridedLoop::seek(int64_t position) const {
  Cursor cursor;
  cursor.index.resize(axes_.size());
  std::copy_n(data_, operands_, cursor.data);
  for (int64_t a = 0; position; position /= axes_[a++].size) {
    cursor.index[a] = position % axes_[a].size;
    for (int k = 0; k < operands_; ++k) cursor.data[k] += cursor.index[a] * axes_[a].steps[k];
  }
  return cursor;
}

void StridedLoop::next_run(Cursor& cursor) const {
  for (int64_t a = 0;; ++a) {
    const Axis& axis = axes_[a];
    const bool advances = a > 0 && cursor.index[a] + 1 < axis.size;
    const int64_t move = advances ? 1 : -cursor.index[a];
    if (move)
      for (int k = 0; k < operands_; ++k) cursor.data[k] += move * axis.steps[k];
    cursor.index[a] += move;
    if (advances) return;
  }
}

}  // namespace tt
