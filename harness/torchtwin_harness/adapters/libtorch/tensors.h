// A tensor's attributes, indexing and autograd: what the C++ API has beside its operators.
#pragma once

#include "operators.h"

inline Answer make_tensor(const Json& request) {
  auto dtype = find(kDtypes, request["dtype"].text).first, carrier = dtype == at::kBFloat16 ? at::kFloat : dtype;
  string bytes = from_base64(request["data"].text);
  auto shape = as_integers(request["shape"]);
  bool strided = request["strides"].kind == Json::List;
  std::vector<int64_t> storage = {int64_t(bytes.size() / c10::elementSize(carrier))};
  Tensor tensor = torch::from_blob(bytes.data(), strided ? storage : shape, carrier).to(dtype, false, /*copy=*/true);
  if (strided)
    tensor = tensor.as_strided(shape, as_integers(request["strides"]), as_integer(request["offset"])).detach();
  return keep(tensor.requires_grad_(request["requires_grad"].is_true()));
}

inline Answer read_tensor(const Json& request) {
  Tensor tensor = as_tensor(request["object"]);
  if (tensor.layout() != at::kStrided) throw Unsupported("the worker reads only strided tensors");
  string fields = "\"dtype\": " + dtype_name(tensor.scalar_type());
  if (as_bool(request["values"], true)) {
    auto carrier = tensor.scalar_type() == at::kBFloat16 ? at::kFloat : tensor.scalar_type();
    Tensor plain = torch::empty(tensor.sizes(), carrier).copy_(tensor.detach());
    fields += ", \"data\": \"" + to_base64(plain.data_ptr(), plain.nbytes()) + "\"";
  }
  return c10::str("{", fields, ", \"shape\": ", tensor.sizes(), ", \"strides\": ", tensor.strides(),
                  ", \"requires_grad\": ", bool_source(tensor.requires_grad()), "}");
}

inline Answer get_of_tensor(Call& call) {
  static const std::map<string, std::pair<string, c10::IValue (*)(const Tensor&)>> attributes = {
#define ATTRIBUTE(name, member)                                          \
  {                                                                      \
    #name, {                                                             \
      #member, [](const Tensor& t) -> c10::IValue { return t.member(); } \
    }                                                                    \
  }
      ATTRIBUTE(grad, grad),
      ATTRIBUTE(data, data),
      ATTRIBUTE(is_leaf, is_leaf),
      ATTRIBUTE(requires_grad, requires_grad),
      ATTRIBUTE(_version, _version),
      ATTRIBUTE(T, numpy_T),
      ATTRIBUTE(H, matrix_H),
      ATTRIBUTE(mT, mT),
      ATTRIBUTE(mH, mH),
#undef ATTRIBUTE
  };
  if (call.name == "real" || call.name == "imag") return dispatch(call.name, {call.self}, {}, false);
  if (attributes.count(call.name)) {
    const auto& [member, get] = attributes.at(call.name);
    call.spelt(source(call.self) + "." + member + "()");
    return answer(get(as_tensor(call.self)));
  }
  static const std::set<string> methods = {"backward", "register_hook", "cpu", "float", "double"};
  if (!methods.count(call.name)) overloads(operator_name(call.name));
  return R"({"$": "method"})";
}

inline void set_of_tensor(Call& call, const Json& value) {
  Tensor tensor = as_tensor(call.self);
  string self = source(call.self);
  if (call.name == "grad") {
    if (value.kind != Json::Null && !value.is("tensor")) throw std::invalid_argument("the compiler refuses this type");
    call.spelt(self + ".mutable_grad() = " + tensor_source(value));
    tensor.mutable_grad() = as_tensor_or_undefined(value);
  } else if (call.name == "data") {
    call.spelt(self + ".set_data(" + source(value) + ")");
    tensor.set_data(as_tensor(value));
  } else if (call.name == "requires_grad") {
    call.spelt(self + ".requires_grad_(" + source(value) + ")");
    tensor.requires_grad_(as_bool(value));
  } else {
    throw Unsupported("Tensor." + call.name + " cannot be set");
  }
}

inline at::indexing::TensorIndex as_index(const Json& key, string& text) {
  text = key.kind == Json::Null ? "None" : key.is("ellipsis") ? "Ellipsis" : key.is("slice") ? "" : source(key);
  if (key.kind == Json::Null) return at::indexing::None;
  if (key.is("ellipsis")) return at::indexing::Ellipsis;
  if (key.kind == Json::Bool) return key.is_true();
  if (key.is("tensor")) return as_tensor(key);
  if (key.kind == Json::List) {
    text = "torch::tensor(std::vector<int64_t>" + text + ")";
    return torch::tensor(as_integers(key));
  }
  if (!key.is("slice")) return as_integer(key);
  auto bounds = c10::fmap(key["value"].items, [](const Json& bound) {
    return bound.kind == Json::Null ? std::nullopt : std::optional<c10::SymInt>(as_integer(bound));
  });
  text = "Slice(" + join(c10::fmap(key["value"].items, source)) + ")";
  return at::indexing::Slice(bounds[0], bounds[1], bounds[2]);
}

inline Answer index_tensor(Call& call) {
  const Json& key = call.take("key");
  std::vector<at::indexing::TensorIndex> indices;
  std::vector<string> sources;
  for (const auto& part : key.kind == Json::List ? key.items : std::vector{key})
    indices.push_back(as_index(part, sources.emplace_back()));
  expect(!indices.empty(), "an index");
  if (call.name == "__getitem__") {
    call.spelt(source(call.self) + ".index({" + join(sources) + "})");
    return keep(as_tensor(call.self).index(indices));
  }
  const Json& value = call.take("value");
  call.spelt(source(call.self) + ".index_put_({" + join(sources) + "}, " + source(value) + ")");
  as_tensor(call.self).index_put_(indices, as_tensor(value));
  return "null";
}

struct HookHandle : Object {
  HookHandle(Tensor tensor, string name, unsigned position) : tensor(tensor), name(name), position(position) {}

  Answer method(Call& call) override {
    if (call.name != "remove") throw Unsupported(call.name + " is missing");
    call.spelt(name + ".remove_hook(" + source(call.self) + ")");
    tensor.remove_hook(position);
    return "null";
  }

  Tensor tensor;
  string name;
  unsigned position;
};

inline Answer method_of_tensor(Call& call) {
  // C++'s operators are these methods.
  static const std::map<string, string> operators = {{"__add__", "add"},
                                                     {"__radd__", "add"},
                                                     {"__iadd__", "add_"},
                                                     {"__sub__", "sub"},
                                                     {"__isub__", "sub_"},
                                                     {"__mul__", "mul"},
                                                     {"__rmul__", "mul"},
                                                     {"__imul__", "mul_"},
                                                     {"__truediv__", "div"},
                                                     {"__itruediv__", "div_"},
                                                     {"__mod__", "remainder"},
                                                     {"__pow__", "pow"},
                                                     {"__matmul__", "matmul"},
                                                     {"__neg__", "neg"},
                                                     {"__abs__", "abs"},
                                                     {"__invert__", "bitwise_not"},
                                                     {"__eq__", "eq"},
                                                     {"__ne__", "ne"},
                                                     {"__lt__", "lt"},
                                                     {"__le__", "le"},
                                                     {"__gt__", "gt"},
                                                     {"__ge__", "ge"},
                                                     {"__floordiv__", "floor_divide"}};
  Tensor tensor = as_tensor(call.self);
  const string &name = call.name, self = source(call.self);
  if (name == "__getitem__" || name == "__setitem__") return index_tensor(call);
  if (name == "backward") {
    const Json &gradient = call.take("gradient"), &retain = call.take("retain_graph");
    bool create = as_bool(call.take("create_graph"));
    const Json& inputs = call.take("inputs");
    auto wanted = as_tensors(inputs);
    std::vector sources = {tensor_source(gradient), source(retain), bool_source(create),
                           "std::vector<torch::Tensor>" + tensors_source(inputs)};
    sources.resize(inputs.kind != Json::Null             ? 4
                   : create || retain.kind != Json::Null ? 3
                                                         : gradient.kind != Json::Null);
    call.spelt(self + ".backward(" + join(sources) + ")");
    tensor.backward(as_tensor_or_undefined(gradient), as_optional_bool(retain), create,
                    inputs.kind == Json::Null ? std::nullopt : std::optional<at::TensorList>(wanted));
    return "null";
  }
  if (name == "register_hook") {
    const Json& hook = call.take("hook");
    expect(hook.is("function"), "a function of the program's");
    call.spelt(self + ".register_hook(" + source(hook) + ")");
    auto position =
        tensor.register_hook([function = digits(hook)](Tensor grad) { return call_back(function, {grad}); });
    return keep(std::make_shared<HookHandle>(tensor, self, position));
  }
  if (name == "cpu" || name == "float" || name == "double") {
    auto dtype = find(kDtypes, name == "float" ? "float32" : "float64");
    call.spelt(self + (name == "cpu" ? ".cpu()" : ".to(torch::" + dtype.second + ")"));
    return keep(name == "cpu" ? tensor.cpu() : tensor.to(dtype.first));
  }
  if (name == "stride" && call.args.empty()) {
    call.spelt(self + ".strides()");
    return answer(tensor.strides());
  }
  auto args = call.args;
  args.insert(args.begin(), call.self);
  if (name == "__rsub__") return dispatch("rsub", args, call.kwargs, false);
  return dispatch(operators.count(name) ? operators.at(name) : operator_name(name), args, call.kwargs, true);
}

inline Answer autograd_grad(Call& call) {
  const Json &outputs = call.take("outputs"), &inputs = call.take("inputs"), &upstream = call.take("grad_outputs");
  const Json& retain = call.take("retain_graph");
  bool create = as_bool(call.take("create_graph")), unused = as_bool(call.take("allow_unused"));
  call.spelt("torch::autograd::grad(" +
             join({tensors_source(outputs), tensors_source(inputs), tensors_source(upstream), source(retain),
                   bool_source(create), bool_source(unused)}) +
             ")");
  return answer(torch::autograd::grad(as_tensors(outputs), as_tensors(inputs), as_tensors(upstream),
                                      as_optional_bool(retain), create, unused));
}

inline Answer autograd_backward(Call& call) {
  const Json &roots = call.take("tensors"), &upstream = call.take("grad_tensors"), &retain = call.take("retain_graph");
  bool create = as_bool(call.take("create_graph"));
  call.spelt("torch::autograd::backward(" +
             join({tensors_source(roots), tensors_source(upstream), source(retain), bool_source(create)}) + ")");
  torch::autograd::backward(as_tensors(roots), as_tensors(upstream), as_optional_bool(retain), create);
  return "null";
}

struct NoGrad : Object {
  Answer method(Call& call) override {
    call.spelt(source(call.self) + (call.name == "__enter__" ? ".emplace()" : ".reset()"));
    if (call.name == "__enter__")
      guard.emplace();
    else
      guard.reset();
    return "null";
  }

  std::optional<torch::NoGradGuard> guard;
};

struct WeakTensor : Object {
  explicit WeakTensor(const Tensor& tensor) : weak(tensor.getIntrusivePtr()) {}

  Answer method(Call&) override { return keep(Tensor(weak.lock())); }

  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> weak;
};
