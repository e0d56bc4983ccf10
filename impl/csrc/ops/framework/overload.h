// What the registry keeps of each op.
#pragma once

#include "ops/framework/registry.h"

namespace tt {

inline constexpr int kMaxParameters = 32;

class Pointwise;

struct Parameter {
  Object name;
  ArgType type;
  Object fallback;
};

// One declaration of an op. It lives as long as the process.
struct Overload {
  std::string name;
  std::string result_fields;  // "values indices"
  uint32_t forms = 0;
  std::string kind;
  // From the kind. The interpreters are not handed the first two, and vmap is always handed the last.
  bool is_question = false, is_composite = false, is_random = false;
  Object description;  // what the interpreters know it by

  // A native one.
  std::string signature;
  std::vector<ArgType> types;
  ArgType result;
  Thunk thunk = nullptr;
  const void* target = nullptr;
  bool takes_into = false;
  const Pointwise* functor = nullptr;

  // A Python one: what runs, and the function whose parameters that has.
  Object function, body;

  Object derivative;  // from Python, for either kind

  // Read from the signature at the first call, which keeps the import quick.
  bool is_read = false;
  bool binds_itself = false;
  std::vector<Parameter> parameters;
  int64_t positional = 0, dtype_parameter = -1;
  Object keyword_names, result_class;

  void read();
  bool has(uint32_t form) const { return (forms & form) == form; }
};

struct CallableFields {
  struct Entry {
    Overload* overload;
    bool inplace;
  };

  std::string key;  // "add", "Tensor.add_", "linalg.inv"
  std::vector<Entry> entries;
  const CallableFields* original = this;  // differs for an alias, which follows the original's entries
  bool is_method = false;
  bool is_operator = false;  // gives NotImplemented for arguments that it does not take
  bool is_private = false;   // an interpreter's: it takes one overload's arguments, all by position
};

struct CallableHeader {
  PyObject head;
  vectorcallfunc vectorcall;
};

// One form of an op, as a Python function or method.
struct Callable : CallableHeader, CallableFields {};

// Defined in python/callable_type.cpp.
Callable* new_callable(std::string key);

// registry.cpp
void declare_families();
Callable* find_callable(std::string_view key);
Object registry_dict();
Callable* declare_overload(Overload* overload);
void declare_alias(const std::string& key, std::string_view original, bool is_operator = false);
// The Python derivative of the op's latest overload, which becomes `fresh` if it has none.
Object derivative_of(std::string_view name, const Object& fresh);

// interpreting.cpp
void set_interpreter(const Object& interpret);
const Object& described(Overload& overload);
Object interpret(Overload& overload, Span<PyObject*> arguments, bool inplace);

// python/binder.cpp. Keyword-only arguments go by position, and __torch_function__ is not asked.
Object call_internal(Callable& callable, Span<PyObject*> arguments);

}  // namespace tt
