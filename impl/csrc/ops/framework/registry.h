// The registry of ops. A native op is a C++ function beside its signature:
//
//   const Family family([] { def("narrow(input, dim, start, length)", narrow, kFunction | kMethod); });
//
// Names and defaults come from the signature, types from the function. See docs/adding-an-op.md.
#pragma once

#include <tuple>

#include "core/interception.h"

namespace tt {

// In step with torchtwin._ops.registry.
enum Form : uint32_t {
  kFunction = 1,                  // torch.name, or in the namespace that a dotted name gives
  kMethod = 2,                    // Tensor.name
  kInplace = 4,                   // Tensor.name_
  kInplaceFunction = 8,           // torch.name_
  kOut = 16,                      // out=, of the result's dtype
  kOutCasts = 32 | kOut,          // out=, of any dtype that the result can be cast to
  kFactory = 64,                  // device=, layout=, requires_grad= and pin_memory=
  kAnyTensor = 128,               // is given meta tensors and lazy conjugates as they are
  kView = 256 | kAnyTensor,       // gives a view; its in-place form changes the tensor's geometry
  kAnyLayout = 512 | kAnyTensor,  // is given sparse tensors too
  kCommon = kFunction | kMethod,
  kAllForms = kCommon | kInplace | kOutCasts,
};

// A last parameter of this type lets an op write straight into `out=`, or into its input for the in-place form.
// Other ops get those forms by a copy.
struct Into {
  Tensor tensor;
  bool inplace = false;
};

struct Overload;
using Thunk = Object (*)(const void* target, PyObject* const* arguments, const Into& into);

class Declaration {
 public:
  explicit Declaration(Overload* overload) : overload_(overload) {}
  // The same forms under another name; a dotted name gets only the function.
  Declaration alias(const char* name) const;
  // Serves a Python operator, such as "__add__"; with `inplace`, the augmented one too.
  Declaration as_operator(const char* name, const char* inplace = nullptr) const;
  // Tells the transforms what sort of op it is, such as "along linear". docs/adding-an-op.md has the words.
  Declaration kind(const char* words) const;
  Overload& overload() const { return *overload_; }

 private:
  Overload* overload_;
};

Declaration declare_native(const char* signature, Span<ArgType> types, ArgType result, Thunk thunk, const void* target,
                           bool takes_into, uint32_t forms);

template <class T>
decltype(auto) argument(PyObject* const* arguments, size_t index, const Into& into) {
  if constexpr (std::is_same_v<T, Into>)
    return (into);
  else
    return Convert<T>::from(arguments[index]);
}

template <>
struct Convert<Into> {
  static constexpr ArgType type{Kind::Any};
};

// Overloads of one name are tried in the order of their declaration.
template <class Result, class... Args>
Declaration def(const char* signature, Result (*function)(Args...), uint32_t forms) {
  constexpr bool takes_into = (std::is_same_v<std::decay_t<Args>, Into> || ...);
  static constexpr ArgType types[] = {Convert<std::decay_t<Args>>::type..., {}};
  const Thunk thunk = [](const void* target, PyObject* const* arguments, const Into& into) {
    return [&]<size_t... i>(std::index_sequence<i...>) {
      const auto native = reinterpret_cast<Result (*)(Args...)>(const_cast<void*>(target));
      if constexpr (std::is_void_v<Result>)
        return native(argument<std::decay_t<Args>>(arguments, i, into)...), none();
      else
        return to_python(native(argument<std::decay_t<Args>>(arguments, i, into)...));
    }(std::index_sequence_for<Args...>());
  };
  return declare_native(signature, {types, sizeof...(Args) - takes_into}, Convert<std::decay_t<Result>>::type, thunk,
                        reinterpret_cast<const void*>(function), takes_into, forms);
}

// For a lambda without captures.
template <class Lambda, class = decltype(+std::declval<Lambda>())>
Declaration def(const char* signature, Lambda lambda, uint32_t forms) {
  return def(signature, +lambda, forms);
}

// Its function runs once, as the module loads.
struct Family {
  explicit Family(void (*declare)());
};

// Puts a type or another object into torchtwin._C. For use in a Family.
void add_to_module(const char* name, PyObject* object);

// Makes `out` ready for a result of this shape and dtype: checks it, and resizes it if need be.
// An empty `strides` stands for contiguous ones.
void prepare_out(std::string_view op, const Tensor& out, const Dims& sizes, const Dims& strides, DType dtype,
                 bool casts);

}  // namespace tt
