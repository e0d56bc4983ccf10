// Values on their way in and out. Each argument also has its C++ source, from which a finding's script is made.
#pragma once

#include <torch/script.h>
#include <torch/torch.h>

#include <cstdio>
#include <map>

#include "json.h"

using std::string;
using torch::Tensor;
using Answer = string;  // JSON

struct Unsupported : std::runtime_error {
  using runtime_error::runtime_error;
};

inline FILE* answers;
inline bool transcribing = false;

inline void write_line(const string& line) {
  std::fprintf(answers, "%s\n", line.c_str());
  std::fflush(answers);
}

// Says what is about to run. It comes first, since the call may end the process.
inline void announce(const string& source) {
  if (transcribing) write_line("{\"source\": " + quote(source) + "}");
}

// A request's arguments. Whatever handles it takes those that it knows, and then calls `spelt`.
class Call {
 public:
  explicit Call(const Json& request)
      : name(request["name"].text), self(request["object"]), args(request["args"].items), kwargs(request["kwargs"]) {}

  // The next argument, by position or by keyword; null if there is none.
  const Json& take(const string& keyword) {
    if (position_ < args.size()) return args[position_++];
    named_ += std::count(kwargs.keys.begin(), kwargs.keys.end(), keyword);
    return kwargs[keyword];
  }

  const Json& take_keywords() {
    named_ = kwargs.keys.size();
    return kwargs;
  }

  // Refuses what is left over, and announces the call.
  void spelt(const string& source) const {
    if (position_ < args.size() || named_ < kwargs.keys.size()) throw Unsupported(name + " lacks an argument given");
    announce(source);
  }

  string name;
  const Json& self;
  std::vector<Json> args;
  const Json& kwargs;

 private:
  size_t position_ = 0, named_ = 0;
};

// Anything that the harness holds and that is no tensor.
struct Object {
  virtual ~Object() = default;
  virtual Answer method(Call& call) = 0;
  virtual Answer get(Call&) { return R"({"$": "method"})"; }
  virtual void set(Call& call, const Json&) { throw Unsupported(call.name + " cannot be set"); }
};

// By address, so that two handles to one tensor have one number.
inline std::map<int64_t, Tensor> tensors;
inline std::map<int64_t, std::shared_ptr<Object>> objects;

inline const std::map<string, std::pair<c10::ScalarType, string>> kDtypes = {
    {"bool", {at::kBool, "kBool"}},
    {"uint8", {at::kByte, "kUInt8"}},
    {"int8", {at::kChar, "kInt8"}},
    {"int16", {at::kShort, "kInt16"}},
    {"int32", {at::kInt, "kInt32"}},
    {"int64", {at::kLong, "kInt64"}},
    {"float16", {at::kHalf, "kFloat16"}},
    {"bfloat16", {at::kBFloat16, "kBFloat16"}},
    {"float32", {at::kFloat, "kFloat32"}},
    {"float64", {at::kDouble, "kFloat64"}},
    {"complex64", {at::kComplexFloat, "kComplexFloat"}},
    {"complex128", {at::kComplexDouble, "kComplexDouble"}},
};

inline const std::map<string, std::pair<c10::MemoryFormat, string>> kFormats = {
    {"contiguous_format", {c10::MemoryFormat::Contiguous, "Contiguous"}},
    {"preserve_format", {c10::MemoryFormat::Preserve, "Preserve"}},
    {"channels_last", {c10::MemoryFormat::ChannelsLast, "ChannelsLast"}},
    {"channels_last_3d", {c10::MemoryFormat::ChannelsLast3d, "ChannelsLast3d"}},
};

template <class Table>
const auto& find(const Table& table, const string& name) {
  auto found = table.find(name);
  if (found == table.end()) throw Unsupported(name + " is missing");
  return found->second;
}

// Arguments. What C++'s types would not let one write is unsupported.

inline void expect(bool fits, const string& kind) {
  if (!fits) throw Unsupported("an argument has to be " + kind);
}

inline bool is_integer(const Json& value) { return value.kind == Json::Number || value.is("int"); }
inline const string& digits(const Json& value) { return value.kind == Json::Map ? value["value"].text : value.text; }

inline int64_t as_integer(const Json& value) {
  expect(is_integer(value), "an integer");
  try {
    return std::stoll(digits(value));
  } catch (const std::out_of_range&) {
    throw Unsupported("an integer has to fit 64 bits");
  }
}

inline double as_double(const Json& value) {
  expect(is_integer(value) || value.is("float"), "a number");
  return std::strtod(digits(value).c_str(), nullptr);
}

inline bool as_bool(const Json& value, bool otherwise = false) {
  expect(value.kind == Json::Bool || value.kind == Json::Null, "a bool");
  return value.kind == Json::Null ? otherwise : value.is_true();
}

inline std::optional<bool> as_optional_bool(const Json& value) {
  return value.kind == Json::Null ? std::nullopt : std::optional(as_bool(value));
}

inline std::vector<int64_t> as_integers(const Json& value) {
  expect(value.kind == Json::List, "a list");
  return c10::fmap(value.items, as_integer);
}

inline Tensor as_tensor(const Json& value) {
  expect(value.is("tensor"), "a tensor");
  return tensors.at(std::stoll(digits(value)));
}

inline Tensor as_tensor_or_undefined(const Json& value) {
  return value.kind == Json::Null ? Tensor() : as_tensor(value);
}

// Python takes a tensor or None for a list of tensors.
inline std::vector<Json> listed(const Json& value) {
  return value.kind == Json::List || value.kind == Json::Null ? value.items : std::vector{value};
}

inline std::vector<Tensor> as_tensors(const Json& value) { return c10::fmap(listed(value), as_tensor_or_undefined); }

template <class T>
T& as_object(const Json& value) {
  auto* object = value.is("object") ? dynamic_cast<T*>(objects.at(std::stoll(digits(value))).get()) : nullptr;
  expect(object, "another kind of object");
  return *object;
}

// Sends a function's arguments to the harness, and serves requests until it has the result.
Tensor call_back(const string& function, const std::vector<Tensor>& args);

// Source

inline string source(const Json& value) {
  const string& text = digits(value);
  if (value.kind == Json::Null) return "std::nullopt";
  if (value.kind == Json::String) return quote(text);
  if (value.kind == Json::List) return "{" + join(c10::fmap(value.items, source)) + "}";
  if (value.is("complex")) return "c10::complex<double>" + source(value["value"]);
  if (value.is("float"))
    return text == "nan" ? "NAN" : text == "inf" ? "INFINITY" : text == "-inf" ? "-INFINITY" : text;
  if (value.is("int")) return text == "-9223372036854775808" ? "INT64_MIN" : "int64_t(" + text + ")";
  if (!value.is("name")) return value.kind == Json::Map ? value["source"].text : text;
  return kFormats.count(text) ? "at::MemoryFormat::" + kFormats.at(text).second
                              : "torch::" + find(kDtypes, text).second;
}

inline string tensor_source(const Json& value) { return value.kind == Json::Null ? "torch::Tensor()" : source(value); }
inline string tensors_source(const Json& value) { return "{" + join(c10::fmap(listed(value), tensor_source)) + "}"; }
inline string bool_source(bool value) { return value ? "true" : "false"; }

// Answers. `path` is the source of a part of the result, in which `$0` is the whole.

inline Answer tagged(const string& tag, const string& value, const string& path = "$0") {
  return "{\"$\": \"" + tag + "\", \"value\": " + value + (transcribing ? ", \"source\": " + quote(path) : "") + "}";
}

inline Answer keep(const Tensor& tensor, const string& path = "$0") {
  if (!tensor.defined()) return "null";
  auto number = reinterpret_cast<int64_t>(tensor.unsafeGetTensorImpl());
  tensors[number] = tensor;
  return tagged("tensor", std::to_string(number), path);
}

inline Answer keep(const std::shared_ptr<Object>& object) {
  auto number = reinterpret_cast<int64_t>(object.get());
  objects[number] = object;
  return tagged("object", std::to_string(number));
}

inline Answer dtype_name(c10::ScalarType dtype) {
  for (const auto& [name, entry] : kDtypes)
    if (entry.first == dtype) return quote(name);
  throw Unsupported(string("the worker lacks the dtype ") + c10::toString(dtype));
}

inline Answer answer(const c10::IValue& value, const string& path = "$0") {
  if (value.isNone()) return "null";
  if (value.isTensor()) return keep(value.toTensor(), path);
  if (value.isBool()) return bool_source(value.toBool());
  if (value.isInt()) return tagged("int", quote(std::to_string(value.toInt())));
  if (value.isDouble()) {
    char text[32];
    std::snprintf(text, sizeof text, "\"%.17g\"", value.toDouble());
    return tagged("float", text);
  }
  if (value.isComplexDouble()) {
    auto number = value.toComplexDouble();
    return tagged("complex", "[" + answer(number.real()) + ", " + answer(number.imag()) + "]");
  }
  if (!value.isList()) throw Unsupported("the worker cannot answer with a " + value.tagKind());
  std::vector<Answer> items;
  for (const auto& item : value.toListRef())
    items.push_back(answer(item, path + "[" + std::to_string(items.size()) + "]"));
  return "[" + join(items) + "]";
}
