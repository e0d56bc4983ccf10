// Random integers, permutations and coin flips.
#include <numeric>

#include "base/limits.h"
#include "core/map.h"
#include "ops/random/sampling.h"

namespace tt {
namespace {

constexpr DTypeSet kCountable = kBool | kReals | kWideUnsigned;

// A span of zero stands for all of int64.
Tensor draw_integers(const char* op, const Tensor& input, int64_t low, uint64_t span, bool takes_two_words,
                     RandomEngine& engine) {
  if (!takes_two_words)
    return draw_each(op, "RandomBackward0", input,
                     [&]() -> int64_t { return low + engine.word() % static_cast<uint32_t>(span); });
  return draw_each(op, "RandomBackward0", input,
                   [&]() -> int64_t { return span ? low + engine.two_words() % span : engine.two_words(); });
}

// Up to here the dtype holds every integer.
int64_t last_integer(DType dtype) {
  if (is_floating(dtype)) return int64_t{1} << significant_bits(dtype);
  if (dtype == DType::Bool) return 1;
  const bool is_signed = is_in(dtype, kIntegers) && dtype != DType::UInt8;
  return INT64_MAX >> std::max<int64_t>(0, 63 - 8 * itemsize(dtype) + is_signed);
}

void require_holds(const char* op, DType dtype, int64_t value) {
  const int64_t last = last_integer(dtype);
  const bool is_signed = is_in(dtype, kIntegers) && dtype != DType::UInt8;
  const bool fits = is_floating(dtype) ? std::abs(static_cast<double>(value)) <= largest(dtype)
                                       : value <= last && value >= (is_signed ? -last - 1 : 0);
  require(fits, op, ": the range reaches ", value, ", which does not fit ", dtype);
  if (is_floating(dtype) && (value > last || value < -last))
    warn({op, ": the range reaches ", value, ", where ", dtype, " skips integers, so the samples are not uniform"});
}

// Moves a bound inwards if rounding to the dtype would carry the integer beside it out of the range.
int64_t representable_bound(DType dtype, int64_t bound, int inwards) {
  const int64_t beside = bound + inwards;
  const double rounded = rounded_to(dtype, beside);
  if (std::abs(rounded) >= 0x1p63) return bound;
  const int64_t nearest = rounded;
  if (inwards > 0 ? nearest >= bound : nearest < bound) return bound;
  const int excess = std::bit_width(static_cast<uint64_t>(std::abs(beside))) - significant_bits(dtype);
  return nearest + inwards * (int64_t{1} << excess);
}

Tensor draw_range(const char* op, const Tensor& input, int64_t low, std::optional<int64_t> high,
                  const Object& generator) {
  RandomEngine& engine = engine_of(op, generator);
  const DType dtype = input.dtype();
  require(is_in(dtype, kCountable), op, ": cannot draw integers of ", dtype);
  if (!high && low == INT64_MIN) {
    require(is_in(dtype, set_of(DType::Int64, DType::BFloat16) | kWideFloats), op, ": all of int64 does not fit ",
            dtype);
    return draw_integers(op, input, 0, 0, true, engine);
  }
  if (is_floating(dtype) && (!high || low < *high)) {
    low = representable_bound(dtype, low, 1);
    if (high) high = representable_bound(dtype, *high, -1);
  }
  require(!high || low < *high, op, ": the range from ", low, " up to ", high.value_or(0), " is empty");
  const int64_t last = high ? *high - 1 : last_integer(dtype);
  require(low <= last, op, ": the range starts at ", low, ", past the last integer of ", dtype);
  require_holds(op, dtype, low);
  require_holds(op, dtype, last);
  const uint64_t span = static_cast<uint64_t>(last) - low + 1;
  return draw_integers(op, input, low, span, span >= 1 << 28, engine);
}

Tensor random_(const Tensor& input, const Object& generator) {
  const DType dtype = input.dtype();
  require_dtype("random_", dtype, kBool | kReals);
  return draw_integers("random_", input, 0, static_cast<uint64_t>(last_integer(dtype)) + 1, itemsize(dtype) == 8,
                       engine_of("random_", generator));
}

// The size is checked by hand, since a lone int there is more likely a forgotten size than a length.
Tensor randint(int64_t low, int64_t high, const Object& size, const Object& generator, std::optional<DType> dtype,
               const Into& into) {
  require<TypeError>(is_sequence(size.ptr()), "randint: 'size' must be a tuple of ints, got ", type_name(size.ptr()));
  return draw_range("randint", blank("randint", from_python<Dims>(size.ptr()), dtype.value_or(DType::Int64), into), low,
                    high, generator);
}

Tensor randint_like(const Tensor& input, int64_t low, int64_t high, const Object& generator, std::optional<DType> dtype,
                    std::optional<MemoryFormat> format) {
  return draw_range("randint_like", blank_like(input, dtype, format), low, high, generator);
}

Tensor randperm(int64_t n, const Object& generator, std::optional<DType> given) {
  RandomEngine& engine = engine_of("randperm", generator);
  const DType dtype = given.value_or(DType::Int64);
  require(n >= 0, "randperm: n must not be negative, got ", n);
  require_dtype("randperm", dtype, kReals);
  require(dtype == DType::BFloat16 || n - 1 <= last_integer(dtype), "randperm: ", dtype, " cannot count to ", n - 1);
  return draw_into("randperm", "", blank("randperm", {n}, dtype, {}), DType::Int64, [&](void* room, int64_t) {
    int64_t* const order = static_cast<int64_t*>(room);
    std::iota(order, order + n, 0);
    // For very long ones a single word would be visibly biased, and PyTorch shuffles from the inside out.
    if (n >= UINT32_MAX / 20)
      for (int64_t i = 0; i < n; ++i) std::swap(order[i], order[engine.two_words() % (i + 1)]);
    else
      for (uint32_t i = 0, left = n; left > 1; ++i, --left) std::swap(order[i], order[i + engine.word() % left]);
  });
}

Tensor geometric_(const Tensor& input, double p, const Object& generator) {
  RandomEngine& engine = engine_of("geometric_", generator);
  require(p > 0 && p < 1, "geometric_: p must lie strictly between 0 and 1, got ", p);
  if (input.numel()) require_dtype("geometric_", input.dtype(), kReals);
  const double log_miss = std::log1p(-p);
  return draw_each("geometric_", "GeometricBackward0", input,
                   [&] { return std::ceil(std::log(engine.uniform()) / log_miss); });
}

Tensor flip_coins(const Tensor& input, double p, const Object& generator) {
  RandomEngine& engine = engine_of("bernoulli", generator);
  require(p >= 0 && p <= 1, "bernoulli: p must be from 0 to 1, got ", p);
  require_dtype("bernoulli", input.dtype(), kBool | kReals);
  return draw_into("bernoulli", "BernoulliBackward2", input, DType::Bool,
                   [&](void* data, int64_t n) { engine.fill_trials(static_cast<bool*>(data), n, p); });
}

template <class T>
void fill_trials(RandomEngine& engine, bool* to, const T* p, int64_t n) {
  for (int64_t i = 0; i < n; ++i) require(p[i] >= 0 && p[i] <= 1, "bernoulli: p must be from 0 to 1, got ", p[i]);
  for (int64_t i = 0; i < n; ++i) to[i] = (std::is_same_v<T, float> ? engine.uniform_float() : engine.uniform()) < p[i];
}

Tensor flip_weighted_coins(const Tensor& input, const Tensor& p, const Object& generator) {
  RandomEngine& engine = engine_of("bernoulli", generator);
  require_dtype("bernoulli", input.dtype(), kBool | kReals);
  require_dtype("bernoulli", p.dtype(), kFloats);
  require(expands_to(p.sizes(), input.sizes()), "bernoulli: p of shape ", p.sizes(), " does not broadcast to ",
          input.sizes());
  return draw_into("bernoulli", "BernoulliBackward1", input, DType::Bool, [&](void* data, int64_t n) {
    const Tensor laid_out = empty_like(input, compute_dtype(p.dtype()));
    copy_elements(laid_out, p);
    if (p.dtype() == DType::Float64)
      fill_trials(engine, static_cast<bool*>(data), laid_out.data<double>(), n);
    else
      fill_trials(engine, static_cast<bool*>(data), laid_out.data<float>(), n);
  });
}

Tensor bernoulli(const Tensor& input, std::optional<double> p, const Object& generator, const Into& into) {
  require(!into.tensor || !needs_grad({input}),
          "bernoulli: out= cannot be differentiated, but the input requires grad");
  Recording recording("BernoulliBackward0", {input});
  const Tensor result = into.tensor ? blank("bernoulli", input.sizes(), into.tensor.dtype(), into)
                                    : empty(input.sizes(), input.dtype(), input.is_meta());
  p ? flip_coins(result, *p, generator) : flip_weighted_coins(result, input, generator);
  if (into.tensor) return result;
  return recording.finish(result, [](Backward& b) { b.give(0, zeros_like(b.grad())); });
}

const Family family([] {
  constexpr uint32_t kFills = kMethod | kAnyTensor, kMakes = kFunction | kFactory;
  def("random_(input, *, generator=None)", random_, kFills);
  def(
      "random_(input, to, *, generator=None)",
      [](const Tensor& input, int64_t high, const Object& generator) {
        return draw_range("random_", input, 0, high, generator);
      },
      kFills);
  def(
      "random_(input, from, to, *, generator=None)",
      [](const Tensor& input, int64_t low, std::optional<int64_t> high, const Object& generator) {
        return draw_range("random_", input, low, high, generator);
      },
      kFills);
  def(
      "randint(high, size, *, generator=None, dtype=None)",
      [](int64_t high, const Object& size, const Object& generator, std::optional<DType> dtype, const Into& into) {
        return randint(0, high, size, generator, dtype, into);
      },
      kMakes | kOut);
  def("randint(low, high, size, *, generator=None, dtype=None)", randint, kMakes | kOut);
  def(
      "randint_like(input, high, *, generator=None, dtype=None, memory_format=None)",
      [](const Tensor& input, int64_t high, const Object& generator, std::optional<DType> dtype,
         std::optional<MemoryFormat> format) { return randint_like(input, 0, high, generator, dtype, format); },
      kMakes);
  def("randint_like(input, low, high, *, generator=None, dtype=None, memory_format=None)", randint_like, kMakes);
  def("randperm(n, *, generator=None, dtype=None)", randperm, kMakes | kOut);
  def("geometric_(input, p, *, generator=None)", geometric_, kFills);
  def("bernoulli_(input, p, *, generator=None)", flip_weighted_coins, kFills);
  def("bernoulli_(input, p=0.5, *, generator=None)", flip_coins, kFills);
  def("bernoulli(input, p=None, *, generator=None)", bernoulli, kCommon | kOutCasts | kAnyTensor);
});

}  // namespace
}  // namespace tt
