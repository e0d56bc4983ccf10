// The caching allocator behind storages and kernels' working memory. Every function may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tt {

// Uninitialised memory aligned to 64 bytes, never null. Throws std::bad_alloc if the system has none.
void* allocate(size_t bytes);
// Takes back a block, given the size that was asked for. Null is ignored.
void deallocate(void* block, size_t bytes) noexcept;

// Freed memory that is kept for reuse, leaving out the few small blocks that other threads keep to themselves.
size_t cached_bytes();
void empty_cache();

// An uninitialised array that lives as long as its scope.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(bytes_for(count)), data_(static_cast<T*>(allocate(bytes_))) {}
  ~Scratch() { deallocate(data_, bytes_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static size_t bytes_for(int64_t count) {
    size_t bytes;
    return __builtin_mul_overflow(count, sizeof(T), &bytes) ? SIZE_MAX : bytes;
  }

  size_t bytes_;
  T* data_;
};

}  // namespace tt
