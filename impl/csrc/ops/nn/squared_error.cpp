// The core of mse_loss, which is part of many training steps: one node where Python would record three.
#include "ops/framework/basic.h"

namespace tt {
namespace {

constexpr int64_t kNone = 0, kMean = 1;

Tensor squared_error(const Tensor& input, const Tensor& target, int64_t reduction) {
  Recording recording("MseLossBackward0", {input, target});
  const Tensor error = input - target, squares = error * error;
  const double count = reduction == kMean ? squares.numel() : 1;
  const Tensor result = reduction == kNone ? squares : reduction == kMean ? sum(squares) / count : sum(squares);
  return recording.save(input).save(target).finish(result, [count](Backward& b) {
    const Tensor slope = (b.saved(0) - b.saved(1)) * (b.grad() * (2 / count));
    if (b.needs(0)) b.give(0, slope);
    if (b.needs(1)) b.give(1, -slope);
  });
}

const Family family([] { def("_squared_error(input, target, reduction)", squared_error, kFunction); });

}  // namespace
}  // namespace tt
