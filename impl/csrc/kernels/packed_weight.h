// Keeping a weight between calls in the layout that a kernel reads fastest.
#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "base/allocator.h"

namespace tt {

// Starts empty. A kernel that is given one, and would pack its weight, does so into it the first time, and reads that
// copy from then on. It belongs to one weight of one dtype and geometry: the owner drops it when the weight changes.
// Several threads may use it at once.
class PackedWeight {
 public:
  enum class Layout { panels, pairs, winograd, pixels };

  // The copy in this layout, of `count` elements, which `pack(T*)` fills if there is none yet.
  template <class T, class F>
  const T* get(Layout layout, int64_t count, F pack) {
    const std::lock_guard lock(mutex_);
    for (const Copy& copy : copies_) {
      if (copy.layout == layout) return reinterpret_cast<const T*>(copy.memory.data());
    }
    std::list<Copy> fresh;
    T* const data = reinterpret_cast<T*>(fresh.emplace_back(layout, count * sizeof(T)).memory.data());
    pack(data);
    copies_.splice(copies_.end(), fresh);
    return data;
  }

 private:
  struct Copy {
    Copy(Layout layout, int64_t bytes) : layout(layout), memory(bytes) {}
    Layout layout;
    Scratch<char> memory;
  };

  std::mutex mutex_;
  std::list<Copy> copies_;
};

// A weight that is packed for one call: into `kept` if that is not null, and otherwise into memory of its own.
template <class T>
class Packing {
 public:
  template <class F>
  Packing(PackedWeight* kept, PackedWeight::Layout layout, int64_t count, F pack) {
    if (kept) {
      data_ = kept->get<T>(layout, count, pack);
    } else {
      pack(own_.emplace(count).data());
      data_ = own_->data();
    }
  }

  const T& operator[](int64_t index) const { return data_[index]; }

 private:
  std::optional<Scratch<T>> own_;
  const T* data_;
};

}  // namespace tt
