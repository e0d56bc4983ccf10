// The losses over classes: negative log-likelihood and cross entropy.
#include "ops/framework/basic.h"
#include "ops/nn/softmax.h"

namespace tt {
namespace {

enum class Reduction { None, Mean, Sum };

Reduction parse_reduction(const char* op, std::string_view name, std::optional<bool> size_average,
                          std::optional<bool> reduce) {
  if (size_average || reduce) {
    name = !reduce.value_or(true) ? "none" : size_average.value_or(true) ? "mean" : "sum";
    warn({op, ": size_average and reduce are deprecated; pass reduction='", name, "'"});
  }
  if (name == "mean") return Reduction::Mean;
  if (name == "sum") return Reduction::Sum;
  require<ValueError>(name == "none", op, ": reduction must be 'none', 'mean' or 'sum', got '", name, "'");
  return Reduction::None;
}

// The scores are (outer, classes, inner) and the targets (outer, inner).
struct Picking {
  const char* op;
  Dims sizes;
  int64_t classes, inner, ignore_index;
  Reduction reduction;
};

// Calls visit(target's position, its score's position, its weight) for each target that is not ignored, and returns
// the sum of those weights.
template <class T, class F>
double for_each_target(const Picking& p, const Tensor& targets, const Tensor& weights, F visit) {
  const int64_t* target = targets.data<int64_t>();
  const T* weight = weights ? weights.data<T>() : nullptr;
  double total = 0;
  for (int64_t i = 0, base = 0, count = targets.numel(); i < count; base += p.classes * p.inner) {
    for (int64_t j = 0; j < p.inner; ++j, ++i) {
      const int64_t label = target[i];
      if (label == p.ignore_index) continue;
      require<IndexError>(label >= 0 && label < p.classes, p.op, ": target ", label, " is out of bounds for ",
                          p.classes, " classes");
      const T w = weight ? weight[label] : T{1};
      visit(i, base + label * p.inner + j, w);
      total += w;
    }
  }
  return total;
}

Tensor spread(const Picking& p, const Tensor& grad, const Tensor& target, const Tensor& weight);

// The loss is linear in the scores, so it and spread() are each other's derivatives.
Tensor pick(const Picking& p, const Tensor& input, const Tensor& target, const Tensor& weight) {
  Recording recording(p.sizes.size() > 2 ? "NllLoss2DBackward0" : "NllLossBackward0", {input});
  const DType working = compute_dtype(input.dtype());
  const Tensor scores = dense(input, working), targets = dense(target, DType::Int64);
  const Tensor weights = weight ? dense(weight, working) : Tensor();
  const bool each = p.reduction == Reduction::None;
  const Tensor result = each ? zeros(p.sizes.size() > 1 ? target.sizes() : Dims(), working) : empty({}, working);
  dispatch<kWideFloats>(p.op, working, [&]<class T>() {
    const T* score = scores.data<T>();
    T* losses = result.data<T>();
    double loss = 0;
    const double total = for_each_target<T>(p, targets, weights, [&](int64_t i, int64_t at, T w) {
      each ? void(losses[i] = -score[at] * w) : void(loss -= score[at] * w);
    });
    if (!each) *losses = p.reduction == Reduction::Mean ? loss / total : loss;
  });
  return recording.save(target).save(weight).finish(
      to(result, input.dtype()), [p](Backward& b) { b.give(0, spread(p, b.grad(), b.saved(0), b.saved(1))); });
}

Tensor spread(const Picking& p, const Tensor& grad, const Tensor& target, const Tensor& weight) {
  Recording recording("NllLossBackwardBackward0", {grad});
  const DType working = compute_dtype(grad.dtype());
  const Tensor grads = dense(grad, working), targets = dense(target, DType::Int64);
  const Tensor weights = weight ? dense(weight, working) : Tensor(), result = zeros(p.sizes, working);
  dispatch<kWideFloats>(p.op, working, [&]<class T>() {
    const T* g = grads.data<T>();
    T* slopes = result.data<T>();
    const T total =
        p.reduction == Reduction::Mean ? for_each_target<T>(p, targets, weights, [](int64_t, int64_t, T) {}) : 1;
    for_each_target<T>(p, targets, weights, [&](int64_t i, int64_t at, T w) {
      slopes[at] = -g[p.reduction == Reduction::None ? i : 0] / total * w;
    });
  });
  return recording.save(target).save(weight).finish(
      to(result, grad.dtype()), [p](Backward& b) { b.give(0, pick(p, b.grad(), b.saved(0), b.saved(1))); });
}

int64_t class_dim(const Tensor& input) { return input.dim() > 1 ? 1 : 0; }

Tensor likelihood_loss(const char* op, const Tensor& input, const Tensor& target, const Tensor& weight,
                       int64_t ignore_index, Reduction reduction) {
  const int64_t rank = input.dim();
  require<ValueError>(rank > 0, op, ": the input needs a dimension of classes, but it is 0-dim");
  Dims expected = input.sizes();
  expected.erase(class_dim(input));
  const bool has_indices = target.dtype() == DType::Int64 || (target.dtype() == DType::UInt8 && rank <= 2);
  if (rank > 1 || (target.dim() == 1 && has_indices)) {
    const int64_t batch = rank > 1 ? input.size(0) : 1, given = target.dim() ? target.size(0) : 0;
    require<ValueError>(given == batch, op, ": the input has a batch of ", batch, ", but the target has shape ",
                        target.sizes());
  }
  require(target.sizes() == expected || (rank == 1 && target.dim() == 1), op, ": an input of shape ", input.sizes(),
          " needs a target of shape ", expected, ", got ", target.sizes());
  require(has_indices, op, ": class indices must be int64, got ", target.dtype());
  const int64_t classes = input.size(class_dim(input));
  require(classes || !target.numel() || rank <= 2 || rank == 4, op, ": an input of shape ", input.sizes(),
          " has no classes");
  if (weight) {
    require(weight.dim() <= 1 && weight.numel() == classes, op, ": needs a weight for each of ", classes,
            " classes, got shape ", weight.sizes());
    require(weight.dtype() == input.dtype(), op, ": the weight must be ", input.dtype(), " like the input, got ",
            weight.dtype());
    require(!needs_grad({weight}), op, ": has no derivative with respect to the weight, which requires grad");
  }
  require_dtype(op, input.dtype(), kFloats);
  const int64_t inner = rank > 2 ? count_elements(Dims(input.sizes().begin() + 2, input.sizes().end())) : 1;
  return pick({op, input.sizes(), classes, inner, ignore_index, reduction}, input, target, weight);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                std::optional<bool> size_average, int64_t ignore_index, std::optional<bool> reduce,
                std::string_view reduction) {
  return likelihood_loss("nll_loss", input, target, weight, ignore_index,
                         parse_reduction("nll_loss", reduction, size_average, reduce));
}

// −Σ weight × terms over the classes.
Tensor negated_class_sum(const Tensor& terms, const Tensor& weight) {
  const int64_t dim = class_dim(terms);
  Dims shape(terms.dim(), 1);
  shape[dim] = terms.size(dim);
  return -sum(weight ? terms * reshape(weight, shape) : terms, {dim});
}

Tensor against_probabilities(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                             Reduction reduction, double smoothing) {
  require(is_floating(target.dtype()),
          "cross_entropy: a target of the input's shape holds probabilities, so it must be "
          "of a floating dtype, got ",
          target.dtype());
  require(ignore_index < 0, "cross_entropy: ignore_index ", ignore_index,
          " has no meaning for a target of probabilities");
  const int64_t classes = input.size(class_dim(input));
  if (weight) {
    require(weight.dim() == 1 && weight.numel() == classes, "cross_entropy: needs a weight for each of ", classes,
            " classes, got shape ", weight.sizes());
  }
  const Tensor smoothed = smoothing > 0 ? target * (1 - smoothing) + smoothing / classes : target;
  const Tensor losses = negated_class_sum(log_softmax(input, class_dim(input)) * smoothed, weight);
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Sum ? sum(losses) : sum(losses) / (input.numel() ? losses.numel() : 0);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                     std::optional<bool> size_average, int64_t ignore_index, std::optional<bool> reduce,
                     std::string_view reduction_name, double smoothing) {
  const char* op = "cross_entropy";
  const Reduction reduction = parse_reduction(op, reduction_name, size_average, reduce);
  require(!(smoothing > 1), op, ": label_smoothing must be between 0 and 1, got ", smoothing);
  require(input.dim() > 0, op, ": the input needs a dimension of classes, but it is 0-dim");
  if (input.sizes() == target.sizes())
    return against_probabilities(input, target, weight, ignore_index, reduction, smoothing);

  const Tensor scores = log_softmax(input, class_dim(input));
  const Tensor loss = likelihood_loss(op, scores, target, weight, ignore_index, reduction);
  if (!(smoothing > 0)) return loss;
  Tensor uniform = where(eq(target, ignore_index), 0, negated_class_sum(scores, weight));
  if (reduction != Reduction::None) uniform = sum(uniform);
  if (reduction == Reduction::Mean) {
    const Tensor counted = ne(target, ignore_index);
    uniform =
        uniform / sum(weight ? index(weight, {index(reshape(to(target, DType::Int64), {-1}), {reshape(counted, {-1})})})
                             : counted);
  }
  return loss * (1 - smoothing) + uniform * (smoothing / input.size(class_dim(input)));
}

const Family family([] {
  def("nn.functional.nll_loss(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, "
      "reduction='mean')",
      nll_loss, kFunction);
  def("nn.functional.cross_entropy(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, "
      "reduction='mean', label_smoothing=0.0)",
      cross_entropy, kFunction);
});

}  // namespace
}  // namespace tt
