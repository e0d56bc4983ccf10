#include "core/tensor.h"

#include <unistd.h>

#include <cstring>

#include "core/deferral.h"
#include "core/interception.h"
#include "kernels/cast.h"

namespace tt {

PyTypeObject* tensor_type = nullptr;
PyObject* tensor_observer = nullptr;

namespace {

int64_t bytes_of(int64_t elements, DType dtype) {
  int64_t bytes;
  require(!__builtin_mul_overflow(elements, itemsize(dtype), &bytes), elements, " elements of ", dtype,
          " are more bytes than 64 bits can count");
  return bytes;
}

VersionCounter& counter_of(const Tensor& tensor) {
  if (!tensor->counter) tensor->counter = new VersionCounter();
  return *tensor->counter;
}

void drop_counter(TensorObject& tensor) {
  if (tensor.counter && --tensor.counter->references == 0) delete tensor.counter;
  tensor.counter = nullptr;
}

void measure(TensorObject& tensor) {
  const auto& [sizes, strides, offset] = tensor.geometry;
  int64_t count = 1;
  bool contiguous = true;
  for (int64_t d = sizes.size() - 1; d >= 0; --d) {
    contiguous &= sizes[d] == 1 || strides[d] == count;
    count *= sizes[d];
  }
  tensor.numel = count;
  tensor.is_contiguous = contiguous || count == 0;
}

// `kept` is the tensor's own kHandled. Reading that from a tensor that was just made would stall every view.
inline void copy_traits(const Tensor& tensor, const Tensor& source, uint8_t kept) {
  tensor->traits = (source->traits & ~kHandled) | kept;
  tensor->is_inference = source->is_inference;
  if (!source->sparse_values && !tensor->sparse_values) return;
  tensor->is_coalesced = source->is_coalesced;
  tensor->sparse_indices = source->sparse_indices;
  tensor->sparse_values = source->sparse_values;
}

// The dtype of a higher rank of operand gives way only to a higher category.
std::optional<DType> combine_ranks(std::optional<DType> high, std::optional<DType> low) {
  if (!high || !low) return high ? high : low;
  if (can_cast(*low, *high)) return high;
  if (is_complex(*low)) return is_floating(*high) ? complex_dtype(*high) : *low;
  return promote_types(*high, *low);
}

}  // namespace

void require_bytes(const Tensor& tensor, uint8_t refused_traits) {
  if (tensor->traits & kHollow) refuse_hollow();
  const uint8_t found = tensor->traits & refused_traits;
  require<NotImplementedError>(!(found & kSparse), "this operation needs a dense tensor; call to_dense() first");
  require<NotImplementedError>(!(found & kMeta), "a tensor on the meta device has no data to read or write");
  require(!found, "this operation needs resolve_conj() and resolve_neg() to be called on its operand first");
  settle(*tensor->storage);
  if (tensor->storage->has_shrunk)
    require_within("resized storage", *tensor->storage, tensor.geometry(), tensor.dtype());
}

Tensor new_tensor(Ref<Storage> storage, Geometry geometry, DType dtype, PyTypeObject* type) {
  // A subclass may have slots of its own, which its allocator zeroes.
  const bool plain = type == tensor_type;
  auto* object = plain ? PyObject_GC_New(TensorObject, type) : reinterpret_cast<TensorObject*>(type->tp_alloc(type, 0));
  if (!object) throw PythonError();
  object->dict = object->weakrefs = nullptr;
  new (static_cast<TensorFields*>(object)) TensorFields;
  object->traits = storage->is_meta ? kMeta : 0;
  object->storage = std::move(storage);
  object->geometry = std::move(geometry);
  object->dtype = dtype;
  object->is_inference = thread_state().inference;
  measure(*object);
  ++memory_counts.tensors;
  if (plain) PyObject_GC_Track(object);
  Tensor tensor = Tensor::take(object);
  if (tensor_observer) [[unlikely]]
    call_object(Object::borrow(tensor_observer), {tensor.ptr()});
  return tensor;
}

void destroy_tensor(TensorObject& tensor) {
  --memory_counts.tensors;
  drop_counter(tensor);
  static_cast<TensorFields&>(tensor).~TensorFields();
}

void set_geometry(const Tensor& tensor, Geometry geometry) {
  if (tensor->traits & kHollow) [[unlikely]]
    refuse_hollow();
  tensor->geometry = std::move(geometry);
  measure(*tensor);
}

void require_within(std::string_view op, const Storage& storage, const Geometry& geometry, DType dtype) {
  const int64_t bytes = bytes_of(extent(geometry), dtype);
  require(bytes <= storage.nbytes, op, ": shape ", geometry.sizes, " with strides ", geometry.strides, " and offset ",
          geometry.offset, " needs ", bytes, " bytes, but the storage has ", storage.nbytes);
}

Tensor empty(const Dims& sizes, DType dtype, bool is_meta) {
  Ref<Storage> storage = new_storage(bytes_of(count_elements(sizes), dtype), is_meta || sketching());
  return new_tensor(std::move(storage), {sizes, contiguous_strides(sizes)}, dtype);
}

Tensor empty_strided(const Dims& sizes, const Dims& strides, DType dtype, bool is_meta) {
  Geometry geometry{sizes, strides};
  Ref<Storage> storage = new_storage(bytes_of(extent(geometry), dtype), is_meta || sketching());
  return new_tensor(std::move(storage), std::move(geometry), dtype);
}

Tensor empty_like(const Tensor& model, std::optional<DType> dtype, MemoryFormat format) {
  const auto& [sizes, strides, offset] = model.geometry();
  const Dims chosen = format != MemoryFormat::Preserve                    ? format_strides(sizes, format)
                      : model.is_contiguous() || is_dense(sizes, strides) ? strides
                                                                          : strides_following(sizes, {strides});
  return empty_strided(sizes, chosen, dtype.value_or(model.dtype()), model.is_meta());
}

Tensor scalar_tensor(const Scalar& value, DType dtype) {
  Ref<Storage> storage = new_storage(itemsize(dtype));
  value.store(storage->data, dtype);
  return new_tensor(std::move(storage), {}, dtype);
}

Tensor wrap_number(const Scalar& value) {
  Tensor tensor = scalar_tensor(value, value.dtype());
  tensor->is_number = true;
  tensor->is_inference = false;
  return tensor;
}

Scalar item(const Tensor& tensor) {
  require(tensor.numel() == 1, "item: a tensor of ", tensor.numel(), " elements is not one number");
  require(!tensor.is_meta(), "item: a tensor on the meta device has no value");
  alignas(16) char element[16];
  std::memcpy(element, tensor.raw_data(), tensor.itemsize());
  if (tensor->traits) flip_signs(element, tensor.dtype(), 0, 1, tensor->traits & kConj, tensor->traits & kNeg);
  return Scalar::load(element, tensor.dtype());
}

Tensor shallow_copy(const Tensor& tensor, Geometry geometry, PyTypeObject* type) {
  Tensor copy = new_tensor(tensor->storage, std::move(geometry), tensor.dtype(), type);
  copy_traits(copy, tensor, 0);
  return copy;
}

Tensor detach(const Tensor& tensor, PyTypeObject* type) {
  if (tensor->traits & kHandled && type == tensor_type && !thread_state().skips_handlers) [[unlikely]] {
    const Scoped<uint8_t> unwatched(thread_state().watched, 0);
    const Tensor copy = call("detach", tensor);
    share_version(copy, tensor);
    return copy;
  }
  Tensor copy = shallow_copy(tensor, tensor.geometry(), type);
  share_version(copy, tensor);
  return copy;
}

void share_version(const Tensor& tensor, const Tensor& source) {
  VersionCounter& counter = counter_of(source);
  ++counter.references;
  drop_counter(*tensor);
  tensor->counter = &counter;
}

void bump_version(const Tensor& tensor) { ++counter_of(tensor).value; }

void assign_data(const Tensor& tensor, const Tensor& source) {
  if (tensor.is(source)) return;
  if ((tensor->traits | source->traits) & kHollow) refuse_hollow();
  const Ref<Storage> outgoing = std::exchange(tensor->storage, source->storage);
  tensor->dtype = source.dtype();
  set_geometry(tensor, source.geometry());
  copy_traits(tensor, source, tensor->traits & kHandled);
}

DType result_type(Tensors operands) {
  std::optional<DType> dimensioned, zero_dim, numbers;
  for (const Tensor& operand : operands) {
    std::optional<DType>& rank = operand.dim() ? dimensioned : operand->is_number ? numbers : zero_dim;
    DType dtype = operand.dtype();
    if (operand->is_number && is_inexact(dtype))
      dtype = is_complex(dtype) ? complex_dtype(default_dtype()) : default_dtype();
    rank = rank ? promote_types(*rank, dtype) : dtype;
  }
  return combine_ranks(dimensioned, combine_ranks(zero_dim, numbers)).value_or(default_dtype());
}

void Unlocked::unlock(Tensors tensors, const Tensor& another) {
  run_deferred();
  if (another) pinned_.push_back(another->storage);
  for (const Tensor& tensor : tensors)
    if (tensor) pinned_.push_back(tensor->storage);
  for (const Ref<Storage>& storage : pinned_) ++storage->pins;
  thread_ = PyEval_SaveThread();
}

void Unlocked::relock() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // Python is shutting down, and ends this daemon thread by unwinding it. That would abort the process at the first
    // destructor, so the thread waits for the end instead, as Python itself has it do from 3.14.
    for (;;) pause();
  }
  for (const Ref<Storage>& storage : pinned_) --storage->pins;
}

}  // namespace tt
