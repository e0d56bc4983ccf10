// Reading an overload's parameters from its signature string or its Python function.
#include "ops/framework/overload.h"

namespace tt {
namespace {

Object interned(std::string_view name) { return Object::take(PyUnicode_InternFromString(std::string(name).c_str())); }

Object evaluate(std::string_view literal) {
  if (literal == "None") return none();
  if (literal == "True" || literal == "False") return to_python(literal == "True");
  const Object scope = Object::take(PyDict_New());
  return Object::take(PyRun_String(std::string(literal).c_str(), Py_eval_input, scope.ptr(), scope.ptr()));
}

// The parts between the commas of the first pair of parentheses.
std::vector<std::string_view> split_parameters(std::string_view signature) {
  std::vector<std::string_view> parts;
  for (size_t start = signature.find('(') + 1, i = start, depth = 1; depth > 0; ++i) {
    const char c = signature.at(i);
    depth += (c == '(' || c == '[') - (c == ')' || c == ']');
    if (depth > 1 || (depth == 1 && c != ',')) continue;
    if (i > start) parts.push_back(signature.substr(start, i - start));
    start = i + 2;
  }
  return parts;
}

void read_signature(const Overload& overload, std::vector<Parameter>& parameters, int64_t& positional) {
  for (std::string_view part : split_parameters(overload.signature)) {
    if (part == "*") {
      positional = parameters.size();
      continue;
    }
    require(parameters.size() < overload.types.size(), overload.signature, " has more parameters than its function");
    const size_t equals = part.find('=');
    parameters.push_back({interned(part.substr(0, part.find_first_of(":="))), overload.types[parameters.size()],
                          equals == part.npos ? Object() : evaluate(part.substr(equals + 1))});
  }
  require(parameters.size() == overload.types.size(), overload.signature, " has fewer parameters than its function");
}

void read_described(PyObject* described, std::vector<Parameter>& parameters, int64_t& positional) {
  for (PyObject* entry : items_of(described)) {
    const Span<PyObject*> fields = items_of(entry), fallback = items_of(fields[4]);
    if (fields[3] == Py_True && positional < 0) positional = parameters.size();
    parameters.push_back({interned(from_python<std::string_view>(fields[0])),
                          {static_cast<Kind>(from_python<int64_t>(fields[1])), fields[2] == Py_True},
                          Object::borrow(fallback.empty() ? nullptr : fallback[0])});
  }
}

}  // namespace

void Overload::read() {
  std::vector<Parameter> found;
  int64_t found_positional = -1;
  if (body) {
    const Object described = call_object(python_attribute("_ops.signatures", "parameters"), {body.ptr()});
    binds_itself = described.is_none();
    if (!binds_itself) read_described(described.ptr(), found, found_positional);
  } else {
    read_signature(*this, found, found_positional);
  }
  const int64_t count = found.size();
  require(count <= kMaxParameters, name, " has more than ", kMaxParameters, " parameters");
  if (found_positional < 0) found_positional = count;
  const Span<Parameter> keywords(found.data() + found_positional, count - found_positional);
  const Object names = keywords.empty() ? Object() : tuple_of(keywords, [](const Parameter& p) { return p.name; });
  const Object named = result_fields.empty() ? Object()
                                             : call_object(python_attribute("return_types", "_named"),
                                                           {to_python(name).ptr(), to_python(result_fields).ptr()});
  if (is_read) return;  // another thread got there while Python ran
  for (int64_t i = 0; i < count; ++i)
    if (PyUnicode_CompareWithASCIIString(found[i].name.ptr(), "dtype") == 0) dtype_parameter = i;
  for (const Parameter& parameter : found)
    is_random |= thunk && PyUnicode_CompareWithASCIIString(parameter.name.ptr(), "generator") == 0;
  parameters = std::move(found);
  positional = found_positional;
  keyword_names = names;
  result_class = named;
  is_read = true;
}

}  // namespace tt
