// Pointwise ops: a functor on single elements, and a rule for each operand's gradient.
//
//   def(pointwise<kInexact>("exp(input)", Promotion::IntToFloat, [](auto x) { return std::exp(x); })
//           .slope(kResult, [](const Point& p) { return p.grad * conj(p.result); }),
//       kAllForms);
//
// The functor sees all operands in one compute type (float for the 16-bit floats). If it returns bool the result is
// bool, and if it returns a real for a complex operand the result is real. A tuned loop of the op's name is
// preferred to it. In the signature the first operand is a tensor and the others are tensors or numbers, unless marked:
//   `name: Tensor`   a tensor             `name: Operand`  a tensor or a number
//   `name: Scalar`   a number that takes no part in promotion
//   `name: Mask`     a tensor that takes no part in promotion
#pragma once

#include "core/map.h"
#include "ops/framework/registry.h"

namespace tt {

enum class Promotion : uint8_t { Common, IntToFloat, BoolToLong };

inline constexpr int kMaxArity = 5;

// Where a slope is taken. Only what the rule said that it uses is defined.
struct Point {
  Tensor grad, result;
  Tensor x[kMaxArity];
};
enum Uses : uint8_t { kNothing = 0, kX0 = 1, kX1 = 2, kX2 = 4, kX3 = 8, kX4 = 16, kResult = 32 };

class Pointwise {
 public:
  using SlopeRule = Tensor (*)(const Point&);
  struct Kernel {
    Loop loop = nullptr;
    DType writes{};
  };

  Pointwise(const char* signature, DTypeSet dtypes, Promotion promotion, int arity);

  // The gradient of the next operand, starting from the first. Null skips an operand. An op with no slope at all
  // gives a result without history, unless it gets a derivative in Python.
  Pointwise& slope(int uses, SlopeRule rule);
  // With 16-bit floats, a one-element second operand keeps float's precision.
  Pointwise& wide_scalar();
  // For a costly functor, which is worth a second thread sooner.
  Pointwise& costly();
  // The name of its graph node, if that is not the op's own in CamelCase with "Backward0".
  Pointwise& node(const char* name);
  // Called with the operands and their common dtype before anything is written.
  Pointwise& check(void (*check)(Tensors operands, DType common));

  Tensor operator()(Span<Operand> operands, const Into& into = {}) const;
  // What `grad` gives one operand, for forward mode. Undefined if the op has no slope there.
  Tensor slope_at(int64_t operand, const Tensor& grad, const Tensor& result, Tensors operands) const;

  Kernel kernels[kKernelDTypes];

 private:
  friend Declaration def(const Pointwise& op, uint32_t forms);
  DType common_dtype(Tensors operands) const;
  const Kernel& kernel_for(DType compute) const;
  Tensor destination(Tensors operands, DType dtype, const Into& into) const;
  void run(Tensors operands, DType common, const Kernel& kernel, const Tensor& out) const;
  Tensor apply(Tensors operands, const Into& into) const;
  Tensor through_binder(Span<Operand> operands, const Into& into) const;

  std::string signature_, name_;
  const char* node_name_;
  DTypeSet dtypes_;
  Promotion promotion_;
  int arity_, slopes_ = 0;
  ArgType types_[kMaxArity];
  uint8_t bystanders_ = 0;  // the operands outside promotion
  uint8_t uses_[kMaxArity] = {};
  SlopeRule rules_[kMaxArity] = {};
  void (*check_)(Tensors, DType) = nullptr;
  bool wide_scalar_ = false;
  int64_t grain_ = kGrain;
  mutable Kernel tuned_[2];
  mutable Overload* overload_ = nullptr;  // made when an interpreter first sees the functor
};

// The op must outlive its use: keep it at namespace scope, or hand it to def, which keeps a copy.
Declaration def(const Pointwise& op, uint32_t forms);

namespace detail {

template <class T, size_t>
using Repeat = T;

template <class F, class T, class... Args>
constexpr int arity() {
  if constexpr (std::is_invocable_v<F, Args...> || sizeof...(Args) > kMaxArity)
    return sizeof...(Args);
  else
    return arity<F, T, T, Args...>();
}

template <class F, class T, size_t... i>
Pointwise::Kernel make_kernel(std::index_sequence<i...>) {
  using Returned = std::invoke_result_t<F, Repeat<T, i>...>;
  using Out = std::conditional_t<std::is_same_v<Returned, bool>, bool,
                                 std::conditional_t<std::is_floating_point_v<Returned>, Real<T>, T>>;
  // The compiler does not vectorise loads of bool.
  using In = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  const Loop loop = [](void* const* data, int64_t n) {
    Out* const out = static_cast<Out*>(data[0]);
    const In* const in[] = {static_cast<const In*>(data[i + 1])...};
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC ivdep
#endif
    for (int64_t k = 0; k < n; ++k) out[k] = static_cast<Out>(F()(static_cast<T>(in[i][k])...));
  };
  return {loop, dtype_of<Out>};
}

}  // namespace detail

// `dtypes` holds the common dtypes that are allowed after promotion; with kComplex32 it is computed as complex64.
template <DTypeSet dtypes, class F>
Pointwise pointwise(const char* signature, Promotion promotion, F) {
  using Probe = std::conditional_t<bool(dtypes & kFloats), float,
                                   std::conditional_t<bool(dtypes & kComplex), Complex64,
                                                      std::conditional_t<bool(dtypes & kIntegers), int64_t, bool>>>;
  constexpr int arity = detail::arity<F, Probe, Probe>();
  Pointwise op(signature, dtypes, promotion, arity);
#define TT_KERNEL(name, T)                             \
  if constexpr (is_in(DType::name, dtypes & ~kHalves)) \
    op.kernels[static_cast<int>(DType::name)] = detail::make_kernel<F, T>(std::make_index_sequence<arity>());
  TT_KERNEL_DTYPES(TT_KERNEL)
#undef TT_KERNEL
  return op;
}

}  // namespace tt
