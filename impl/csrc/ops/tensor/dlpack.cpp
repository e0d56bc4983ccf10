// DLPack capsules, in the unversioned form and in that of version 1. The layouts of the structs are the standard's.
#include <memory>

#include "ops/framework/plain_functions.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

constexpr int32_t kCpu = 1, kPinnedHost = 3;
constexpr uint64_t kIsCopy = 2;

struct Description {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *sizes, *strides;
  uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char *kName = "dltensor", *kUsedName = "used_dltensor";
  Description tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char *kName = "dltensor_versioned", *kUsedName = "used_dltensor_versioned";
  uint32_t major = 1, minor = 1;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Description tensor;
};

uint8_t code_of(DType dtype) {
  if (is_in(dtype, kFloat8)) {
    // The standard lists these five from 10 on.
    constexpr DType kOrder[] = {DType::Float8E4M3, DType::Float8E4M3Fnuz, DType::Float8E5M2, DType::Float8E5M2Fnuz,
                                DType::Float8E8M0};
    return 10 + (std::find(std::begin(kOrder), std::end(kOrder), dtype) - kOrder);
  }
  if (is_in(dtype, kWideUnsigned | set_of(DType::UInt8))) return 1;
  return dtype == DType::Bool ? 6 : is_complex(dtype) ? 5 : dtype == DType::BFloat16 ? 4 : is_floating(dtype) ? 2 : 0;
}

DType dtype_in(const Description& tensor) {
  for (int number = 0; number < kDTypes && tensor.lanes == 1; ++number)
    if (const auto dtype = static_cast<DType>(number);
        code_of(dtype) == tensor.code && 8 * itemsize(dtype) == tensor.bits)
      return dtype;
  fail("from_dlpack: no dtype has the type code ", int{tensor.code}, " with ", int{tensor.bits}, " bits in ",
       int{tensor.lanes}, " lanes");
}

template <class Managed>
void release(void* pointer) {
  if (auto* const managed = static_cast<Managed*>(pointer); managed->deleter) managed->deleter(managed);
}

template <class Managed>
Object to_capsule(const Tensor& tensor, bool is_copy) {
  struct Loan {
    Managed managed;
    Geometry geometry;
    Object bytes;  // a memoryview, which keeps the storage from being resized
  };
  char* const data = tensor.data();
  std::unique_ptr<Loan> loan(
      new Loan{{}, tensor.geometry(), Object::take(PyMemoryView_FromObject(tensor->storage.ptr()))});
  Managed& managed = loan->managed;
  managed.tensor = {.data = data,
                    .device_type = kCpu,
                    .device_id = 0,
                    .rank = static_cast<int32_t>(tensor.dim()),
                    .code = code_of(tensor.dtype()),
                    .bits = static_cast<uint8_t>(8 * tensor.itemsize()),
                    .lanes = 1,
                    .sizes = loan->geometry.sizes.data(),
                    .strides = loan->geometry.strides.data(),
                    .byte_offset = 0};
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = is_copy ? kIsCopy : 0;
  managed.context = loan.get();
  // The consumer may call it on any thread, and even after Python has ended.
  managed.deleter = [](Managed* self) {
    if (!Py_IsInitialized()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    delete static_cast<Loan*>(self->context);
    PyGILState_Release(state);
  };
  Object capsule = Object::take(PyCapsule_New(&managed, Managed::kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Managed::kName)) release<Managed>(PyCapsule_GetPointer(self, Managed::kName));
  }));
  loan.release();
  return capsule;
}

// A capsule that is refused stays unused, so its own destructor frees it.
template <class Managed>
Tensor from_capsule(const Object& capsule) {
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  if constexpr (std::is_same_v<Managed, Versioned>)
    require(managed->major == 1, "from_dlpack: expected version 1 of DLPack, got ", int64_t{managed->major});
  const Description& tensor = managed->tensor;
  require(tensor.device_type == kCpu || tensor.device_type == kPinnedHost,
          "from_dlpack: the memory must be on the CPU, but is on a device of type ", tensor.device_type);
  const DType dtype = dtype_in(tensor);
  Geometry geometry{Dims(tensor.sizes, tensor.sizes + tensor.rank), {}};
  geometry.strides =
      tensor.strides ? Dims(tensor.strides, tensor.strides + tensor.rank) : contiguous_strides(geometry.sizes);
  for (int64_t stride : geometry.strides)
    require<ValueError>(stride >= 0, "from_dlpack: a tensor cannot have a negative stride; copy the data first");
  const int64_t bytes = extent(geometry) * itemsize(dtype);
  Object owner = Object::take(PyCapsule_New(managed, nullptr, [](PyObject* self) {
    // The producer's deleter may run Python code, which an exception on its way would upset.
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    release<Managed>(PyCapsule_GetPointer(self, nullptr));
    PyErr_Restore(type, value, traceback);
  }));
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  return new_tensor(borrow_storage(static_cast<char*>(tensor.data) + tensor.byte_offset, bytes, std::move(owner)),
                    std::move(geometry), dtype);
}

const Family family([] {
  static PyMethodDef functions[] = {
      function("_to_capsule",
               [](const Tensor& tensor, bool is_versioned, bool is_copy) {
                 return is_versioned ? to_capsule<Versioned>(tensor, is_copy)
                                     : to_capsule<Unversioned>(tensor, is_copy);
               }),
      function("_from_capsule",
               [](const Object& capsule) {
                 if (PyCapsule_IsValid(capsule.ptr(), Versioned::kName)) return from_capsule<Versioned>(capsule);
                 require(
                     PyCapsule_IsValid(capsule.ptr(), Unversioned::kName),
                     "from_dlpack: expected an object with __dlpack__, or a capsule that has not been used yet, got ",
                     type_name(capsule.ptr()));
                 return from_capsule<Unversioned>(capsule);
               }),
      {}};
  add_functions(functions);
});

}  // namespace
}  // namespace tt
