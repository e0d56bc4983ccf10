// torch::nn, torch::optim and torch::jit.
#pragma once

#include <set>

#include "values.h"

inline void assign(double& option, const Json& value) { option = as_double(value); }
inline void assign(int64_t& option, const Json& value) { option = as_integer(value); }
inline void assign(bool& option, const Json& value) { option = as_bool(value); }

inline void assign(string& option, const Json& value) {
  expect(value.kind == Json::String, "a string");
  option = value.text;
}

inline void assign(std::tuple<double, double>& option, const Json& value) {
  expect(value.items.size() == 2 && value.kind == Json::List, "a pair");
  option = {as_double(value.items[0]), as_double(value.items[1])};
}

template <class T>
void assign(std::optional<T>& option, const Json& value) {
  if (value.kind == Json::Null)
    option.reset();
  else
    assign(option.emplace(), value);
}

// Sets one of a layer's or an optimizer's options, and gives the source that does so.
template <class Options>
string set_option(Options& options, const string& name, const Json& value) {
#define OPTION(member)                          \
  if constexpr (requires { options.member(); }) \
    if (name == #member) return assign(options.member(), value), "." #member "(" + source(value) + ")";
  // clang-format off
  OPTION(lr) OPTION(eps) OPTION(weight_decay) OPTION(momentum) OPTION(dampening) OPTION(nesterov) OPTION(betas)
  OPTION(amsgrad) OPTION(lr_decay) OPTION(initial_accumulator_value) OPTION(alpha) OPTION(centered)
  OPTION(max_iter) OPTION(max_eval) OPTION(tolerance_grad) OPTION(tolerance_change) OPTION(history_size)
  OPTION(line_search_fn) OPTION(affine) OPTION(track_running_stats) OPTION(elementwise_affine) OPTION(bias) OPTION(p)
  // clang-format on
#undef OPTION
                  throw Unsupported("the option " + name + " is missing");
}

template <class Options>
string set_options(Options& options, const Json& kwargs) {
  string text;
  for (size_t i = 0; i < kwargs.keys.size(); ++i) text += set_option(options, kwargs.keys[i], kwargs.items[i]);
  return text;
}

struct Module : Object {
  explicit Module(std::shared_ptr<torch::nn::Module> module, std::function<Tensor(Tensor)> forward = {})
      : module(module), forward(forward) {}

  Answer get(Call& call) override {
    static const std::set<string> methods = {"zero_grad", "parameters", "named_parameters", "to", "float", "double"};
    if (methods.count(call.name)) return Object::get(call);
    if (!module->named_parameters(false).contains(call.name)) throw Unsupported("Module." + call.name + " is missing");
    call.spelt(source(call.self) + "->named_parameters(false)[" + quote(call.name) + "]");
    return keep(module->named_parameters(false)[call.name]);
  }

  void set(Call& call, const Json& value) override {
    string self = source(call.self), arguments = quote(call.name) + ", " + source(value);
    if (value.is("tensor")) {
      Tensor parameter = as_tensor(value);
      call.spelt(self + "->register_parameter(" + arguments + ", " + bool_source(parameter.requires_grad()) + ")");
      module->register_parameter(call.name, parameter, parameter.requires_grad());
    } else {
      call.spelt(self + "->register_module(" + arguments + ")");
      module->register_module(call.name, as_object<Module>(value).module);
    }
  }

  Answer method(Call& call) override {
    const string &name = call.name, self = source(call.self) + "->";
    if (name == "__call__" && forward) {
      const Json& input = call.take("input");
      call.spelt(self + "forward(" + source(input) + ")");
      return keep(forward(as_tensor(input)));
    }
    if (name == "parameters") {
      call.spelt(self + "parameters()");
      return answer(module->parameters());
    }
    if (name == "named_parameters") {
      call.spelt(self + "named_parameters()");
      std::vector<Answer> pairs;
      for (const auto& item : module->named_parameters())
        pairs.push_back("[" + quote(item.key()) + ", " + keep(item.value(), "$0[" + quote(item.key()) + "]") + "]");
      return "[" + join(pairs) + "]";
    }
    if (name == "zero_grad") {
      const Json& to_none = call.take("set_to_none");
      call.spelt(self + "zero_grad(" + to_none.text + ")");
      to_none.kind == Json::Null ? module->zero_grad() : module->zero_grad(as_bool(to_none));
    } else if (name == "to" || name == "float" || name == "double") {
      auto dtype = find(kDtypes, name == "to" ? digits(call.take("dtype")) : name == "float" ? "float32" : "float64");
      call.spelt(self + "to(torch::" + dtype.second + ")");
      module->to(dtype.first);
    } else {
      throw Unsupported("Module." + name + " is missing");
    }
    return "null";
  }

  std::shared_ptr<torch::nn::Module> module;
  std::function<Tensor(Tensor)> forward;
};

// A layer whose options are made from `kSizes` integers.
template <class Layer, class Options, size_t kSizes>
Answer make_layer(Call& call) {
  std::array<int64_t, kSizes> sizes;
  std::vector<string> sources;
  for (auto& size : sizes) sources.push_back(std::to_string(size = as_integer(call.take(""))));
  constexpr bool takes_shape = std::is_same_v<Layer, torch::nn::LayerNorm>;
  auto options = std::apply(
      [](auto... size) {
        if constexpr (takes_shape)
          return Options(std::vector{size...});
        else
          return Options(size...);
      },
      sizes);
  string kind = "torch::nn::" + call.name.substr(3), settings = set_options(options, call.take_keywords());
  call.spelt(kind + "(" + kind + "Options(" + (takes_shape ? "{" + sources[0] + "}" : join(sources)) + ")" + settings +
             ")");
  Layer layer(options);
  return keep(std::make_shared<Module>(layer.ptr(), [layer](Tensor input) mutable { return layer->forward(input); }));
}

template <class Kind, class Options>
struct Optimizer : Object {
  explicit Optimizer(Call& call) : kind("torch::optim::" + call.name.substr(6)) {
    const Json &params = call.take("params"), &kwargs = call.take_keywords();
    expect(params.kind == Json::List, "a list");
    settings = kind + "Options(";
    if constexpr (std::is_default_constructible_v<Options>) {
      defaults.emplace();
    } else {
      if (kwargs["lr"].kind == Json::Null) throw Unsupported(call.name + " has no default rate");
      defaults.emplace(as_double(kwargs["lr"]));
      settings += source(kwargs["lr"]);
    }
    settings += ")" + set_options(*defaults, kwargs);
    if (params.items.empty() || !params.items[0].is("dict")) {
      auto list = c10::fmap(params.items, as_tensor);
      call.spelt(kind + "(std::vector<torch::Tensor>" + source(params) + ", " + settings + ")");
      optimizer.emplace(list, *defaults);
      return;
    }
    std::vector<torch::optim::OptimizerParamGroup> groups;
    std::vector<string> sources;
    for (const auto& item : params.items) groups.push_back(group(item, sources.emplace_back()));
    call.spelt(kind + "(std::vector<torch::optim::OptimizerParamGroup>{" + join(sources) + "}, " + settings + ")");
    optimizer.emplace(groups, *defaults);
  }

  // A group's options are whole in C++, so they start as the optimizer's.
  torch::optim::OptimizerParamGroup group(const Json& dict, string& text) {
    expect(dict.is("dict"), "a dict");
    Options options = *defaults;
    string own = settings;
    Json params;
    for (const auto& pair : dict["value"].items) {
      if (pair.items[0].text == "params")
        params = pair.items[1];
      else
        own += set_option(options, pair.items[0].text, pair.items[1]);
    }
    expect(params.kind != Json::Null, "a group with parameters");
    text = "torch::optim::OptimizerParamGroup(" + tensors_source(params) + ", std::make_unique<" + kind + "Options>(" +
           own + "))";
    return {c10::fmap(listed(params), as_tensor), std::make_unique<Options>(options)};
  }

  Answer get(Call& call) override {
    if (call.name == "step" || call.name == "zero_grad" || call.name == "add_param_group") return Object::get(call);
    throw Unsupported("Optimizer." + call.name + " is missing");
  }

  Answer method(Call& call) override {
    string self = source(call.self) + "." + call.name;
    if (call.name == "step") {
      const Json& closure = call.take("closure");
      call.spelt(self + "(" + closure["source"].text + ")");
      torch::optim::Optimizer& base = *optimizer;
      if (closure.kind == Json::Null) return keep(base.step());
      return keep(base.step([&] { return call_back(digits(closure), {}); }));
    }
    if (call.name == "zero_grad") {
      const Json& to_none = call.take("set_to_none");
      call.spelt(self + "(" + to_none.text + ")");
      to_none.kind == Json::Null ? optimizer->zero_grad() : optimizer->zero_grad(as_bool(to_none));
    } else if (call.name == "add_param_group") {
      string text;
      auto added = group(call.take("param_group"), text);
      call.spelt(self + "(" + text + ")");
      optimizer->add_param_group(added);
    } else {
      throw Unsupported("Optimizer." + call.name + " is missing");
    }
    return "null";
  }

  string kind, settings;
  std::optional<Options> defaults;
  std::optional<Kind> optimizer;
};

struct ScriptModule : Object {
  explicit ScriptModule(torch::jit::Module module) : module(module) {}

  Answer method(Call& call) override {
    const string &name = call.name, self = source(call.self) + ".";
    if (name == "__call__") {
      const Json& input = call.take("input");
      call.spelt(self + "forward({" + source(input) + "}).toTensor()");
      return keep(module.forward({as_tensor(input)}).toTensor());
    }
    if (name == "parameters") {
      call.spelt("[&] { std::vector<torch::Tensor> all; for (auto p : " + self +
                 "parameters()) all.push_back(p); return all; }()");
      std::vector<Tensor> all;
      for (auto parameter : module.parameters()) all.push_back(parameter);
      return answer(all);
    }
    if (name != "train" && name != "eval") throw Unsupported("ScriptModule." + name + " is missing");
    call.spelt(self + name + "()");
    name == "train" ? module.train() : module.eval();
    return "null";
  }

  torch::jit::Module module;
};
