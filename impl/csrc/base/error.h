// Errors that reach Python as the exception of the same name. They may be thrown without the GIL.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "base/small_vector.h"

namespace tt {

enum class DType : uint8_t;

enum ErrorType { RuntimeError, ValueError, TypeError, IndexError, NotImplementedError, OverflowError };

struct Error {
  ErrorType type;
  std::string message;
};

// One piece of a message. It is only formatted if the message is needed.
class Text {
 public:
  Text(const char* text) : kind_(kChars), pointer_(text) {}
  Text(std::string_view text) : kind_(kView), pointer_(text.data()), integer_(text.size()) {}
  Text(const std::string& text) : Text(std::string_view(text)) {}
  Text(std::integral auto value) : kind_(kInteger), integer_(value) {}
  Text(double value) : kind_(kReal), real_(value) {}
  Text(const Dims& dims) : kind_(kDims), pointer_(&dims) {}
  Text(DType dtype) : kind_(kDType), integer_(static_cast<int>(dtype)) {}

  void append_to(std::string& message) const;

 private:
  enum { kChars, kView, kInteger, kReal, kDims, kDType } kind_;
  const void* pointer_ = nullptr;
  union {
    int64_t integer_ = 0;
    double real_;
  };
};

std::string join(std::initializer_list<Text> parts);
[[noreturn, gnu::cold]] void throw_error(ErrorType type, std::initializer_list<Text> parts);

// fail<IndexError>("select: index ", index, " is outside shape ", sizes)
template <ErrorType type = RuntimeError, class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  throw_error(type, {Text(parts)...});
}

template <ErrorType type = RuntimeError, class... Parts>
[[gnu::always_inline]] inline void require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]]
    fail<type>(parts...);
}

}  // namespace tt
