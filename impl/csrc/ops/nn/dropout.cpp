// Dropout of elements and of whole channels. Backward keeps the mask as bools.
#include "base/limits.h"
#include "ops/pointwise/building_blocks.h"
#include "ops/random/sampling.h"

namespace tt {
namespace {

const Pointwise masked = tuned_pointwise("scale_masked(input, mask: Mask, scale: Scalar)", 3)
                             .slope(kX1 | kX2, itself<masked>)
                             .node("MulBackward0");

template <ErrorType type>
void require_probability(double p) {
  require<type>(p >= 0 && p <= 1, "dropout: p must be from 0 to 1, got ", p);
}

Tensor drop(const Tensor& input, double p, bool by_channel, const Into& into) {
  if (p == 0 || input.numel() == 0) return input;
  if (p == 1) return into.tensor ? mul_(input, false) : input * false;
  const DType dtype = input.dtype();
  require(!by_channel || input.dim() >= 2,
          "feature_dropout: the input needs a batch and a channel dimension, got shape ", input.sizes());
  require_dtype("dropout", dtype, kBool | kReals);
  require(is_floating(dtype), "dropout: scaling what is kept needs a floating dtype, got ", dtype);
  Dims channels = input.sizes();
  for (int64_t d = 2; d < channels.size(); ++d) channels[d] = 1;
  Tensor mask = by_channel ? empty(channels, DType::Bool, input.is_meta()) : empty_like(input, DType::Bool);
  if (is_intercepted(input->traits, kEveryOp | kRandomOps))
    mask = call("_trials", mask, 1 - p);
  else if (!mask.is_meta())
    engine_of("dropout", {}).fill_trials(mask.data<bool>(), mask.numel(), 1 - p);
  const double scale = rounded_to(dtype, 1 / rounded_to(compute_dtype(dtype), 1 - p));
  return masked({input, mask, scale}, into);
}

template <bool by_channel>
Tensor dropout(const Tensor& input, double p, bool train, const Into& into) {
  require_probability<RuntimeError>(p);
  return train ? drop(input, p, by_channel, into) : input;
}

Tensor functional_dropout(const Tensor& input, double p, bool training, const Object& inplace) {
  require_probability<ValueError>(p);
  return training ? drop(input, p, false, into_input_if(inplace, input)) : input;
}

// A mask that is laid out like `model`.
Tensor trials(const Tensor& model, double p, const Object& generator) {
  return call("Tensor.bernoulli_", empty_like(model, DType::Bool), p, generator);
}

const Family family([] {
  def("_trials(model, p, *, generator=None)", trials, kFunction | kAnyTensor);
  constexpr uint32_t kPlain = kFunction | kAnyTensor;
  def("dropout(input, p, train)", dropout<false>, kPlain | kInplaceFunction).kind("composite");
  def("feature_dropout(input, p, train)", dropout<true>, kPlain | kInplaceFunction).kind("composite");
  def("nn.functional.dropout(input, p=0.5, training=True, inplace=False)", functional_dropout, kPlain)
      .kind("composite");
});

}  // namespace
}  // namespace tt
