// Copying, filling and casting.
#include "core/map.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

void write_values(const Tensor& to, const Tensor& from) {
  if (is_complex(from.dtype()) && !is_complex(to.dtype()) && to.dtype() != DType::Bool)
    warn({"casting ", from.dtype(), " to ", to.dtype(), " drops the imaginary part"});
  if (!to.is_meta()) copy_elements(to, from);
}

Tensor copy_of(const char* node, const Tensor& input, DType dtype, MemoryFormat format) {
  if (is_seen(input) && !input->is_number)
    return dtype == input.dtype() ? call("clone", input, format) : call("Tensor._cast", input, dtype, true, format);
  Recording recording(node, {input});
  const Tensor result = empty_like(input, dtype, format);
  write_values(result, input);
  return recording.finish(result, [](Backward& b) { b.give(0, b.grad()); });
}

Tensor cast(const Tensor& input, DType dtype, bool copy, std::optional<MemoryFormat> format) {
  const bool keeps_format =
      !format || format == MemoryFormat::Preserve || format == suggested_format(input.sizes(), input.strides());
  // A number becomes a tensor of the dtype, which no longer gives way in promotion.
  if (dtype == input.dtype() && keeps_format && !copy && !input->is_number) return input;
  return copy_of("ToCopyBackward0", input, dtype, format.value_or(MemoryFormat::Preserve));
}

template <DType dtype>
Tensor cast_to(const Tensor& input, std::optional<MemoryFormat> format) {
  return cast(input, dtype, false, format);
}

Tensor fill_from(const Tensor& input, const Tensor& value) {
  require(value.dim() == 0, "fill_: the value must be a number or a 0-dim tensor, got shape ", value.sizes());
  Recording recording("FillBackward3", {input, value}, Recording::kInPlace);
  if (!input.is_meta() && !sketching()) fill_elements(input, item(value));
  return recording.finish(input, [](Backward& b) {
    if (b.needs(0)) b.give(0, zeros_like(b.grad()));
    b.give(1, b.grad());
  });
}

Tensor overwrite(const char* node, const Tensor& input, const Scalar& value) {
  Recording recording(node, {input}, Recording::kInPlace);
  if (!input.is_meta()) fill_elements(input, value);
  return recording.finish(input, [](Backward& b) { b.give(0, zeros_like(b.grad())); });
}

const Family family([] {
  constexpr uint32_t kForms = kMethod | kAnyTensor;
  def(
      "copy_(input, other, non_blocking=False)",
      [](const Tensor& input, const Operand& other, bool) { return copy_(input, other); }, kForms)
      .kind("linear");
  def("fill_(input, value)", fill_from, kForms | kFunction).kind("linear");
  def("fill_(input, value)", fill_, kForms | kFunction).kind("linear");
  def(
      "fill(input, value)", [](const Tensor& input, const Object& value) { return call("fill_", clone(input), value); },
      kFunction | kAnyTensor)
      .kind("composite");
  def("zero_(input)", zero_, kForms | kFunction).kind("leading linear");
  def(
      "clone(input, *, memory_format=None)",
      [](const Tensor& input, std::optional<MemoryFormat> format) {
        return clone(input, format.value_or(MemoryFormat::Preserve));
      },
      kForms | kFunction)
      .kind("linear");
  def(
      "contiguous(input, memory_format=None)",
      [](const Tensor& input, std::optional<MemoryFormat> format) {
        return contiguous(input, format.value_or(MemoryFormat::Contiguous));
      },
      kForms)
      .kind("composite");
  def(
      "resolve_conj(input)", [](const Tensor& input) { return input->traits & kConj ? clone(input) : input; },
      kForms | kFunction)
      .kind("composite");
  def(
      "resolve_neg(input)", [](const Tensor& input) { return input->traits & kNeg ? clone(input) : input; },
      kForms | kFunction)
      .kind("composite");
  // The commonest calls of `to`. torchtwin/_ops/tensor/casting.py has the rest.
  def(
      "to(input, dtype)",
      [](const Tensor& input, DType dtype) {
        return input->traits & kSparse ? call("Tensor._cast", input, dtype) : to(input, dtype);
      },
      kMethod | kAnyLayout)
      .kind("composite");
  def("_cast(input, dtype, copy=False, memory_format=None)", cast, kForms).kind("linear");
  def("bool(input, *, memory_format=None)", cast_to<DType::Bool>, kForms).kind("composite");
  def("byte(input, *, memory_format=None)", cast_to<DType::UInt8>, kForms).kind("composite");
  def("char(input, *, memory_format=None)", cast_to<DType::Int8>, kForms).kind("composite");
  def("short(input, *, memory_format=None)", cast_to<DType::Int16>, kForms).kind("composite");
  def("int(input, *, memory_format=None)", cast_to<DType::Int32>, kForms).kind("composite");
  def("long(input, *, memory_format=None)", cast_to<DType::Int64>, kForms).kind("composite");
  def("half(input, *, memory_format=None)", cast_to<DType::Float16>, kForms).kind("composite");
  def("bfloat16(input, *, memory_format=None)", cast_to<DType::BFloat16>, kForms).kind("composite");
  def("float(input, *, memory_format=None)", cast_to<DType::Float32>, kForms).kind("composite");
  def("double(input, *, memory_format=None)", cast_to<DType::Float64>, kForms).kind("composite");
  def("chalf(input, *, memory_format=None)", cast_to<DType::Complex32>, kForms).kind("composite");
  def("cfloat(input, *, memory_format=None)", cast_to<DType::Complex64>, kForms).kind("composite");
  def("cdouble(input, *, memory_format=None)", cast_to<DType::Complex128>, kForms).kind("composite");
});

}  // namespace

Tensor copy_(const Tensor& input, const Operand& source) {
  if (is_seen(input, source)) return call("Tensor.copy_", input, source);
  require(expands_to(source.sizes(), input.sizes()), "copy_: a source of shape ", source.sizes(),
          " does not broadcast to ", input.sizes());
  const bool is_itself = input->storage.is(source->storage) && input.offset() == source.offset() &&
                         input.sizes() == source.sizes() && input.strides() == source.strides() &&
                         input.dtype() == source.dtype() && input->traits == source->traits;
  if (!is_itself) require_no_self_overlap("copy_", input), require_no_partial_overlap("copy_", input, source);
  Recording recording("CopyBackwards", {input, source}, Recording::kInPlace);
  if (!is_itself) write_values(input, source);
  return recording.finish(input, [](Backward& b) {
    if (b.needs(0)) b.give(0, zeros(b.grad().sizes(), b.grad().dtype(), b.grad().is_meta()));
    b.give(1, b.grad());
  });
}

Tensor fill_(const Tensor& input, const Scalar& value) {
  if (is_seen(input)) return call("fill_", input, value);
  // PyTorch lets a lone 16-bit float overflow to infinity.
  if (input.numel() != 1 || !is_in(input.dtype(), kHalves)) value.require_fits("fill_", input.dtype());
  return overwrite("FillBackward2", input, value);
}

Tensor zero_(const Tensor& input) {
  if (is_seen(input)) return call("zero_", input);
  return overwrite("ZeroBackward0", input, 0);
}

Tensor clone(const Tensor& input, MemoryFormat format) {
  return copy_of("CloneBackward0", input, input.dtype(), format);
}

Tensor contiguous(const Tensor& input, MemoryFormat format) {
  if (format <= MemoryFormat::Preserve ? input.is_contiguous() : has_format(input.sizes(), input.strides(), format))
    return input;
  require(format != MemoryFormat::Preserve, "contiguous: preserve_format cannot make a tensor contiguous");
  return clone(input, format);
}

Tensor to(const Tensor& input, DType dtype) { return cast(input, dtype, false, {}); }

Tensor resolved(const Tensor& input) { return input->traits & (kConj | kNeg) ? clone(input) : input; }

Tensor dense(const Tensor& input, std::optional<DType> dtype) {
  const DType wanted = dtype.value_or(input.dtype());
  if (input.is_contiguous() && wanted == input.dtype() && !(input->traits & (kConj | kNeg))) return input;
  return copy_of("ToCopyBackward0", input, wanted, MemoryFormat::Contiguous);
}

}  // namespace tt
