// Giving a tensor another shape or storage in place.
#include "autograd/in_use.h"
#include "autograd/views.h"
#include "ops/framework/basic.h"
#include "ops/tensor/unset_memory.h"

namespace tt {
namespace {

void grow_to_hold(Storage& storage, const Geometry& geometry, DType dtype) {
  int64_t bytes;
  require(!__builtin_mul_overflow(extent(geometry), itemsize(dtype), &bytes), "resize_: shape ", geometry.sizes,
          " is too large");
  if (bytes <= storage.nbytes) return;
  InUse::require_idle("resize_", storage, InUse::kThisOp);
  resize_storage(storage, bytes);
}

Tensor resize_(const Tensor& input, const Dims& sizes, std::optional<MemoryFormat> format) {
  if (sizes == input.sizes() && !format) return input;
  require(!input.requires_grad() || thread_state().inference, "resize_: a tensor that requires grad cannot be resized");
  require_writable(input, false);
  const int64_t bytes_before = input->storage->nbytes;
  resize(input, sizes, format_strides(sizes, format.value_or(MemoryFormat::Contiguous)));
  leave_unset_after(input, bytes_before);
  bump_version(input);
  return input;
}

Tensor resize_as_(const Tensor& input, const Tensor& model, std::optional<MemoryFormat> format) {
  return resize_(input, model.sizes(),
                 format == MemoryFormat::Preserve ? suggested_format(model.sizes(), model.strides()) : format);
}

Tensor set_storage(const Tensor& input, const Ref<Storage>& storage, Geometry geometry) {
  require(storage->is_meta == input.is_meta(), "set_: the storage must be on the tensor's device");
  require_writable(input, needs_grad({input}));
  require(!needs_grad({input}), "set_: it cannot be differentiated");
  InUse::require_idle("set_", input, InUse::kThisOp);
  grow_to_hold(*storage, geometry, input.dtype());
  const Ref<Storage> outgoing = std::exchange(input->storage, storage);
  set_geometry(input, std::move(geometry));
  input->accumulator = nullptr;  // graphs that exist keep the old one
  bump_version(input);
  return input;
}

Tensor set_(const Tensor& input, const Object& source, std::optional<int64_t> offset, const std::optional<Dims>& sizes,
            const std::optional<Dims>& strides) {
  require<TypeError>(offset.has_value() == sizes.has_value() && (sizes || !strides),
                     "set_: give storage_offset and size together");
  if (source.is_none()) return set_storage(input, new_storage(0, input.is_meta()), {{0}, {1}});
  Ref<Storage> storage;
  Geometry geometry;
  if (is_tensor(source.ptr())) {
    const Tensor model = as_tensor(source.ptr());
    require(model.dtype() == input.dtype(), "set_: expected a source of ", input.dtype(), ", got ", model.dtype());
    require(!needs_grad({model}), "set_: it cannot be differentiated");
    storage = model->storage, geometry = model.geometry();
  } else {
    const Object untyped =
        PyObject_HasAttrString(source.ptr(), "untyped") ? call_method(source.ptr(), "untyped") : source;
    require<TypeError>(Py_TYPE(untyped.ptr()) == storage_type, "set_: expected a tensor or a storage, got ",
                       type_name(source.ptr()));
    if (!untyped.is(source)) {
      const DType dtype = from_python<DType>(Object::take(PyObject_GetAttrString(source.ptr(), "dtype")).ptr());
      require(dtype == input.dtype(), "set_: expected an untyped storage or one of ", input.dtype(), ", got ", dtype);
    }
    storage = Ref<Storage>::borrow(untyped.ptr());
    geometry = {{storage->nbytes / input.itemsize()}, {1}};
  }
  if (sizes)
    geometry = {*sizes, strides && !strides->empty() ? *strides : contiguous_strides(*sizes),
                geometry.offset + *offset};
  return set_storage(input, storage, std::move(geometry));
}

const Family family([] {
  def("resize_(input, size, *, memory_format=None)", resize_, kMethod | kAnyTensor).kind("memory");
  def("resize_as_(input, the_template, *, memory_format=None)", resize_as_, kCommon | kAnyTensor).kind("memory");
  def("set_(input, source=None, storage_offset=None, size=None, stride=None)", set_, kMethod | kAnyTensor)
      .kind("memory");
});

}  // namespace

void resize(const Tensor& input, const Dims& sizes, const Dims& strides) {
  Geometry geometry{sizes, strides, input.offset()};
  InUse::require_idle("resize_", input, InUse::kThisOp);
  grow_to_hold(*input->storage, geometry, input.dtype());
  set_geometry(input, std::move(geometry));
}

}  // namespace tt
