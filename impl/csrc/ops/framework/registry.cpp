#include <unordered_map>

#include "ops/framework/overload.h"

namespace tt {
namespace {

// Both outlive the interpreter, so neither is ever destroyed.
std::vector<void (*)()>& families() {
  static auto& all = *new std::vector<void (*)()>;
  return all;
}

std::unordered_map<std::string_view, Callable*>& callables() {
  static auto& all = *new std::unordered_map<std::string_view, Callable*>;
  return all;
}

std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

Callable& callable_for(const std::string& key) {
  if (Callable* found = find_callable(key)) return *found;
  Callable* made = new_callable(key);
  callables()[made->key] = made;
  if (made->is_method)
    check_status(PyObject_SetAttrString(reinterpret_cast<PyObject*>(tensor_type), last_part(key).c_str(), &made->head));
  return *made;
}

// The key of one form of the op called `name`.
std::string key_of(const std::string& name, Form form) {
  const std::string key = form == kMethod || form == kInplace ? "Tensor." + last_part(name) : name;
  return form == kInplace || form == kInplaceFunction ? key + "_" : key;
}

constexpr Form kCallableForms[] = {kFunction, kMethod, kInplace, kInplaceFunction};

}  // namespace

Family::Family(void (*declare)()) { families().push_back(declare); }

void declare_families() {
  for (auto declare : families()) declare();
}

Callable* find_callable(std::string_view key) {
  const auto found = callables().find(key);
  return found == callables().end() ? nullptr : found->second;
}

Object registry_dict() {
  Object dict = Object::take(PyDict_New());
  for (const auto& [key, callable] : callables())
    check_status(PyDict_SetItemString(dict.ptr(), callable->key.c_str(), &callable->head));
  return dict;
}

Callable* declare_overload(Overload* overload) {
  Callable* first = nullptr;
  for (Form form : kCallableForms) {
    if (!overload->has(form)) continue;
    Callable& callable = callable_for(key_of(overload->name, form));
    if (callable.original != &callable) callable.entries = std::exchange(callable.original, &callable)->entries;
    callable.entries.push_back({overload, form == kInplace || form == kInplaceFunction});
    if (!first) first = &callable;
  }
  require(first, overload->name, " is declared with no form");
  return first;
}

void declare_alias(const std::string& key, std::string_view original, bool is_operator) {
  const Callable* source = find_callable(original);
  require(source, "cannot make ", key, " an alias of ", original, ", which is not declared");
  Callable& callable = callable_for(key);
  require(callable.entries.empty(), "cannot make ", key, " an alias, since it is declared itself");
  callable.original = source->original;
  callable.is_operator = is_operator;
}

Object derivative_of(std::string_view name, const Object& fresh) {
  const Callable* callable = find_callable(name);
  if (!callable) callable = find_callable(join({"Tensor.", name}));
  require(callable, "cannot give a derivative to ", name, ", which is not declared");
  Object& derivative = callable->original->entries.back().overload->derivative;
  return derivative ? derivative : derivative = fresh;
}

Declaration Declaration::alias(const char* name) const {
  for (Form form : kCallableForms) {
    const bool is_dotted = std::string_view(name).find('.') != std::string_view::npos;
    if (overload_->has(form) && (form == kFunction || !is_dotted))
      declare_alias(key_of(name, form), key_of(overload_->name, form));
  }
  return *this;
}

Declaration Declaration::as_operator(const char* name, const char* inplace) const {
  declare_alias(key_of(name, kMethod), key_of(overload_->name, overload_->has(kMethod) ? kMethod : kFunction), true);
  if (inplace) declare_alias(key_of(inplace, kMethod), key_of(overload_->name, kInplace), true);
  return *this;
}

Declaration Declaration::kind(const char* words) const {
  const std::string& kind = overload_->kind = words;
  overload_->is_question = kind == "question";
  overload_->is_composite = overload_->is_question || (overload_->thunk && kind == "composite");
  overload_->is_random = kind.find("random") != kind.npos;
  return *this;
}

Declaration declare_native(const char* signature, Span<ArgType> types, ArgType result, Thunk thunk, const void* target,
                           bool takes_into, uint32_t forms) {
  auto* overload = new Overload;
  const std::string& text = overload->signature = signature;
  overload->name = text.substr(0, text.find('('));
  if (const size_t arrow = text.find(") -> ("); arrow != text.npos)
    for (char c : text.substr(arrow + 6))
      if (c != ',' && c != ')') overload->result_fields += c;
  overload->forms = forms;
  overload->types.assign(types.begin(), types.end());
  overload->result = result;
  overload->thunk = thunk;
  overload->target = target;
  overload->takes_into = takes_into;
  declare_overload(overload);
  return Declaration(overload);
}

}  // namespace tt
