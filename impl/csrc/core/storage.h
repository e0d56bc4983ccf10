// The bytes that tensors share. The struct is the Python object `UntypedStorage`.
#pragma once

#include "core/object.h"

namespace tt {

struct Storage {
  static constexpr int64_t kLocalBytes = 64;

  PyObject head;
  char* data;
  int64_t nbytes;
  Object owner;  // keeps borrowed memory alive
  PyObject* weakrefs;
  int32_t pins;                         // running kernels and exported buffers, during which the bytes may not move
  bool is_meta;                         // has a size but no bytes
  bool has_shrunk;                      // so its tensors may reach past its end
  alignas(16) char local[kLocalBytes];  // small tensors cost no second allocation
};

extern PyTypeObject* storage_type;

Ref<Storage> new_storage(int64_t nbytes, bool is_meta = false);
Ref<Storage> borrow_storage(void* data, int64_t nbytes, Object owner);
// Keeps the contents that still fit.
void resize_storage(Storage& storage, int64_t nbytes);
void destroy_storage(Storage& storage);

struct MemoryCounts {
  int64_t tensors = 0, bytes = 0, peak_bytes = 0;
};
extern MemoryCounts memory_counts;

}  // namespace tt
