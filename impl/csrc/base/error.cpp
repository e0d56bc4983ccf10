#include "base/error.h"

#include <cstdio>

#include "base/dtype.h"

namespace tt {

void Text::append_to(std::string& message) const {
  switch (kind_) {
    case kChars:
      message += static_cast<const char*>(pointer_);
      break;
    case kView:
      message.append(static_cast<const char*>(pointer_), integer_);
      break;
    case kInteger:
      message += std::to_string(integer_);
      break;
    case kReal: {
      char digits[32];
      std::snprintf(digits, sizeof digits, "%.9g", real_);
      message += digits;
      break;
    }
    case kDims: {
      const Dims& dims = *static_cast<const Dims*>(pointer_);
      message += '(';
      for (int64_t i = 0; i < dims.size(); ++i) message += (i ? ", " : "") + std::to_string(dims[i]);
      message += dims.size() == 1 ? ",)" : ")";
      break;
    }
    case kDType:
      message += dtype_name(static_cast<DType>(integer_));
  }
}

std::string join(std::initializer_list<Text> parts) {
  std::string message;
  for (const Text& part : parts) part.append_to(message);
  return message;
}

void throw_error(ErrorType type, std::initializer_list<Text> parts) { throw Error{type, join(parts)}; }

}  // namespace tt
