// The tensor. TensorObject is the Python object itself, and Tensor an owning reference to one.
#pragma once

#include <vector>

#include "core/geometry.h"
#include "core/scalar.h"
#include "core/state.h"
#include "core/storage.h"

namespace tt {

struct Node;
struct TensorObject;

// May be undefined, which Python sees as None.
class Tensor : public Ref<TensorObject> {
 public:
  Tensor() = default;
  template <std::same_as<Ref<TensorObject>> R>
  Tensor(R ref) : Ref(std::move(ref)) {}

  const Geometry& geometry() const;
  const Dims& sizes() const { return geometry().sizes; }
  const Dims& strides() const { return geometry().strides; }
  int64_t offset() const { return geometry().offset; }
  int64_t dim() const { return sizes().size(); }
  // `d` may be negative. A 0-dim tensor has size 1 and stride 1.
  int64_t size(int64_t d) const { return dim() ? sizes()[wrap_dim("size", d, dim())] : 1; }
  int64_t stride(int64_t d) const { return dim() ? strides()[wrap_dim("stride", d, dim())] : 1; }
  int64_t numel() const;
  DType dtype() const;
  int64_t itemsize() const { return tt::itemsize(dtype()); }
  bool is_contiguous() const;
  bool is_meta() const;
  bool requires_grad() const;
  int64_t version() const;

  // The first element. Refuses a tensor with no bytes, or with a pending conjugation or negation: see dense().
  template <class T = char>
  T* data() const;
  // The same for code that minds those two bits itself.
  char* raw_data() const;
};

using TensorList = std::vector<Tensor>;
using Tensors = Span<Tensor>;

// Counts writes. Views and detach() share one; it is made when first needed.
struct VersionCounter {
  int64_t value = 0, references = 1;
};

// How a view came to be. Only an ordinary one may have its history rewritten by a write.
enum class ViewOrigin : uint8_t { Ordinary, NoGrad, Inference, OneOfSeveral, CustomFunction };

// What a leaf's gradient must be: of the leaf's dtype, of `grad_dtype`, or of any.
enum class GradDType : uint8_t { Same, Given, Any };

// Reasons why a kernel cannot simply read a tensor's bytes.
enum Trait : uint8_t {
  kConj = 1,
  kNeg = 2,
  kMeta = 4,
  kSparse = 8,
  kHollow = 16,   // it only stands for values that a Python object holds
  kHandled = 32,  // its ops go to the interpreters; unlike the others, this is not passed on to an alias
};

struct TensorFields {
  Ref<Storage> storage;
  Geometry geometry;  // change it through set_geometry
  int64_t numel = 0;
  DType dtype = DType::Float32;
  uint8_t traits = 0;
  bool is_contiguous = true;
  bool is_number = false;  // stands for a Python number, which ranks lowest in promotion
  bool is_inference = false;
  bool is_coalesced = false;
  bool wants_grad = false;  // a leaf's requires_grad
  bool retains_grad = false;
  ViewOrigin origin = ViewOrigin::Ordinary;
  GradDType grad_dtype_rule = GradDType::Same;
  DType grad_dtype = DType::Float32;
  int32_t output_index = 0;  // which output of grad_fn this is
  VersionCounter* counter = nullptr;
  Tensor grad;
  Ref<Node> grad_fn;            // stale on a view whose root was written; read it through grad_fn()
  Node* accumulator = nullptr;  // weak
  Ref<Node> stands_for;         // on a leaf that an unpack hook gave back, the accumulator of the original
  Tensor base;                  // the root of a view
  int64_t grad_fn_version = 0;
  Object hooks, post_accumulate_hooks;  // a leaf's; other tensors keep theirs on their node
  Tensor sparse_indices, sparse_values;
};

struct TensorHeader {
  PyObject head;
  PyObject* dict;
  PyObject* weakrefs;
};

struct TensorObject : TensorHeader, TensorFields {};

extern PyTypeObject* tensor_type;
// While set, it is called with each new tensor.
extern PyObject* tensor_observer;

inline bool is_tensor(PyObject* object) { return PyObject_TypeCheck(object, tensor_type); }
inline Tensor as_tensor(PyObject* object) { return Tensor::borrow(object); }

// Raises unless the tensor's elements are all in its storage.
void require_bytes(const Tensor& tensor, uint8_t refused_traits);

inline const Geometry& Tensor::geometry() const { return get()->geometry; }
inline int64_t Tensor::numel() const { return get()->numel; }
inline DType Tensor::dtype() const { return get()->dtype; }
inline bool Tensor::is_contiguous() const { return get()->is_contiguous; }
inline bool Tensor::is_meta() const { return get()->traits & kMeta; }
inline int64_t Tensor::version() const { return get()->counter ? get()->counter->value : 0; }
inline bool Tensor::requires_grad() const {
  const TensorObject* self = get();
  return self && (self->wants_grad || self->grad_fn || (self->base && (self->base->wants_grad || self->base->grad_fn)));
}
inline char* Tensor::raw_data() const {
  if (get()->traits || get()->storage->has_shrunk) [[unlikely]]
    require_bytes(*this, kMeta | kSparse);
  return get()->storage->data + offset() * itemsize();
}
template <class T>
T* Tensor::data() const {
  if (get()->traits) [[unlikely]]
    require_bytes(*this, kConj | kNeg);
  return reinterpret_cast<T*>(raw_data());
}

// The geometry is trusted to fit the storage: see require_within.
Tensor new_tensor(Ref<Storage> storage, Geometry geometry, DType dtype, PyTypeObject* type = tensor_type);
void destroy_tensor(TensorObject& tensor);
void set_geometry(const Tensor& tensor, Geometry geometry);
void require_within(std::string_view op, const Storage& storage, const Geometry& geometry, DType dtype);

Tensor empty(const Dims& sizes, DType dtype, bool is_meta = false);
Tensor empty_strided(const Dims& sizes, const Dims& strides, DType dtype, bool is_meta = false);
Tensor empty_like(const Tensor& model, std::optional<DType> dtype = {}, MemoryFormat format = MemoryFormat::Preserve);
Tensor scalar_tensor(const Scalar& value, DType dtype);
// The tensor that stands for a Python number among an op's operands.
Tensor wrap_number(const Scalar& value);
// The only element.
Scalar item(const Tensor& tensor);

// The same memory, with no history and a version counter of its own, as `.data` gives it.
Tensor shallow_copy(const Tensor& tensor, Geometry geometry, PyTypeObject* type = tensor_type);
// The same, but sharing the version counter.
Tensor detach(const Tensor& tensor, PyTypeObject* type = tensor_type);
void share_version(const Tensor& tensor, const Tensor& source);
void bump_version(const Tensor& tensor);
// Makes `tensor` show what `source` shows, leaving its history and version alone.
void assign_data(const Tensor& tensor, const Tensor& source);

// A tensor, or a number in its place.
struct Operand : Tensor {
  Operand(Tensor tensor) : Tensor(std::move(tensor)) {}
  Operand(const Scalar& number) : Tensor(wrap_number(number)) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T number) : Operand(Scalar(number)) {}
};

// The dtype that operands promote to. Tensors with dimensions outrank 0-dim ones, which outrank numbers.
DType result_type(Tensors operands);

// Lets other threads run while a large kernel does, and keeps the tensors' bytes in place meanwhile.
// Take data pointers first, and make, copy or drop no Tensor in its scope.
class Unlocked {
 public:
  Unlocked(int64_t work, Tensors tensors, const Tensor& another = {}) {
    if (work >= kLargeWork) [[unlikely]]
      unlock(tensors, another);
  }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() {
    if (thread_) [[unlikely]]
      relock();
  }

 private:
  static constexpr int64_t kLargeWork = 1 << 16;
  void unlock(Tensors tensors, const Tensor& another);
  void relock();

  SmallVector<Ref<Storage>, 4> pinned_;
  PyThreadState* thread_ = nullptr;
};

}  // namespace tt
