// Calling an op by its name. Any layer may do so; the binder, in python/binder.cpp, carries the call out.
#pragma once

#include "core/convert.h"

namespace tt {

// Calls any op, native or Python, by name: call("where", mask, a, 0.0), call("Tensor.index_add_", ...).
// Keyword-only parameters are passed by position here.
Object call_registered(std::string_view name, Span<Object> arguments);
template <class Result = Tensor, class... Args>
Result call(std::string_view name, const Args&... arguments) {
  return from_python<Result>(call_registered(name, {to_python(arguments)...}).ptr());
}

}  // namespace tt
