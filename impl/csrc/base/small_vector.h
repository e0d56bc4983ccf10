// A vector that keeps its first few items inline, and a read-only view of any run of items.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <new>
#include <utility>

namespace tt {

template <class T, int N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}
  explicit SmallVector(int64_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  SmallVector(const T* first, const T* last) { append(first, last); }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { destroy(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      destroy();
      take(other);
    }
    return *this;
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](int64_t i) { return data_[i]; }
  const T& operator[](int64_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    reserve(size_ + 1);
    new (data_ + size_++) T(std::move(value));
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() {
    while (size_) pop_back();
  }
  void resize(int64_t count, T value = T()) {
    reserve(count);
    while (size_ > count) pop_back();
    while (size_ < count) new (data_ + size_++) T(value);
  }
  void append(const T* first, const T* last) {
    reserve(size_ + (last - first));
    T* to = end();
    size_ += last - first;
    while (first != last) new (to++) T(*first++);
  }
  void insert(int64_t position, T value) {
    push_back(std::move(value));
    for (int64_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(int64_t position) {
    for (int64_t i = position + 1; i < size_; ++i) data_[i - 1] = std::move(data_[i]);
    pop_back();
  }
  void reserve(int64_t count) {
    if (count > capacity_) [[unlikely]]
      grow(count);
  }

  bool operator==(const SmallVector& other) const {
    if (size_ != other.size_) return false;
    for (int64_t i = 0; i < size_; ++i)
      if (!(data_[i] == other.data_[i])) return false;
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  [[gnu::noinline]] void grow(int64_t count) {
    if (count > INT32_MAX / 2) throw std::bad_alloc();
    const int32_t capacity = std::max<int64_t>(count, 2 * capacity_), size = size_;
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::uninitialized_move(begin(), end(), larger);
    destroy();
    data_ = larger, size_ = size, capacity_ = capacity;
  }
  void destroy() {
    clear();
    if (capacity_ != N) ::operator delete(data_);
    data_ = local(), capacity_ = N;
  }
  void take(SmallVector& other) {
    size_ = other.size_;
    if (other.capacity_ == N) {
      for (int i = 0; i < N && i < size_; ++i) new (data_ + i) T(std::move(other.data_[i]));
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.local());
      capacity_ = std::exchange(other.capacity_, N);
      other.size_ = 0;
    }
  }

  T* data_ = local();
  int32_t size_ = 0, capacity_ = N;
  alignas(T) unsigned char local_[N * sizeof(T)];
};

// For parameters only: a braced list that it views dies with the call.
template <class T>
class Span {
 public:
  Span() = default;
  Span(const T* data, int64_t size) : data_(data), size_(size) {}
  Span(const std::initializer_list<T>& items) : Span(std::data(items), items.size()) {}
  template <class Container, class = std::enable_if_t<std::is_same_v<typename Container::value_type, T>>>
  Span(const Container& items) : Span(items.data(), items.size()) {}

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](int64_t i) const { return data_[i]; }

 private:
  const T* data_ = nullptr;
  int64_t size_ = 0;
};

// Sizes, strides or a list of dimensions. Note that Dims(3) has three zeros and Dims{3} one three.
using Dims = SmallVector<int64_t, 5>;

}  // namespace tt
