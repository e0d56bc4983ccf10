// Connectionist temporal classification (Graves et al., 2006), by the forward-backward recursion on logarithms.
#include <cmath>

#include "base/allocator.h"
#include "base/parallel.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

template <class T>
T log_sum(T a, T b, T c = -INFINITY) {
  T largest = std::max({a, b, c});
  if (largest == -INFINITY) largest = 0;
  return std::log(std::exp(a - largest) + std::exp(b - largest) + std::exp(c - largest)) + largest;
}

// One sequence. Its states are the labels with a blank before, between and after them.
template <class T>
struct Alignment {
  const T* log_probs;
  int64_t step, steps, classes;
  const int64_t* labels;
  int64_t states, blank;

  int64_t symbol(int64_t state) const { return state % 2 ? labels[state / 2] : blank; }

  // table[t × states + s] is the log-probability of reaching state s at time t from the start, or from the end.
  void sweep(T* table, bool backwards) const {
    const int64_t back = backwards ? 1 : -1;
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t t = backwards ? steps - 1 - i : i;
      for (int64_t s = 0; s < states; ++s) {
        const int64_t passed = backwards ? states - 1 - s : s;
        T reach = passed < 2 ? 0 : -INFINITY;
        if (i > 0) {
          const T* before = table + (t + back) * states + s;
          const bool skips = passed >= 2 && symbol(s) != symbol(s + 2 * back);
          reach = log_sum<T>(before[0], passed >= 1 ? before[back] : -INFINITY, skips ? before[2 * back] : -INFINITY);
        }
        table[t * states + s] = i == 0 && passed >= 2 ? reach : reach + log_probs[t * step + symbol(s)];
      }
    }
  }

  // `gradient` may be null. Otherwise it is laid out as log_probs is, and holds zeros.
  T loss(T* gradient, bool zero_infinity) const {
    Scratch<T> forward(steps * states);
    sweep(forward.data(), false);
    const T* end = forward.data() + steps * states;
    const T result = steps == 0 ? (states == 1 ? 0 : INFINITY) : states == 1 ? -end[-1] : -log_sum(end[-1], end[-2]);
    if (zero_infinity && result == INFINITY) return 0;
    if (!gradient) return result;
    Scratch<T> backward(steps * states), through(classes);
    sweep(backward.data(), true);
    for (int64_t t = 0; t < steps; ++t) {
      std::fill_n(through.data(), classes, -INFINITY);
      for (int64_t s = 0, at = t * states; s < states; ++s, ++at) {
        through[symbol(s)] = log_sum(through[symbol(s)], forward[at] + backward[at]);
      }
      for (int64_t c = 0; c < classes; ++c) {
        const T own = log_probs[t * step + c];
        gradient[t * step + c] = std::exp(own) - std::exp(through[c] + result - own);
      }
    }
    return result;
  }
};

// Where each sequence's labels start in `labels`, which is padded or has them end to end.
Dims label_starts(const Tensor& labels, const Dims& lengths, int64_t classes) {
  const bool padded = labels.dim() == 2;
  require(labels.dim() == 1 || (padded && labels.size(0) == lengths.size()), "ctc_loss: targets of shape ",
          labels.sizes(), " do not suit a batch of ", lengths.size());
  Dims starts;
  int64_t next = 0;
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= (padded ? labels.size(1) : labels.numel() - next), "ctc_loss: target lengths ",
            lengths, " do not fit targets of shape ", labels.sizes());
    for (const int64_t label : sketching() ? Span<int64_t>() : Span<int64_t>(labels.data<int64_t>() + next, length)) {
      require(label >= 0 && label < classes, "ctc_loss: label ", label, " is not among ", classes, " classes");
    }
    starts.push_back(next);
    next += padded ? labels.size(1) : length;
  }
  require(next == labels.numel(), "ctc_loss: the target lengths add up to ", next, ", but there are ", labels.numel(),
          " labels");
  return starts;
}

Tensor ctc_losses(const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths, const Dims& target_lengths,
                  int64_t blank, bool zero_infinity) {
  require(log_probs.dim() == 3 && log_probs.numel() > 0,
          "ctc_loss: log_probs must be (time, batch, class) and not empty, but its shape is ", log_probs.sizes());
  const int64_t batch = log_probs.size(1), classes = log_probs.size(2);
  require(blank >= 0 && blank < classes, "ctc_loss: blank ", blank, " is not among ", classes, " classes");
  require(input_lengths.size() == batch && target_lengths.size() == batch, "ctc_loss: a batch of ", batch,
          " needs as many lengths, but got ", input_lengths, " and ", target_lengths);
  for (const int64_t length : input_lengths) {
    require(length >= 0 && length <= log_probs.size(0), "ctc_loss: input length ", length, " is outside ",
            log_probs.size(0), " steps");
  }
  Recording recording("CtcLossBackward0", {log_probs});
  const Tensor source = dense(log_probs), labels = dense(targets, DType::Int64),
               losses = empty({batch}, source.dtype());
  const Dims starts = label_starts(labels, target_lengths, classes);
  const Tensor slopes = recording ? zeros(source.sizes(), source.dtype()) : Tensor();
  dispatch<kWideFloats>("ctc_loss", source.dtype(), [&]<class T>() {
    const T* from = source.data<T>();
    const int64_t* symbols = labels.data<int64_t>();
    T *to = losses.data<T>(), *gradient = slopes ? slopes.data<T>() : nullptr;
    Unlocked unlocked(source.numel(), {source, labels});
    parallel_for(batch, 1, [&](int64_t begin, int64_t end) {
      for (int64_t n = begin; n < end; ++n) {
        const Alignment<T> alignment{from + n * classes,
                                     batch * classes,
                                     input_lengths[n],
                                     classes,
                                     symbols + starts[n],
                                     2 * target_lengths[n] + 1,
                                     blank};
        to[n] = alignment.loss(gradient ? gradient + n * classes : nullptr, zero_infinity);
      }
    });
  });
  return recording.save(slopes).save(log_probs).finish(losses, [](Backward& b) {
    Recording again("CtcLossBackwardBackward0", {b.grad(), b.saved(1)});
    b.give(0, again.finish(b.saved(0) * unsqueeze(b.grad(), 1),
                           [](Backward&) { fail<NotImplementedError>("ctc_loss: there is no second derivative"); }));
  });
}

const Family family([] {
  def("_ctc_losses(log_probs, targets, input_lengths, target_lengths, blank, zero_infinity)", ctc_losses, kFunction);
});

}  // namespace
}  // namespace tt
