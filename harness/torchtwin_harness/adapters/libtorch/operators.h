// ATen's operators by name. `at::sum(x, 0)` and `x.sum(0)` are calls of the dispatcher, and so are these.
#pragma once

#include <set>

#include "values.h"

inline const std::vector<c10::OperatorHandle>& overloads(const string& name) {
  static const auto table = [] {
    auto& dispatcher = c10::Dispatcher::singleton();
    auto names = dispatcher.getAllOpNames();
    std::sort(names.begin(), names.end(), [](auto& a, auto& b) { return a.overload_name < b.overload_name; });
    std::map<string, std::vector<c10::OperatorHandle>> found;
    for (const auto& each : names)
      if (auto op = dispatcher.findSchema(each); op && each.name.starts_with("aten::"))
        found[each.name.substr(6)].push_back(*op);
    return found;
  }();
  return find(table, name);
}

// The operator behind a name of Python's. A function that Python writes itself has none, even if the name is taken.
inline string operator_name(string path) {
  static const std::set<string> written_in_python = {
      "norm", "stft", "istft", "tensordot", "cdist", "meshgrid", "unique_consecutive", "einsum", "chain_matmul"};
  static const std::set<string> functional = {"avg_pool1d",
                                              "avg_pool2d",
                                              "avg_pool3d",
                                              "bilinear",
                                              "celu",
                                              "channel_shuffle",
                                              "conv1d",
                                              "conv2d",
                                              "conv3d",
                                              "conv_transpose1d",
                                              "conv_transpose2d",
                                              "conv_transpose3d",
                                              "cosine_similarity",
                                              "elu",
                                              "gelu",
                                              "glu",
                                              "hardshrink",
                                              "hardsigmoid",
                                              "hardswish",
                                              "leaky_relu",
                                              "linear",
                                              "max_pool1d",
                                              "max_pool2d",
                                              "max_pool3d",
                                              "mish",
                                              "one_hot",
                                              "pairwise_distance",
                                              "pdist",
                                              "pixel_shuffle",
                                              "pixel_unshuffle",
                                              "prelu",
                                              "relu",
                                              "relu6",
                                              "scaled_dot_product_attention",
                                              "selu",
                                              "silu",
                                              "softplus",
                                              "softshrink",
                                              "threshold"};
  if (written_in_python.count(path)) throw Unsupported(path + " is missing");
  if (path.starts_with("nn.functional.") && functional.count(path.substr(14))) return path.substr(14);
  if (path.starts_with("linalg.") || path.starts_with("special.") || path.starts_with("fft."))
    path[path.find('.')] = '_';
  return path;
}

// An argument as the schema's type. `size` is the length to which a lone integer is repeated, as in `int[2]`.
inline c10::IValue convert(const Json& value, const c10::TypePtr& type, int size, string& text) {
  using Kind = c10::TypeKind;
  text = source(value);
  switch (type->kind()) {
    case Kind::OptionalType:
      return value.kind == Json::Null ? c10::IValue() : convert(value, type->containedType(0), size, text);
    case Kind::TensorType:
      return as_tensor(value);
    case Kind::IntType:
    case Kind::SymIntType:
      return as_integer(value);
    case Kind::FloatType:
      text += is_integer(value) && value.kind == Json::Number ? ".0" : "";
      return as_double(value);
    case Kind::BoolType:
      expect(value.kind == Json::Bool, "a bool");
      return value.is_true();
    case Kind::StringType:
      expect(value.kind == Json::String, "a string");
      return value.text;
    case Kind::NumberType:
      if (value.is("complex"))
        return c10::complex<double>(as_double(value["value"].items[0]), as_double(value["value"].items[1]));
      if (value.kind == Json::Bool) return value.is_true();
      return is_integer(value) ? c10::IValue(as_integer(value)) : c10::IValue(as_double(value));
    case Kind::ScalarTypeType:
      expect(value.is("name"), "a dtype");
      return find(kDtypes, digits(value)).first;
    case Kind::MemoryFormatType:
      expect(value.is("name"), "a memory format");
      return find(kFormats, digits(value)).first;
    case Kind::ListType: {
      auto element = type->containedType(0)->kind();
      if (element == Kind::TensorType && value.kind == Json::List) return c10::fmap(value.items, as_tensor);
      expect(element == Kind::IntType || element == Kind::SymIntType, "of a type that the worker knows");
      auto list = size && is_integer(value) ? std::vector(size, as_integer(value)) : as_integers(value);
      text = "std::vector<int64_t>{" + join(c10::fmap(list, [](int64_t n) { return std::to_string(n); })) + "}";
      return list;
    }
    default:
      throw Unsupported("the worker cannot pass a " + type->str());
  }
}

// The source of a default that has to be written out, since a later argument is given.
inline string default_source(const c10::Argument& parameter) {
  const auto& value = *parameter.default_value();
  if (value.isNone()) return "std::nullopt";
  if (value.isBool()) return bool_source(value.toBool());
  if (value.isString()) return quote(value.toStringRef());
  if (value.isIntList()) return "std::vector<int64_t>{" + c10::Join(", ", value.toIntVector()) + "}";
  if (parameter.real_type()->kind() == c10::TypeKind::MemoryFormatType) return "at::MemoryFormat::Contiguous";
  return c10::str(value);
}

struct Binding {
  torch::jit::Stack stack;
  std::vector<string> sources;
  size_t self = 0;  // the place of a method's tensor, which in `where` is not the first
  size_t cost = 0;  // the overload that takes the arguments as they are, and needs the fewest defaults, costs the least
};

inline Binding bind(const c10::FunctionSchema& schema, std::vector<Json> args, const Json& kwargs, bool is_method) {
  const auto& parameters = schema.arguments();
  size_t positional = std::count_if(parameters.begin(), parameters.end(), [](auto& p) { return !p.kwarg_only(); });
  Binding binding{.cost = parameters.size()};
  if (is_method) {
    binding.self = schema.argumentIndexWithName("self").value_or(0);
    expect(binding.self < args.size(), "given");
    std::rotate(args.begin(), args.begin() + 1, args.begin() + 1 + binding.self);
  }
  // Python lets a shape be written out, as in `x.view(2, 3)`.
  size_t last = is_method;
  if (positional == last + 1 && args.size() > last && is_integer(args[last]) &&
      parameters[last].type()->kind() == c10::TypeKind::ListType) {
    Json shape{Json::List, "", {args.begin() + last, args.end()}};
    args.resize(last);
    args.push_back(shape);
    binding.cost += 100;
  }
  expect(args.size() <= positional, "left out");
  auto destinations = listed(kwargs["out"]);
  size_t named = !destinations.empty(), written = 0, shown = 0;
  for (const auto& parameter : parameters) {
    size_t index = binding.stack.size();
    string keyword = parameter.name() == "self" ? "input" : parameter.name();
    const Json* value = index < args.size() ? &args[index] : nullptr;
    if (parameter.is_out()) {
      expect(written < destinations.size(), "given for each result");
      value = &destinations[written++];
    } else if (!value && std::count(kwargs.keys.begin(), kwargs.keys.end(), keyword)) {
      value = &kwargs[keyword];
      ++named;
    }
    expect(value || parameter.default_value(), "given");
    string text = value ? "" : default_source(parameter);
    binding.stack.push_back(value ? convert(*value, parameter.real_type(), parameter.N().value_or(0), text)
                                  : *parameter.default_value());
    binding.sources.push_back(text);
    if (value) shown = index + 1;
  }
  expect(named == kwargs.keys.size() && written == destinations.size(), "known");
  // The C++ overload that takes a factory's options one by one has no defaults.
  bool has_options = shown > 0 && schema.argumentIndexWithName("pin_memory") && parameters[shown - 1].kwarg_only();
  if (!has_options) binding.sources.resize(shown);
  return binding;
}

inline Answer results(const c10::FunctionSchema& schema, const torch::jit::Stack& stack) {
  const auto& returns = schema.returns();
  if (stack.size() == 1 && returns[0].real_type()->kind() == c10::TypeKind::ScalarTypeType)
    return tagged("name", dtype_name(stack[0].toScalarType()));
  if (stack.size() < 2) return stack.empty() ? "null" : answer(stack[0]);
  bool named = !returns[0].name().empty();
  std::vector<Answer> items;
  for (size_t i = 0; i < stack.size(); ++i) {
    Answer item = answer(stack[i], "std::get<" + std::to_string(i) + ">($0)");
    items.push_back(named ? "[" + quote(returns[i].name()) + ", " + item + "]" : item);
  }
  return named ? tagged("fields", "[" + join(items) + "]") : "[" + join(items) + "]";
}

// Calls the overload that fits the arguments best. A method's first argument is its tensor.
inline Answer dispatch(const string& name, const std::vector<Json>& args, const Json& kwargs, bool is_method) {
  const c10::OperatorHandle* best = nullptr;
  Binding binding;
  for (const auto& op : overloads(name)) {
    try {
      Binding other = bind(op.schema(), args, kwargs, is_method);
      if (!best || other.cost < binding.cost) std::tie(best, binding) = std::pair(&op, std::move(other));
    } catch (const Unsupported&) {
    }
  }
  if (!best) throw Unsupported("no overload of " + name + " takes these arguments");
  auto& sources = binding.sources;
  string callee = "at::" + name + (kwargs["out"].kind == Json::Null ? "" : "_outf");
  if (is_method) {
    callee = sources[binding.self] + "." + name;
    sources.erase(sources.begin() + binding.self);
  }
  announce(callee + "(" + join(sources) + ")");
  best->callBoxed(binding.stack);
  return results(best->schema(), binding.stack);
}
