#include "base/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>

namespace tt {
namespace {

#ifdef TT_SANITIZE
constexpr bool kCaching = false;  // The sanitizer must see each block's true size and lifetime.
#else
constexpr bool kCaching = true;
#endif

constexpr size_t kAlignment = 64;
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kLargestRequest = size_t{1} << 56;
constexpr size_t kLargestSmallBlock = 4096;
constexpr size_t kSmallBytesPerThread = 2 * kMiB;
constexpr size_t kSmallestMapping = kMiB;
constexpr size_t kHugePage = 2 * kMiB;
constexpr size_t kLargestCachedBlock = 256 * kMiB;
constexpr size_t kMostCachedBytes = 512 * kMiB;
// The cache may raise the process's peak by this much, plus an eighth.
constexpr size_t kPeakAllowance = 16 * kMiB;

void* from_heap(size_t bytes) {
  void* block;
  return posix_memalign(&block, kAlignment, bytes) == 0 ? block : nullptr;
}

// Large blocks are mapped on their own, at a huge page's boundary: faulting in small pages costs ten times as much.
void* from_system(size_t bytes) {
  if (bytes < kSmallestMapping) return from_heap(bytes);
  void* mapping = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  char* block = static_cast<char*>(mapping) + lead;
  if (lead) munmap(mapping, lead);
  munmap(block + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void to_system(void* block, size_t bytes) {
  if (bytes < kSmallestMapping) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

// Small blocks: each thread keeps its own lists, one for each multiple of the alignment, and takes no lock.
struct SmallCache {
  struct Block {
    Block* next;
  };

  static size_t units(size_t bytes) { return bytes ? (bytes + kAlignment - 1) / kAlignment : 1; }

  void clear() {
    for (Block*& list : lists) {
      while (Block* block = list) {
        list = block->next;
        std::free(block);
      }
    }
    bytes = 0;
  }

  Block* lists[kLargestSmallBlock / kAlignment + 1];
  size_t bytes;
  size_t capacity;  // Zero until the thread has arranged to clear the lists when it ends, and again after that.
  bool opened;
};

// Having no destructor, this is reached without a guard.
thread_local SmallCache small_cache;

[[gnu::noinline]] void open_small_cache() {
  thread_local struct Closer {
    Closer() { small_cache.capacity = kSmallBytesPerThread; }
    ~Closer() {
      small_cache.capacity = 0;
      small_cache.clear();
    }
  } closer;
  small_cache.opened = true;
}

// Larger blocks: shared by all threads, in eight sizes per doubling. The one unused for longest is dropped first.
class LargeCache {
 public:
  static size_t rounded(size_t bytes) {
    const size_t step = bytes > kLargestCachedBlock ? kHugePage : std::bit_floor(bytes) / 8;
    return (bytes + step - 1) & ~(step - 1);
  }

  void* take(size_t bytes) {
    {
      std::lock_guard lock(mutex);
      if (Block* block = bytes <= kLargestCachedBlock ? by_size_[size_class(bytes)].first : nullptr) {
        unlink(block);
        note_use(bytes);
        return block;
      }
      const size_t peak = std::max(peak_, live_ + bytes);
      shrink_to(peak + peak / 8 + kPeakAllowance - (live_ + bytes));
    }
    void* block = from_system(bytes);
    if (block) {
      std::lock_guard lock(mutex);
      note_use(bytes);
    }
    return block;
  }

  void give(void* memory, size_t bytes) {
    std::lock_guard lock(mutex);
    live_ -= bytes;
    if (bytes > kLargestCachedBlock) return to_system(memory, bytes);
    Block* block = new (memory) Block{{}, {}, bytes};
    by_size_[size_class(bytes)].push(block, &Block::size_links);
    by_age_.push(block, &Block::age_links);
    cached += bytes;
    shrink_to(kMostCachedBytes);
  }

  void shrink_to(size_t limit) {
    while (cached > limit) {
      Block* oldest = by_age_.last;
      unlink(oldest);
      to_system(oldest, oldest->bytes);
    }
  }

  std::mutex mutex;
  size_t cached = 0;

 private:
  // A free block holds its own bookkeeping.
  struct Block {
    struct Links {
      Block *previous, *next;
    } size_links, age_links;
    size_t bytes;
  };

  struct List {
    void push(Block* block, Block::Links Block::* links) {
      block->*links = {nullptr, first};
      (first ? (first->*links).previous : last) = block;
      first = block;
    }

    void remove(Block* block, Block::Links Block::* links) {
      const auto [previous, next] = block->*links;
      (previous ? (previous->*links).next : first) = next;
      (next ? (next->*links).previous : last) = previous;
    }

    Block *first = nullptr, *last = nullptr;
  };

  static size_t size_class(size_t bytes) {
    const size_t width = std::bit_width(bytes);
    return width * 8 + (bytes >> (width - 4) & 7);
  }

  void unlink(Block* block) {
    by_size_[size_class(block->bytes)].remove(block, &Block::size_links);
    by_age_.remove(block, &Block::age_links);
    cached -= block->bytes;
  }

  void note_use(size_t bytes) {
    live_ += bytes;
    peak_ = std::max(peak_, live_);
  }

  List by_size_[(std::bit_width(kLargestCachedBlock) + 1) * 8];
  List by_age_;
  size_t live_ = 0, peak_ = 0;
};

// Never destroyed, since tensors may be freed after static destructors have run.
LargeCache& large_cache() {
  static LargeCache* cache = [] {
    const auto unlock = [] { large_cache().mutex.unlock(); };
    pthread_atfork([] { large_cache().mutex.lock(); }, unlock, unlock);
    return new LargeCache;
  }();
  return *cache;
}

[[gnu::noinline]] void* allocate_slowly(size_t bytes) {
  if (bytes > kLargestRequest) throw std::bad_alloc();
  const auto attempt = [bytes] {
    if (!kCaching) return from_heap(std::max<size_t>(bytes, 1));
    if (bytes <= kLargestSmallBlock) return from_heap(SmallCache::units(bytes) * kAlignment);
    return large_cache().take(LargeCache::rounded(bytes));
  };
  if (void* block = attempt()) return block;
  empty_cache();
  if (void* block = attempt()) return block;
  throw std::bad_alloc();
}

}  // namespace

void* allocate(size_t bytes) {
  if (kCaching && bytes <= kLargestSmallBlock) {
    SmallCache& cache = small_cache;
    const size_t units = SmallCache::units(bytes);
    if (SmallCache::Block* block = cache.lists[units]) {
      cache.lists[units] = block->next;
      cache.bytes -= units * kAlignment;
      return block;
    }
  }
  return allocate_slowly(bytes);
}

void deallocate(void* block, size_t bytes) noexcept {
  if (!block) return;
  if (!kCaching) return std::free(block);
  if (bytes > kLargestSmallBlock) return large_cache().give(block, LargeCache::rounded(bytes));
  SmallCache& cache = small_cache;
  if (cache.bytes >= cache.capacity) {
    if (!cache.opened) open_small_cache();
    return std::free(block);
  }
  const size_t units = SmallCache::units(bytes);
  cache.lists[units] = new (block) SmallCache::Block{cache.lists[units]};
  cache.bytes += units * kAlignment;
}

size_t cached_bytes() {
  std::lock_guard lock(large_cache().mutex);
  return large_cache().cached + small_cache.bytes;
}

void empty_cache() {
  small_cache.clear();
  std::lock_guard lock(large_cache().mutex);
  large_cache().shrink_to(0);
}

}  // namespace tt
