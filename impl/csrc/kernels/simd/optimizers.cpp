#include "kernels/optimizers.h"

#include "kernels/simd/vector.h"

namespace tt::TT_ISA {
namespace {

// One vector of a parameter, with its gradient and buffers.
template <class V>
struct Slice {
  V param, grad, buffers[kMaxBuffers];
};

template <class T, class Rule>
TT_INLINE void update(T* param, const T* grad, T* const* buffers, int64_t n, const UpdateNumbers& numbers, Rule rule) {
  using V = Vec<T>;
  const V sign = constant<V>(numbers.sign), decay = constant<V>(numbers.decay), shrink = constant<V>(numbers.shrink);
  const bool decays = numbers.decay != 0;  // 0 × an infinite parameter would be NaN
  T *const first = buffers[0], *const second = buffers[1], *const third = buffers[2];
  for_each_vector<T>(n, [=](int64_t i, int64_t count) {
    Slice<V> s{load(param + i, count), load(grad + i, count) * sign, {}};
    if (decays) s.grad = fma(s.param, decay, s.grad);
    s.param *= shrink;
    if (first) s.buffers[0] = load(first + i, count);
    if (second) s.buffers[1] = load(second + i, count);
    if (third) s.buffers[2] = load(third + i, count);
    rule(s);
    store(param + i, s.param, count);
    if (first) store(first + i, s.buffers[0], count);
    if (second) store(second + i, s.buffers[1], count);
    if (third) store(third + i, s.buffers[2], count);
  });
}

// Averages that keep the share `decay` of their past.
template <class V>
struct Average {
  explicit Average(double decay) : past(constant<V>(decay)), present(constant<V>(1 - decay)), is_slow(decay > 0.5) {}

  // Starting from the nearer end makes a decay of 0 or 1 exact.
  V of(V mean, V value) const { return is_slow ? fma(value - mean, present, mean) : fma(mean - value, past, value); }
  V of_square(V mean, V value) const { return fma(present * value, value, mean * past); }

  V past, present;
  bool is_slow;
};

// NaN on either side wins.
template <class V>
TT_INLINE V peak(V a, V b) {
  return a != a ? a : max(a, b);
}

#define TT_RULE(name)                  \
  template <class T, class V = Vec<T>> \
  void name(T* param, const T* grad, T* const* buffers, int64_t n, const UpdateNumbers& numbers)

TT_RULE(sgd) {
  const auto& own = numbers.own;
  const V rate = constant<V>(-own[0]), momentum = constant<V>(own[1]), intake = constant<V>(1 - own[2]);
  const bool nesterov = own[3], has_velocity = buffers[0];
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    V move = s.grad;
    if (has_velocity) {
      const V velocity = s.buffers[0] = fma(s.grad, intake, s.buffers[0] * momentum);
      move = nesterov ? fma(velocity, momentum, s.grad) : velocity;
    }
    s.param = fma(move, rate, s.param);
  });
}

// param −= (rate × mean + grad_rate × grad) / (scale × √square + eps), where a scale of 0 leaves the square out.
TT_RULE(adam) {
  const auto& own = numbers.own;
  const Average<V> first(own[0]), second(own[1]);
  const V rate = constant<V>(own[2]), scale = constant<V>(own[3]), eps = constant<V>(own[4]);
  const V grad_rate = constant<V>(own[5]);
  const bool adapts = own[3] != 0, looks_ahead = own[5] != 0, has_peak = buffers[2];
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    V move = (s.buffers[0] = first.of(s.buffers[0], s.grad)) * rate;
    V square = s.buffers[1] = second.of_square(s.buffers[1], s.grad);
    if (has_peak) square = s.buffers[2] = peak(s.buffers[2], square);
    if (looks_ahead) move = fma(s.grad, grad_rate, move);
    s.param -= adapts ? move / fma(sqrt(square), scale, eps) : move;
  });
}

TT_RULE(adamax) {
  const auto& own = numbers.own;
  const Average<V> first(own[0]);
  const V fade = constant<V>(own[1]), rate = constant<V>(own[2]), eps = constant<V>(own[3]);
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    s.buffers[0] = first.of(s.buffers[0], s.grad);
    s.buffers[1] = peak(s.buffers[1] * fade, abs(s.grad) + eps);
    s.param -= rate * s.buffers[0] / s.buffers[1];
  });
}

TT_RULE(adagrad) {
  const V rate = constant<V>(numbers.own[0]), eps = constant<V>(numbers.own[1]);
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    s.buffers[0] = fma(s.grad, s.grad, s.buffers[0]);
    s.param -= rate * s.grad / (sqrt(s.buffers[0]) + eps);
  });
}

TT_RULE(adadelta) {
  const Average<V> average(numbers.own[0]);
  const V rate = constant<V>(-numbers.own[1]), eps = constant<V>(numbers.own[2]);
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    s.buffers[0] = average.of_square(s.buffers[0], s.grad);
    const V move = sqrt(s.buffers[1] + eps) / sqrt(s.buffers[0] + eps) * s.grad;
    s.buffers[1] = average.of_square(s.buffers[1], move);
    s.param = fma(move, rate, s.param);
  });
}

TT_RULE(rmsprop) {
  const auto& own = numbers.own;
  const Average<V> average(own[0]);
  const V rate = constant<V>(-own[1]), eps = constant<V>(own[2]), momentum = constant<V>(own[3]);
  const bool has_velocity = buffers[1], centred = buffers[2];
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    V square = s.buffers[0] = average.of_square(s.buffers[0], s.grad);
    if (centred) {
      const V mean = s.buffers[2] = average.of(s.buffers[2], s.grad);
      square = fma(-mean, mean, square);
    }
    V move = s.grad / (sqrt(square) + eps);
    if (has_velocity) move = s.buffers[1] = s.buffers[1] * momentum + move;
    s.param = fma(move, rate, s.param);
  });
}

TT_RULE(asgd) {
  const auto& own = numbers.own;
  const V rate = constant<V>(-own[0]), kept = constant<V>(own[1]), weight = constant<V>(own[2]);
  const bool averages = own[2] != 1;
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    s.param = fma(s.grad, rate, s.param * kept);
    s.buffers[0] = averages ? s.buffers[0] + (s.param - s.buffers[0]) * weight : s.param;
  });
}

TT_RULE(rprop) {
  const auto& own = numbers.own;
  const V shrink = constant<V>(own[0]), grow = constant<V>(own[1]), least = constant<V>(own[2]),
          most = constant<V>(own[3]);
  update(param, grad, buffers, n, numbers, [=](Slice<V>& s) {
    const V zero{}, one = constant<V>(1), agreement = s.grad * s.buffers[0];
    const V size = s.buffers[1] = min(most, max(least, s.buffers[1] * (agreement > zero   ? grow
                                                                       : agreement < zero ? shrink
                                                                                          : one)));
    const V kept = s.buffers[0] = agreement < zero ? zero : s.grad;
    s.param -= (kept > zero ? one : kept < zero ? -one : zero) * size;
  });
}

#undef TT_RULE

}  // namespace
}  // namespace tt::TT_ISA

namespace tt {

template <class T>
template <Isa>
OptimizerKernels<T> OptimizerKernels<T>::build() {
  return {.sgd = TT_ISA::sgd<T>,
          .adam = TT_ISA::adam<T>,
          .adamax = TT_ISA::adamax<T>,
          .adagrad = TT_ISA::adagrad<T>,
          .adadelta = TT_ISA::adadelta<T>,
          .rmsprop = TT_ISA::rmsprop<T>,
          .asgd = TT_ISA::asgd<T>,
          .rprop = TT_ISA::rprop<T>};
}

TT_INSTANTIATE(OptimizerKernels);

}  // namespace tt
