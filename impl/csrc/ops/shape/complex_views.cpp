// Views of complex tensors: lazy conjugates, and real and imaginary parts.
#include "autograd/views.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

template <Tensor (*inverse)(const Tensor&)>
Tensor recorded(const char* node, const Tensor& input, const Tensor& view) {
  return Recording(node, {input}).finish_view(view, [](Backward& b) { b.give(0, inverse(b.grad())); });
}

Tensor with_flipped(const Tensor& input, Trait trait) {
  const Tensor view = make_view(input, input.geometry());
  view->traits ^= trait;
  view->is_number = input->is_number;
  return view;
}

Tensor pairs_to_complex(const Tensor& pairs) { return view_as_complex(clone(pairs, MemoryFormat::Contiguous)); }
Tensor complex_to_pairs(const Tensor& numbers) { return view_as_real(resolved(numbers)); }

const Family family([] {
  def("conj(input)", conj, kCommon | kView).kind("composite");
  def("_conj(input)", conj, kFunction | kView).kind("view leading linear");
  def("_neg_view(input)", neg_view, kCommon | kView).kind("view leading linear");
  def("view_as_real(input)", view_as_real, kFunction | kView).kind("view leading linear");
  def("view_as_complex(input)", view_as_complex, kFunction | kView).kind("view leading linear");
  def("real(input)", real, kFunction | kView).kind("composite");
  def("imag(input)", imag, kFunction | kView).kind("composite");
  def(
      "conj_physical(input)",
      [](const Tensor& input) { return is_complex(input.dtype()) ? clone(conj(input)) : input; },
      kCommon | kInplace | kInplaceFunction | kOut | kAnyTensor)
      .kind("leading linear");
});

}  // namespace

Tensor conj(const Tensor& input) {
  if (is_seen(input) && is_complex(input.dtype()) && !input->is_number) return call("_conj", input);
  return is_complex(input.dtype()) ? recorded<conj>("ConjBackward0", input, with_flipped(input, kConj)) : input;
}

Tensor neg_view(const Tensor& input) {
  if (is_seen(input)) return call("_neg_view", input);
  return recorded<neg_view>("NegViewBackward0", input, with_flipped(input, kNeg));
}

Tensor view_as_real(const Tensor& input) {
  if (is_seen(input)) return call("view_as_real", input);
  require(is_complex(input.dtype()), "view_as_real: expected a complex tensor, got ", input.dtype());
  require(!(input->traits & kConj), "view_as_real: the tensor is a lazy conjugate; call resolve_conj() first");
  Geometry geometry = input.geometry();
  for (int64_t& stride : geometry.strides) stride *= 2;
  geometry.sizes.push_back(2), geometry.strides.push_back(1), geometry.offset *= 2;
  const Tensor view = make_view(input, std::move(geometry));
  view->dtype = real_dtype(input.dtype());
  return recorded<pairs_to_complex>("ViewAsRealBackward0", input, view);
}

Tensor view_as_complex(const Tensor& input) {
  if (is_seen(input)) return call("view_as_complex", input);
  require(is_in(input.dtype(), kWideFloats | set_of(DType::Float16)),
          "view_as_complex: expected float16, float32 or float64, got ", input.dtype());
  require(input.dim() > 0 && input.sizes().back() == 2 && input.strides().back() == 1,
          "view_as_complex: the last dimension must have size 2 and stride 1, got shape ", input.sizes(),
          " with strides ", input.strides());
  Geometry geometry = input.geometry();
  geometry.sizes.pop_back(), geometry.strides.pop_back();
  bool is_even = geometry.offset % 2 == 0;
  geometry.offset /= 2;
  for (int64_t d = 0; d < geometry.sizes.size(); ++d)
    is_even &= geometry.strides[d] % 2 == 0 || geometry.sizes[d] == 1, geometry.strides[d] /= 2;
  require(is_even, "view_as_complex: the offset and the other strides must be even, got ", input.offset(), " and ",
          input.strides());
  const Tensor view = make_view(input, std::move(geometry));
  view->dtype = complex_dtype(input.dtype());
  return recorded<complex_to_pairs>("ViewAsComplexBackward0", input, view);
}

Tensor real(const Tensor& input) {
  return is_complex(input.dtype()) ? select(view_as_real(input->traits & kConj ? conj(input) : input), -1, 0) : input;
}

Tensor imag(const Tensor& input) {
  require(is_complex(input.dtype()), "imag: a tensor of ", input.dtype(), " has no imaginary part");
  return input->traits & kConj ? neg_view(imag(conj(input))) : select(view_as_real(input), -1, 1);
}

}  // namespace tt
