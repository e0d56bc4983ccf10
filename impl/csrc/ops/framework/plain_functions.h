// Functions of torchtwin._C that are not ops.
#pragma once

#include "core/convert.h"

namespace tt {

// A plain function, outside the registry and unseen by __torch_function__. It takes positional arguments only; a method
// gets `self` as the first.
template <bool is_method, class F, class Result, class... Args>
PyMethodDef plain_function(const char* name, Result (*)(Args...)) {
  const auto run = [](PyObject* self, PyObject* const* given, Py_ssize_t count) {
    return guarded([&] {
      require<TypeError>(count + is_method == sizeof...(Args), "expected ", sizeof...(Args) - is_method,
                         " arguments, got ", count);
      return [&]<size_t... i>(std::index_sequence<i...>) {
        if constexpr (std::is_void_v<Result>)
          return F()(from_python<std::decay_t<Args>>(is_method && !i ? self : given[i - is_method])...), none();
        else
          return to_python(F()(from_python<std::decay_t<Args>>(is_method && !i ? self : given[i - is_method])...));
      }(std::index_sequence_for<Args...>());
    });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+run)), METH_FASTCALL, nullptr};
}

template <class F>
PyMethodDef function(const char* name, F body) {
  return plain_function<false, F>(name, +body);
}

template <class F>
PyMethodDef method(const char* name, F body) {
  return plain_function<true, F>(name, +body);
}

// Puts them into the module. Defined in python/module.cpp.
void add_functions(PyMethodDef* functions);

}  // namespace tt
