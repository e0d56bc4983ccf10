// Samples from laws whose parameters are tensors. All are drawn in double, in the order of the indices.
#include <cfloat>

#include "kernels/variates.h"
#include "ops/random/sampling.h"

namespace tt {
namespace {

// The parameters as a fresh contiguous tensor, which the samples then replace.
Tensor room_holding(const Tensor& parameters) {
  const NoGrad no_grad;
  return copy_(empty(parameters.sizes(), DType::Float64), parameters);
}

double smallest_normal(DType dtype) { return dtype == DType::Float64 ? DBL_MIN : FLT_MIN; }

Tensor poisson(const Tensor& input, const Object& generator) {
  RandomEngine& engine = engine_of("poisson", generator);
  require_dtype("poisson", input.dtype(), kFloats);
  const Tensor room = room_holding(input);
  if (sketching()) return to(room, input.dtype());
  double* const data = room.data<double>();
  const int64_t n = room.numel();
  for (int64_t i = 0; i < n; ++i) require(data[i] >= 0, "poisson: a rate must not be negative, got ", data[i]);
  for (int64_t i = 0; i < n; ++i) data[i] = poisson_variate(engine, data[i]);
  return to(room, input.dtype());
}

Tensor binomial(const Tensor& count, const Tensor& prob, const Object& generator) {
  RandomEngine& engine = engine_of("binomial", generator);
  require<ValueError>(is_floating(count.dtype()) && is_floating(prob.dtype()),
                      "binomial: count and prob must be of a floating dtype, got ", count.dtype(), " and ",
                      prob.dtype());
  require(count.dtype() == prob.dtype(), "binomial: count is of ", count.dtype(), " but prob of ", prob.dtype());
  require_dtype("binomial", count.dtype(), kWideFloats);
  const Dims sizes = broadcast_sizes("binomial", count.sizes(), prob.sizes());
  const Tensor room = room_holding(expand(count, sizes)), chances = room_holding(expand(prob, sizes));
  if (sketching()) return to(room, count.dtype());
  double *const data = room.data<double>(), *const p = chances.data<double>();
  const bool is_float32 = count.dtype() == DType::Float32;
  for (int64_t i = 0; i < room.numel(); ++i) data[i] = binomial_variate(engine, data[i], p[i], is_float32);
  return to(room, count.dtype());
}

// Never below `least`, so that a logarithm of a sample is finite.
Tensor draw_gammas(const char* op, const Tensor& shapes, double least, const Object& generator) {
  RandomEngine& engine = engine_of(op, generator);
  require_dtype(op, shapes.dtype(), kWideFloats);
  const Tensor room = room_holding(shapes);
  if (sketching()) return room;
  double* const data = room.data<double>();
  for (int64_t i = 0; i < room.numel(); ++i) data[i] = std::max(least, gamma_variate(engine, data[i]));
  return room;
}

Tensor standard_gamma(const Tensor& input, const Object& generator) {
  return to(draw_gammas("_standard_gamma", input, smallest_normal(input.dtype()), generator), input.dtype());
}

Tensor sample_dirichlet(const Tensor& input, const Object& generator) {
  const Tensor gammas = draw_gammas("_sample_dirichlet", input, DBL_MIN, generator);
  const double below_one = 1 - (input.dtype() == DType::Float64 ? DBL_EPSILON : FLT_EPSILON) / 2;
  return call("clamp", to(gammas / sum(gammas, {-1}, true), input.dtype()), smallest_normal(input.dtype()), below_one);
}

// Inverts each row's running sum, which is kept in the precision of the weights.
template <class T>
void draw_categories(RandomEngine& engine, int64_t* to, int64_t samples, const T* weights, int64_t rows,
                     int64_t columns) {
  std::vector<T> shares(columns);
  for (int64_t row = 0; row < rows; ++row) {
    T total = 0;
    for (T& share : shares) share = total += *weights++;
    for (T& share : shares) share /= total;
    for (int64_t i = 0; i < samples; ++i)
      *to++ = std::lower_bound(shares.begin(), shares.end() - 1, engine.uniform()) - shares.begin();
  }
}

// The weights were checked by `multinomial`.
Tensor multinomial_with_replacement(const Tensor& input, int64_t samples, const Object& generator) {
  RandomEngine& engine = engine_of("multinomial", generator);
  const int64_t columns = input.size(-1);
  require(input.dim() && columns, "multinomial: there is no category to draw");
  const NoGrad no_grad;
  const Tensor weights = dense(input, compute_dtype(input.dtype()));
  Dims sizes = input.sizes();
  sizes.back() = samples;
  const Tensor result = empty(sizes, DType::Int64);
  dispatch<kWideFloats>("multinomial", weights.dtype(), [&]<class T>() {
    draw_categories(engine, result.data<int64_t>(), samples, weights.data<T>(), input.numel() / columns, columns);
  });
  return result;
}

// The slopes of a randomised leaky ReLU: one draw for each element that is not positive.
Tensor rrelu_slopes(const Tensor& input, double lower, double upper, const Object& generator) {
  RandomEngine& engine = engine_of("rrelu", generator);
  require_dtype("rrelu", input.dtype(), kWideFloats | set_of(DType::BFloat16));
  const Tensor room = room_holding(input);
  if (sketching()) return to(room, input.dtype());
  double* const data = room.data<double>();
  for (int64_t i = 0; i < room.numel(); ++i) data[i] = data[i] <= 0 ? lower + engine.uniform() * (upper - lower) : 1;
  return to(room, input.dtype());
}

const Family family([] {
  def("poisson(input, generator=None)", poisson, kFunction);
  def("binomial(count, prob, generator=None)", binomial, kFunction);
  def("_standard_gamma(input, generator=None)", standard_gamma, kFunction);
  def("_sample_dirichlet(input, generator=None)", sample_dirichlet, kFunction);
  def("_multinomial_with_replacement(input, num_samples, generator)", multinomial_with_replacement, kFunction);
  def("_rrelu_slopes(input, lower, upper, generator)", rrelu_slopes, kFunction);
});

}  // namespace
}  // namespace tt
