// Factories that fill a tensor with one value, or with none.
#include "core/map.h"
#include "ops/framework/basic.h"
#include "ops/tensor/unset_memory.h"

namespace tt {
namespace {

using MaybeDType = std::optional<DType>;
using MaybeFormat = std::optional<MemoryFormat>;

bool on_meta() { return thread_state().factories_on_meta; }

Tensor filled(const Tensor& tensor, const Scalar& value) {
  if (tensor.numel() != 1 || !is_in(tensor.dtype(), kHalves)) value.require_fits("full", tensor.dtype());
  if (!tensor.is_meta()) fill_elements(tensor, value);
  return tensor;
}

Tensor make(const Dims& sizes, MaybeDType dtype) { return empty(sizes, dtype.value_or(default_dtype()), on_meta()); }

Tensor make_strided(const Dims& sizes, const Dims& strides, MaybeDType dtype) {
  return empty_strided(sizes, strides, dtype.value_or(default_dtype()), on_meta());
}

Tensor make_like(const Tensor& model, MaybeDType dtype, MaybeFormat format) {
  if (model.is_meta() == on_meta()) return empty_like(model, dtype, format.value_or(MemoryFormat::Preserve));
  const Tensor shape = new_tensor(new_storage(0, true), model.geometry(), model.dtype());
  return make_strided(model.sizes(), empty_like(shape, dtype, format.value_or(MemoryFormat::Preserve)).strides(),
                      dtype.value_or(model.dtype()));
}

Tensor make_new(const Tensor& model, const Dims& sizes, MaybeDType dtype) {
  return make(sizes, dtype.value_or(model.dtype()));
}

// The factory, for a caller who gets its memory unset.
template <auto factory>
struct Unset;
template <class... Args, Tensor (*factory)(Args...)>
struct Unset<factory> {
  static Tensor make(Args... arguments) { return left_unset(factory(arguments...)); }
};

template <int value>
void declare_constant(const char* plain, const char* like, const char* method) {
  def(
      plain, [](const Dims& sizes, MaybeDType dtype) { return filled(make(sizes, dtype), value); },
      kFunction | kFactory | kOut);
  def(
      like,
      [](const Tensor& model, MaybeDType dtype, MaybeFormat format) {
        return filled(make_like(model, dtype, format), value);
      },
      kFunction | kFactory);
  def(
      method,
      [](const Tensor& model, const Dims& sizes, MaybeDType dtype) {
        return filled(make_new(model, sizes, dtype), value);
      },
      kMethod | kFactory | kAnyLayout);
}

const Family family([] {
  def(
      "empty(size, *, dtype=None, memory_format=None)",
      [](const Dims& sizes, MaybeDType dtype, MaybeFormat format, const Into& into) {
        if (into.tensor) {
          require(!format, "empty: give out= or memory_format=, not both");
          const bool resizes = into.tensor.sizes() != sizes;
          prepare_out("empty", into.tensor, sizes, {}, *dtype, false);
          if (resizes) bump_version(into.tensor);
          return left_unset(into.tensor);
        }
        return left_unset(format ? make_strided(sizes, format_strides(sizes, *format), dtype) : make(sizes, dtype));
      },
      kFunction | kFactory | kOut);
  def("empty_like(input, *, dtype=None, memory_format=None)", Unset<make_like>::make, kFunction | kFactory);
  def("new_empty(input, size, *, dtype=None)", Unset<make_new>::make, kMethod | kFactory | kAnyLayout);
  def("empty_strided(size, stride, *, dtype=None)", Unset<make_strided>::make, kFunction | kFactory);
  def(
      "new_empty_strided(input, size, stride, *, dtype=None)",
      [](const Tensor& model, const Dims& sizes, const Dims& strides, MaybeDType dtype) {
        return left_unset(make_strided(sizes, strides, dtype.value_or(model.dtype())));
      },
      kMethod | kFactory);
  declare_constant<0>("zeros(size, *, dtype=None)", "zeros_like(input, *, dtype=None, memory_format=None)",
                      "new_zeros(input, size, *, dtype=None)");
  declare_constant<1>("ones(size, *, dtype=None)", "ones_like(input, *, dtype=None, memory_format=None)",
                      "new_ones(input, size, *, dtype=None)");
  def(
      "full(size, fill_value, *, dtype=None)",
      [](const Dims& sizes, const Scalar& value, MaybeDType dtype) {
        const DType natural = value.natural_dtype();
        return filled(make(sizes, dtype.value_or(natural == DType::Complex32 ? DType::Complex64 : natural)), value);
      },
      kFunction | kFactory | kOut);
  def(
      "full_like(input, fill_value, *, dtype=None, memory_format=None)",
      [](const Tensor& model, const Scalar& value, MaybeDType dtype, MaybeFormat format) {
        return filled(make_like(model, dtype, format), value);
      },
      kFunction | kFactory);
  def(
      "new_full(input, size, fill_value, *, dtype=None)",
      [](const Tensor& model, const Dims& sizes, const Scalar& value, MaybeDType dtype) {
        return filled(make_new(model, sizes, dtype), value);
      },
      kMethod | kFactory | kAnyLayout);
  def(
      "scalar_tensor(s, *, dtype=None)",
      [](const Scalar& value, MaybeDType dtype) { return filled(make({}, dtype), value); }, kFunction | kFactory);
});

}  // namespace

Tensor zeros(const Dims& sizes, DType dtype, bool is_meta) { return full(sizes, 0, dtype, is_meta); }
Tensor full(const Dims& sizes, const Scalar& value, DType dtype, bool is_meta) {
  return filled(empty(sizes, dtype, is_meta), value);
}
Tensor new_zeros(const Tensor& model, const Dims& sizes) {
  return is_seen(model) ? call("Tensor.new_zeros", model, sizes) : zeros(sizes, model.dtype(), model.is_meta());
}
Tensor zeros_like(const Tensor& model) {
  if (is_seen(model)) return call("zeros_like", model);
  return filled(empty_like(model), 0);
}

}  // namespace tt
