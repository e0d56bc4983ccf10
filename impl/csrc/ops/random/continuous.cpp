// Samples from continuous laws whose parameters are numbers.
#include <numbers>

#include "base/allocator.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "kernels/box_muller.h"
#include "kernels/cast.h"
#include "kernels/loops.h"
#include "ops/random/sampling.h"

namespace tt {
namespace {

// The Box-Muller transform works on blocks of this many.
constexpr int64_t kBlock = 16;

using Sampler = Tensor (*)(const Tensor&, double, double, const Object&);

// Draws the real and imaginary parts of a complex tensor as reals.
Tensor fill_parts(Sampler sampler, const Tensor& input, double first, double second, const Object& generator) {
  const Tensor plain = input->traits & kConj ? empty_like(input) : input;
  sampler(view_as_real(plain), first, second, generator);
  return plain.is(input) ? input : copy_(input, plain);
}

// As draw_into, where `draw` fills the compute type. A 16-bit tensor is drawn a slab at a time, so that initialising a
// model takes no more memory than its weights. Slabs are whole blocks, and the last takes the ragged end too.
template <class Draw>
Tensor draw_floats(const char* op, const char* node, const Tensor& input, Draw draw) {
  const DType dtype = input.dtype();
  if (!is_in(dtype, kHalves)) return draw_into(op, node, input, dtype, draw);
  return draw_into(op, node, input, dtype, [&](void* data, int64_t n) {
    constexpr int64_t kSlab = 4096 * kBlock;
    Scratch<float> slab(std::min(n, kSlab + kBlock));
    for (int64_t at = 0, count; at < n; at += count) {
      count = n - at < kSlab + kBlock ? n - at : kSlab;
      draw(slab.data(), count);
      cast_run(static_cast<uint16_t*>(data) + at, dtype, 2, slab.data(), DType::Float32, sizeof(float), count);
    }
  });
}

template <class T>
void fill_uniform(RandomEngine& engine, T* data, int64_t n, T low, T high, DType stored) {
  constexpr int64_t kCached = 2048;
  const auto round = [stored](T x) -> T { return rounded_to(stored, x); };
  const bool is_narrow = is_in(stored, kHalves);
  for (T* const end = data + n; data < end; data += kCached) {
    const int64_t count = std::min(kCached, end - data);
    engine.fill_uniform(data, count);
    if (low == 0 && high == 1 && !is_narrow) continue;
    if constexpr (std::is_same_v<T, float>)
      tuned<TwisterKernels>().stretch_floats(data, count, low, high);
    else
      tuned<TwisterKernels>().stretch_doubles(data, count, low, high);
    if (!is_narrow) continue;
    const T end_value = round(high);
    for (int64_t i = 0; i < count; ++i)
      if (round(data[i]) == end_value) data[i] = low;
  }
}

Tensor uniform_(const Tensor& input, double low, double high, const Object& generator) {
  RandomEngine& engine = engine_of("uniform_", generator);
  const DType dtype = input.dtype();
  if (is_complex(dtype)) return fill_parts(uniform_, input, low, high, generator);
  require_dtype("uniform_", dtype, kFloats);
  const double most = largest(dtype);
  require(std::abs(low) <= most && std::abs(high) <= most && high - low <= most, "uniform_: the range from ", low,
          " to ", high, " does not fit ", dtype);
  require(low <= high, "uniform_: the range starts at ", low, ", above its end ", high);
  return draw_floats("uniform_", "UniformBackward0", input, [&](void* data, int64_t n) {
    if (dtype == DType::Float64)
      fill_uniform<double>(engine, static_cast<double*>(data), n, low, high, dtype);
    else
      fill_uniform<float>(engine, static_cast<float*>(data), n, low, high, dtype);
  });
}

// A ragged end is overwritten by one more whole block. Before that, only the wide floats spend draws on it.
template <class T>
void fill_normal(RandomEngine& engine, T* data, int64_t n, T mean, T deviation, bool is_narrow) {
  const auto transform = tuned<BoxMullerKernels<T>>().transform;
  const int64_t blocks = n / kBlock;
  engine.fill_uniform(data, is_narrow ? blocks * kBlock : n);
  parallel_for(blocks, grain_for(kBlock), [&](int64_t begin, int64_t end) {
    transform(data + begin * kBlock, (end - begin) * kBlock, mean, deviation);
  });
  if (n % kBlock == 0) return;
  engine.fill_uniform(data + n - kBlock, kBlock);
  transform(data + n - kBlock, kBlock, mean, deviation);
}

Tensor normal_(const Tensor& input, double mean, double deviation, const Object& generator) {
  RandomEngine& engine = engine_of("normal_", generator);
  require(deviation >= 0, "normal_: std must not be negative, got ", deviation);
  const DType dtype = input.dtype();
  if (is_complex(dtype)) return fill_parts(normal_, input, mean, deviation / std::numbers::sqrt2, generator);
  if (input.numel()) require_dtype("normal_", dtype, kFloats);
  if (input.numel() < kBlock || !input.is_contiguous())
    return draw_each("normal_", "NormalBackward0", input, [&] { return engine.normal() * deviation + mean; });
  return draw_floats("normal_", "NormalBackward0", input, [&](void* data, int64_t n) {
    if (dtype == DType::Float64)
      fill_normal<double>(engine, static_cast<double*>(data), n, mean, deviation, false);
    else
      fill_normal<float>(engine, static_cast<float*>(data), n, mean, deviation, dtype != DType::Float32);
  });
}

Tensor log_normal_(const Tensor& input, double mean, double deviation, const Object& generator) {
  RandomEngine& engine = engine_of("log_normal_", generator);
  require(deviation > 0, "log_normal_: std must be positive, got ", deviation);
  if (input.numel()) require_dtype("log_normal_", input.dtype(), kFloats);
  return draw_each("log_normal_", "LogNormalBackward0", input,
                   [&] { return std::exp(engine.normal() * deviation + mean); });
}

Tensor exponential_(const Tensor& input, double rate, const Object& generator) {
  RandomEngine& engine = engine_of("exponential_", generator);
  require(rate > 0, "exponential_: lambd must be positive, got ", rate);
  require(!input.numel() || is_in(input.dtype(), kFloats), "exponential_: needs a floating dtype, got ", input.dtype());
  return draw_into("exponential_", "ExponentialBackward0", input, DType::Float64, [&](void* room, int64_t n) {
    double* const data = static_cast<double*>(room);
    engine.fill_uniform(data, n);
    for (int64_t i = 0; i < n; ++i) data[i] = -data[i];
    void* const operands[] = {data, data};
    tuned_loop("log1p", true)(operands, n);
    for (int64_t i = 0; i < n; ++i) data[i] *= -1 / rate;
  });
}

Tensor cauchy_(const Tensor& input, double median, double sigma, const Object& generator) {
  RandomEngine& engine = engine_of("cauchy_", generator);
  require(sigma > 0, "cauchy_: sigma must be positive, got ", sigma);
  require(is_in(input.dtype(), kFloats), "cauchy_: needs a floating dtype, got ", input.dtype());
  return draw_each("cauchy_", "CauchyBackward0", input,
                   [&] { return median + sigma * std::tan(std::numbers::pi * (engine.uniform() - 0.5)); });
}

// Either parameter may be a number. The first that is a tensor gives the dtype.
Tensor normal(const Operand& mean, const Operand& deviation, const Object& generator, const Into& into) {
  require<TypeError>(!mean->is_number || !deviation->is_number,
                     "normal: with numbers for mean and std it needs a size");
  require(!is_complex(deviation.dtype()), "normal: std must be real, got ", deviation.dtype());
  require(deviation.is_meta() || item(sum(ge(deviation, 0))) == deviation.numel(),
          "normal: std must not be negative or NaN");
  require(!into.tensor || !needs_grad({mean, deviation}),
          "normal: out= cannot be differentiated, but an argument requires grad");
  const Tensor& model = mean->is_number ? deviation : mean;
  const Dims sizes = broadcast_sizes("normal", mean.sizes(), deviation.sizes());
  const Tensor result =
      into.tensor ? blank("normal", sizes, into.tensor.dtype(), into) : empty(sizes, model.dtype(), model.is_meta());
  Recording recording(deviation->is_number ? "NormalBackward1"
                      : mean->is_number    ? "NormalBackward2"
                                           : "NormalBackward3",
                      {mean, deviation});
  if (deviation->is_number)
    normal_(result, 0, item(deviation).to<double>(), generator);
  else
    mul_(normal_(result, 0, 1, generator), deviation);
  add_(result, mean);
  if (into.tensor) return result;
  return recording.finish(result, [](Backward& b) {
    for (int i : {0, 1})
      if (b.needs(i)) b.give(i, zeros_like(b.grad()));
  });
}

Tensor normal_of_size(double mean, double deviation, const Dims& size, const Object& generator,
                      std::optional<DType> dtype, const Into& into) {
  return normal_(blank("normal", size, dtype.value_or(default_dtype()), into), mean, deviation, generator);
}

template <Sampler sampler>
Tensor standard(const Dims& size, const Object& generator, std::optional<DType> dtype, const Into& into) {
  return sampler(blank(sampler == uniform_ ? "rand" : "randn", size, dtype.value_or(default_dtype()), into), 0, 1,
                 generator);
}

template <Sampler sampler>
Tensor standard_like(const Tensor& input, const Object& generator, std::optional<DType> dtype,
                     std::optional<MemoryFormat> format) {
  return sampler(blank_like(input, dtype, format), 0, 1, generator);
}

const Family family([] {
  constexpr uint32_t kFills = kMethod | kAnyTensor;
  def("uniform_(input, from=0, to=1, *, generator=None)", uniform_, kFills);
  def("normal_(input, mean=0, std=1, *, generator=None)", normal_, kFills);
  def("log_normal_(input, mean=1, std=2, *, generator=None)", log_normal_, kFills);
  def("exponential_(input, lambd=1, *, generator=None)", exponential_, kFills);
  def("cauchy_(input, median=0, sigma=1, *, generator=None)", cauchy_, kFills);
  def("normal(mean, std=1.0, *, generator=None)", normal, kFunction | kOutCasts | kAnyTensor);
  def("normal(mean, std, size, *, generator=None, dtype=None)", normal_of_size,
      kFunction | kFactory | kOut | kAnyTensor);
  def("rand(size, *, generator=None, dtype=None)", standard<uniform_>, kFunction | kFactory | kOut | kAnyTensor);
  def("randn(size, *, generator=None, dtype=None)", standard<normal_>, kFunction | kFactory | kOut | kAnyTensor);
  def("rand_like(input, *, generator=None, dtype=None, memory_format=None)", standard_like<uniform_>,
      kFunction | kFactory);
  def("randn_like(input, *, generator=None, dtype=None, memory_format=None)", standard_like<normal_>,
      kFunction | kFactory);
});

}  // namespace
}  // namespace tt
