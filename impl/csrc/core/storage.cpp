#include "core/storage.h"

#include <cstring>

#include "base/allocator.h"
#include "core/deferral.h"

namespace tt {

PyTypeObject* storage_type = nullptr;
MemoryCounts memory_counts;

namespace {

Ref<Storage> blank_storage() {
  auto storage = Ref<Storage>::take(PyObject_New(Storage, storage_type));
  storage->data = storage->local;
  storage->nbytes = 0;
  new (&storage->owner) Object();
  storage->weakrefs = nullptr;
  storage->pins = 0;
  storage->is_meta = storage->has_shrunk = false;
  return storage;
}

char* bytes_for([[maybe_unused]] Storage& storage, int64_t nbytes) {
#ifndef TT_SANITIZE  // where a read past a small tensor's end should be caught too
  if (nbytes <= Storage::kLocalBytes) return storage.local;
#endif
  try {
    return static_cast<char*>(allocate(nbytes));
  } catch (const std::bad_alloc&) {
    fail("not enough memory to allocate ", nbytes, " bytes");
  }
}

void count_bytes(int64_t change) {
  memory_counts.bytes += change;
  memory_counts.peak_bytes = std::max(memory_counts.peak_bytes, memory_counts.bytes);
}

}  // namespace

Ref<Storage> new_storage(int64_t nbytes, bool is_meta) {
  require(nbytes >= 0, "a storage cannot have ", nbytes, " bytes");
  Ref<Storage> storage = blank_storage();
  storage->is_meta = is_meta;
  if (!is_meta) storage->data = bytes_for(*storage, nbytes), count_bytes(nbytes);
  storage->nbytes = nbytes;
  return storage;
}

Ref<Storage> borrow_storage(void* data, int64_t nbytes, Object owner) {
  Ref<Storage> storage = blank_storage();
  storage->data = static_cast<char*>(data);
  storage->nbytes = nbytes;
  storage->owner = std::move(owner);
  return storage;
}

void resize_storage(Storage& storage, int64_t nbytes) {
  require(nbytes >= 0, "resize_: a storage cannot have ", nbytes, " bytes");
  if (nbytes == storage.nbytes) return;
  settle(storage);
  require(!storage.owner, "resize_: the storage borrows its memory, so it cannot be resized");
  require(!storage.pins, "resize_: the storage is shared with an array or in use, so it cannot be resized");
  if (!storage.is_meta) {
    char* data = bytes_for(storage, nbytes);
    std::memmove(data, storage.data, std::min(nbytes, storage.nbytes));
    if (storage.data != storage.local) deallocate(storage.data, storage.nbytes);
    storage.data = data;
    count_bytes(nbytes - storage.nbytes);
  }
  storage.has_shrunk |= nbytes < storage.nbytes;
  storage.nbytes = nbytes;
}

void destroy_storage(Storage& storage) {
  forget_address(storage);
  if (storage.owner || storage.is_meta) return storage.owner.reset();
  if (storage.data != storage.local) deallocate(storage.data, storage.nbytes);
  memory_counts.bytes -= storage.nbytes;
}

}  // namespace tt
