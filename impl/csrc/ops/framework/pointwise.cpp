#include "ops/framework/pointwise.h"

#include <cctype>
#include "autograd/views.h"

#include "ops/framework/basic.h"
#include "ops/framework/overload.h"

namespace tt {
namespace {

// "nn.functional.leaky_relu" gives "LeakyReluBackward0". Nodes may outlive any op, so the name is never freed.
const char* node_name_for(std::string_view name) {
  auto& result = *new std::string;
  bool starts_word = true;
  for (char c : name.substr(name.rfind('.') + 1)) {
    if (c != '_') result += starts_word ? std::toupper(c) : c;
    starts_word = c == '_';
  }
  return (result += "Backward0").c_str();
}

// Whether a contiguous tensor may be channels-last too, which only the strides of its dimensions of size 1 tell.
bool is_ambiguous(const Tensor& x) {
  return x.dim() >= 4 && x.is_contiguous() && x.strides() != contiguous_strides(x.sizes());
}

// Empty if the result is simply contiguous.
Dims result_strides(const Dims& sizes, Tensors operands) {
  bool all_contiguous = true, same_shape = true;
  for (const Tensor& operand : operands) {
    all_contiguous &= operand.is_contiguous();
    same_shape &= operand.dim() == 0 || operand.sizes() == sizes;
  }
  if (all_contiguous && (same_shape || sizes.size() < 3)) return {};
  SmallVector<Dims, kMaxArity> strides;
  bool channels_last = true, alike = is_dense(operands[0].sizes(), operands[0].strides());
  for (const Tensor& operand : operands) {
    strides.push_back(broadcast_strides(operand.sizes(), operand.strides(), sizes));
    channels_last &= operand.sizes() == sizes && has_format(sizes, operand.strides(), MemoryFormat::ChannelsLast);
    alike &= operand.sizes() == sizes && operand.strides() == operands[0].strides();
  }
  if (channels_last) return format_strides(sizes, MemoryFormat::ChannelsLast);
  return alike ? operands[0].strides() : strides_following(sizes, strides);
}

}  // namespace

Pointwise::Pointwise(const char* signature, DTypeSet dtypes, Promotion promotion, int arity)
    : signature_(signature),
      name_(signature_.substr(0, signature_.find('('))),
      node_name_(node_name_for(name_)),
      dtypes_(dtypes),
      promotion_(promotion),
      arity_(arity) {
  std::string_view rest = std::string_view(signature).substr(name_.size());
  for (int i = 0; i < arity; ++i) {
    if (rest.starts_with(" *,")) rest.remove_prefix(3);
    const std::string_view part = rest.substr(0, rest.find(','));
    const auto marked = [part](std::string_view mark) { return part.find(mark) != part.npos; };
    const bool is_tensor = marked(": Tensor") || marked(": Mask") || (i == 0 && !marked(":"));
    types_[i] = {is_tensor ? Kind::Tensor : marked(": Scalar") ? Kind::Scalar : Kind::Operand};
    bystanders_ |= (marked(": Scalar") || marked(": Mask")) << i;
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  }
}

Pointwise& Pointwise::slope(int uses, SlopeRule rule) {
  uses_[slopes_] = uses;
  rules_[slopes_++] = rule;
  return *this;
}

Pointwise& Pointwise::wide_scalar() { return wide_scalar_ = true, *this; }
Pointwise& Pointwise::costly() { return grain_ = kGrain / 8, *this; }
Pointwise& Pointwise::node(const char* name) { return node_name_ = name, *this; }
Pointwise& Pointwise::check(void (*check)(Tensors, DType)) { return check_ = check, *this; }

DType Pointwise::common_dtype(Tensors operands) const {
  DType common = operands[0].dtype();
  const auto differs = [common](const Tensor& operand) { return operand.dtype() != common || operand->is_number; };
  if (bystanders_) {
    SmallVector<Tensor, kMaxArity> members;
    for (int i = 0; i < arity_; ++i)
      if (!(bystanders_ >> i & 1)) members.push_back(operands[i]);
    common = result_type(members);
  } else if (std::any_of(operands.begin(), operands.end(), differs)) {
    common = result_type(operands);
  }
  if (promotion_ == Promotion::IntToFloat && !is_inexact(common)) common = default_dtype();
  if (promotion_ == Promotion::BoolToLong && common == DType::Bool) common = DType::Int64;
  if (check_) check_(operands, common);
  require_dtype(name_, common, dtypes_);
  return common;
}

const Pointwise::Kernel& Pointwise::kernel_for(DType compute) const {
  const Kernel& generic = kernels[static_cast<int>(compute)];
  if (!is_in(compute, kWideFloats)) {
    if (!generic.loop) fail_dtype(name_, compute);
    return generic;
  }
  Kernel& chosen = tuned_[compute == DType::Float64];
  if (!chosen.loop) {
    const Loop tuned = tuned_loop(std::string_view(name_).substr(name_.rfind('.') + 1), compute == DType::Float64);
    chosen = {tuned ? tuned : generic.loop, generic.writes};
    if (!chosen.loop) fail_dtype(name_, compute);
  }
  return chosen;
}

Tensor Pointwise::destination(Tensors operands, DType dtype, const Into& into) const {
  const auto is_like_first = [&first = operands[0]](const Tensor& x) {
    return x.is_contiguous() && !x->traits && (x.dim() == 0 || x.sizes() == first.sizes());
  };
  if (!into.tensor && std::all_of(operands.begin(), operands.end(), is_like_first)) {
    const Tensor& first = operands[0];
    // Beside a number, PyTorch keeps the order of the strides.
    if (arity_ > 1 && operands[1].dim() == 0 && !(bystanders_ & 2) && is_ambiguous(first))
      return empty_strided(first.sizes(), strides_following(first.sizes(), {first.strides()}), dtype);
    return empty(first.sizes(), dtype);
  }
  Dims sizes = operands[0].sizes();
  bool on_meta = false;
  for (const Tensor& operand : operands) {
    if (operand.dim() && operand.sizes() != sizes) sizes = broadcast_sizes(name_, sizes, operand.sizes());
    on_meta |= operand.is_meta();
  }
  for (const Tensor& operand : operands)
    require(!on_meta || operand.is_meta() || !operand.dim() || sketching(), name_,
            ": got tensors on two devices, cpu and meta");
  const auto layout = [&] {
    const auto has_gaps = [](const Tensor& x) { return !x.is_contiguous() && !is_dense(x.sizes(), x.strides()); };
    if (std::none_of(operands.begin(), operands.end(), has_gaps)) return result_strides(sizes, operands);
    // PyTorch casts into dense copies first, and it is their strides that count.
    const DType common = common_dtype(operands);
    SmallVector<Tensor, kMaxArity> cast(operands.begin(), operands.end());
    for (int i = 0; i < arity_; ++i)
      if (has_gaps(cast[i]) && cast[i].dtype() != common && !(bystanders_ >> i & 1))
        cast[i] = empty_strided(cast[i].sizes(), strides_following(cast[i].sizes(), {cast[i].strides()}), common, true);
    return result_strides(sizes, cast);
  };
  const Tensor& out = into.tensor;
  if (!out) {
    const Dims strides = layout();
    return strides.empty() ? empty(sizes, dtype, on_meta) : empty_strided(sizes, strides, dtype, on_meta);
  }
  if (into.inplace || std::any_of(operands.begin(), operands.end(), [&](const Tensor& x) { return x.is(out); }))
    require(out.sizes() == sizes, name_, ": the operands broadcast to ", sizes,
            ", which does not fit the destination's ", out.sizes());
  if (into.inplace) {
    require(can_cast(dtype, out.dtype()), name_, "_: a result of ", dtype, " cannot be written into a tensor of ",
            out.dtype());
    require_no_self_overlap(name_, out);
  } else {
    require(!needs_grad(operands) || !slopes_, name_, ": out= cannot be differentiated, but an argument requires grad");
    prepare_out(name_, out, sizes, layout(), dtype, true);
  }
  for (const Tensor& operand : operands) require_no_partial_overlap(name_, out, operand);
  return out;
}

void Pointwise::run(Tensors operands, DType common, const Kernel& kernel, const Tensor& out) const {
  if (out.is_meta() || sketching()) return;
  const DType compute = is_in(common, kWideUnsigned) ? DType::Int64 : compute_dtype(common);
  if (compute == common) return map_elements(kernel.loop, out, kernel.writes, operands, compute, grain_);
  // Operands are rounded to the common dtype before they are widened again.
  SmallVector<Tensor, kMaxArity> rounded(operands.begin(), operands.end());
  for (int i = 0; i < arity_; ++i) {
    if (rounded[i].dtype() == common || bystanders_ >> i & 1 || (wide_scalar_ && i == 1 && rounded[i].numel() == 1))
      continue;
    rounded[i] = empty_like(operands[i], common);
    copy_elements(rounded[i], operands[i]);
  }
  // So is the result, before it is cast for an `out` of another dtype.
  const Tensor result = kernel.writes == compute && out.dtype() != common ? empty_like(out, common) : out;
  map_elements(kernel.loop, result, kernel.writes, rounded, compute, grain_);
  if (!result.is(out)) copy_elements(out, result);
}

Tensor Pointwise::apply(Tensors operands, const Into& into) const {
  const DType common = common_dtype(operands);
  const DType compute = is_in(common, kWideUnsigned) ? DType::Int64 : compute_dtype(common);
  const Kernel& kernel = kernel_for(compute);
  const DType dtype = kernel.writes == compute       ? common
                      : kernel.writes == DType::Bool ? DType::Bool
                                                     : real_dtype(common);
  Tensor out = destination(operands, dtype, into);
  if (!into.inplace && (!slopes_ || !needs_grad(operands))) {
    run(operands, common, kernel, out);
    if (into.tensor) bump_version(out);
    return out;
  }

  int uses = 0;
  // A view made in no_grad mode requires grad, but no gradient reaches it. An op of one slope saves anyway.
  if (needs_grad(operands))
    for (int i = 0; i < slopes_; ++i)
      uses |= slopes_ == 1 || operands[i]->wants_grad || grad_fn(operands[i]) ? uses_[i] : 0;
  const Tensor original = into.inplace && uses & kX0 ? clone(out) : operands[0];
  // Where writes are observed, what is saved must outlast this one, which comes before the saving.
  SmallVector<Tensor, kMaxArity> copies;
  for (int i = 1; i < arity_ && write_observer && into.inplace; ++i)
    copies.push_back(uses >> i & 1 && operands[i]->storage.is(out->storage) ? clone(operands[i]) : operands[i]);
  Recording recording(node_name_, operands, into.inplace ? Recording::kInPlace : Recording::kFresh);
  // As in PyTorch, another operand that is the destination too counts as overwritten.
  for (int i = 0; i < arity_; ++i)
    if (uses >> i & 1)
      recording.save(i == 0                ? original
                     : !copies.empty()     ? copies[i - 1]
                     : operands[i].is(out) ? detach(out)
                                           : operands[i]);
  if (uses & kResult) recording.save(out);
  run(operands, common, kernel, out);
  return recording.finish(std::move(out), [this, uses](Backward& b) {
    Point point{b.grad(), {}, {}};
    int place = 0;
    for (int i = 0; i < arity_; ++i)
      if (uses >> i & 1) point.x[i] = b.saved(place++);
    if (uses & kResult) point.result = b.saved(place);
    for (int i = 0; i < arity_; ++i)
      if (b.needs(i)) b.give(i, rules_[i] ? rules_[i](point) : zeros_like(point.grad));
  });
}

Tensor Pointwise::operator()(Span<Operand> operands, const Into& into) const {
  require(operands.size() == arity_, name_, " takes ", arity_, " operands");
  SmallVector<Tensor, kMaxArity> tensors;
  for (const Tensor& operand : operands) tensors.push_back(operand);
  return is_any_seen(tensors) ? through_binder(operands, into) : apply(tensors, into);
}

Tensor Pointwise::through_binder(Span<Operand> operands, const Into& into) const {
  if (!overload_) {
    auto* const overload = new Overload;
    overload->name = name_, overload->signature = signature_, overload->forms = kAnyTensor;
    overload->types.assign(arity_, {Kind::Operand});
    overload->target = overload->functor = this, overload->takes_into = true;
    overload->thunk = [](const void* target, PyObject* const* arguments, const Into& into) {
      const Pointwise& self = *static_cast<const Pointwise*>(target);
      Tensor tensors[kMaxArity];
      for (int i = 0; i < self.arity_; ++i) tensors[i] = Convert<Operand>::from(arguments[i]);
      return self.apply({tensors, self.arity_}, into).or_none();
    };
    Declaration(overload_ = overload).kind("pointwise");
  }
  const Object arguments =
      tuple_of(operands, [](const Tensor& x) { return x->is_number ? to_python(item(x)) : x.or_none(); });
  const Object op =
      Object::take(PyObject_GetAttrString(described(*overload_).ptr(), into.inplace ? "call_inplace" : "call"));
  const Tensor result =
      from_python<Tensor>(call_internal(*reinterpret_cast<Callable*>(op.ptr()), items_of(arguments.ptr())).ptr());
  if (!into.tensor || into.inplace) return result;
  prepare_out(name_, into.tensor, result.sizes(), result.strides(), result.dtype(), true);
  return copy_(into.tensor, result);
}

Tensor Pointwise::slope_at(int64_t operand, const Tensor& grad, const Tensor& result, Tensors operands) const {
  require(operands.size() == arity_ && operand >= 0, name_, " takes ", arity_, " operands");
  if (operand >= slopes_ || !rules_[operand]) return {};
  Point point{grad, uses_[operand] & kResult ? result : Tensor(), {}};
  for (int i = 0; i < arity_; ++i)
    if (uses_[operand] >> i & 1) point.x[i] = operands[i];
  return rules_[operand](point);
}

Declaration def(const Pointwise& op, uint32_t forms) {
  struct Declared {
    Pointwise op;
    bool out_casts, needs_tensor;
  };
  const Thunk thunk = [](const void* target, PyObject* const* arguments, const Into& into) {
    const auto& [self, out_casts, needs_tensor] = *static_cast<const Declared*>(target);
    Tensor operands[kMaxArity];
    for (int i = 0; i < self.arity_; ++i)
      operands[i] = self.types_[i].kind == Kind::Scalar ? wrap_number(Convert<Scalar>::from(arguments[i]))
                                                        : Convert<Operand>::from(arguments[i]);
    require<TypeError>(!needs_tensor || is_tensor(arguments[0]) || is_tensor(arguments[1]), self.name_,
                       ": one of the operands must be a tensor, got two numbers");
    if (into.tensor && !into.inplace && !out_casts) {
      const DType common = self.common_dtype({operands, self.arity_});
      const DType dtype = self.kernel_for(compute_dtype(common)).writes == DType::Bool ? DType::Bool : common;
      require(into.tensor.dtype() == dtype, self.name_, ": a result of ", dtype, " cannot be written into an 'out' of ",
              into.tensor.dtype());
    }
    return self.apply({operands, self.arity_}, into).or_none();
  };
  auto* const declared =
      new Declared{op, (forms & kOutCasts) == kOutCasts, op.signature_.find(": Either") != std::string::npos};
  Pointwise& kept = declared->op;
  for (const DType dtype : {DType::Int32, DType::Int64})
    if (const Loop tuned = tuned_loop("integer_" + kept.name_, dtype == DType::Int64))
      kept.kernels[static_cast<int>(dtype)].loop = tuned;
  const Declaration declaration = declare_native(kept.signature_.c_str(), {kept.types_, kept.arity_}, {Kind::Tensor},
                                                 thunk, declared, true, forms | kAnyTensor);
  declaration.overload().functor = &kept;
  return declaration.kind("pointwise");
}

}  // namespace tt
