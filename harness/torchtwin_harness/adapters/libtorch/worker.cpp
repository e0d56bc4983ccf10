// A worker for PyTorch's C++ API, which speaks the protocol of docs/protocol.md. It translates spelling, and never
// repairs behaviour.

#include <unistd.h>

#include <iostream>
#include <sstream>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "modules.h"
#include "tensors.h"

namespace {

string written;  // what the request's call wrote to its file, in base64

Answer make_parameter(Call& call) {
  const Json& data = call.take("data");
  bool trains = as_bool(call.take("requires_grad"), true);
  call.spelt(source(data) + ".detach().requires_grad_(" + bool_source(trains) + ")");
  return keep(as_tensor(data).detach().requires_grad_(trains));
}

Answer make_module(Call& call) {
  call.spelt("std::make_shared<torch::nn::Module>()");
  return keep(std::make_shared<Module>(std::make_shared<torch::nn::Module>()));
}

Answer no_grad(Call& call) {
  call.spelt("std::optional<torch::NoGradGuard>()");
  return keep(std::make_shared<NoGrad>());
}

Answer manual_seed(Call& call) {
  int64_t seed = as_integer(call.take("seed"));
  call.spelt("torch::manual_seed(" + std::to_string(seed) + ")");
  torch::manual_seed(seed);
  return "null";
}

Answer load_script(Call& call) {
  const Json& file = call.take("f");
  expect(file.is("file"), "a file");
  call.spelt("torch::jit::load(*std::make_unique<std::istringstream>(" + source(file) + "))");
  std::istringstream stream(from_base64(digits(file)));
  return keep(std::make_shared<ScriptModule>(torch::jit::load(stream)));
}

Answer save_script(Call& call) {
  const Json& module = call.take("m");
  expect(call.take("f").is("file"), "a file");
  call.spelt(source(module) + ".save(\"saved.pt\")");
  std::ostringstream stream;
  as_object<ScriptModule>(module).module.save(stream);
  written = to_base64(stream.view().data(), stream.view().size());
  return "null";
}

// The names that are no operators.
const std::map<string, Answer (*)(Call&)> kFunctions = {
#define LAYER(name, sizes) {"nn." #name, make_layer<torch::nn::name, torch::nn::name##Options, sizes>}
#define OPTIMIZER(name)                                                                               \
  {"optim." #name, [](Call& call) {                                                                   \
     return keep(std::make_shared<Optimizer<torch::optim::name, torch::optim::name##Options>>(call)); \
   }}
    {"autograd.grad", autograd_grad},
    {"autograd.backward", autograd_backward},
    {"no_grad", no_grad},
    {"manual_seed", manual_seed},
    {"jit.load", load_script},
    {"jit.save", save_script},
    {"nn.Parameter", make_parameter},
    {"nn.Module", make_module},
    LAYER(Linear, 2),
    LAYER(Conv2d, 3),
    LAYER(Dropout, 0),
    LAYER(LayerNorm, 1),
    LAYER(GroupNorm, 2),
    LAYER(LocalResponseNorm, 1),
    LAYER(BatchNorm1d, 1),
    LAYER(BatchNorm2d, 1),
    LAYER(BatchNorm3d, 1),
    LAYER(InstanceNorm1d, 1),
    LAYER(InstanceNorm2d, 1),
    LAYER(InstanceNorm3d, 1),
    OPTIMIZER(SGD),
    OPTIMIZER(Adam),
    OPTIMIZER(AdamW),
    OPTIMIZER(Adagrad),
    OPTIMIZER(RMSprop),
    OPTIMIZER(LBFGS),
#undef LAYER
#undef OPTIMIZER
};

Answer hello(const Json& request) {
  if (request["device"].kind != Json::Null && request["device"].text != "cpu")
    throw Unsupported("it runs on the CPU only");
  string offers = R"("delete", "memory", "version", "weak", "callbacks", "bytes", "collector")";
#ifdef __GLIBC__
  offers += R"(, "native_bytes")";
#endif
  return R"({"protocol": 1, "version": ")" TORCH_VERSION
         R"(", "unobservable": ["exception_type", "state"], "offers": [)" +
         offers + "]}";
}

Answer handle(const Json& request) {
  static const std::set<string> namespaces = {"autograd", "fft",           "jit",   "linalg",
                                              "nn",       "nn.functional", "optim", "special"};
  const string& kind = request["request"].text;
  Call call(request);
  bool of_tensor = call.self.is("tensor");
  if (kind == "hello") return hello(request);
  if (kind == "make") return make_tensor(request);
  if (kind == "read") return read_tensor(request);
  if (kind == "get") return of_tensor ? get_of_tensor(call) : as_object<Object>(call.self).get(call);
  if (kind == "method") return of_tensor ? method_of_tensor(call) : as_object<Object>(call.self).method(call);
  if (kind == "weak") return keep(std::make_shared<WeakTensor>(as_tensor(call.self)));
  if (kind == "call") {
    if (kFunctions.count(call.name)) return kFunctions.at(call.name)(call);
    return dispatch(operator_name(call.name), call.args, call.kwargs, false);
  }
  if (kind == "memory") {
    call.spelt(source(call.self) + ".storage().data()");
    Tensor tensor = as_tensor(call.self);
    return tensor.numel() && tensor.has_storage() ? std::to_string(intptr_t(tensor.storage().data())) : "null";
  }
#ifdef __GLIBC__
  if (kind == "native_bytes") {
    call.spelt("mallinfo2().uordblks + mallinfo2().hblkhd");
    auto info = mallinfo2();
    return std::to_string(info.uordblks + info.hblkhd);
  }
#endif
  if (kind == "set" || kind == "delete") {  // C++ clears a gradient in one way only
    of_tensor ? set_of_tensor(call, request["value"]) : as_object<Object>(call.self).set(call, request["value"]);
  } else if (kind == "lookup") {
    if (!kFunctions.count(call.name) && !kFormats.count(call.name) && !namespaces.count(call.name))
      overloads(operator_name(call.name));
  } else if (kind == "reset") {
    transcribing = request["transcript"].is_true();
    torch::GradMode::set_enabled(true);
    torch::manual_seed(0);
  } else if (kind == "collector") {
    announce("");  // there is none
  } else {
    throw Unsupported("the request " + kind + " is missing");
  }
  return "null";
}

Answer error(const string& type, const string& message) {
  return "{\"error\": {\"type\": \"" + type + "\", \"message\": " + quote(message) + "}}";
}

// Answers requests, up to the `return` that ends a callback.
Tensor serve() {
  for (string line; std::getline(std::cin, line);) {
    size_t start = 0;
    Json request = parse(line, start);
    bool returns = request["request"].text == "return";
    Tensor returned = returns ? as_tensor_or_undefined(request["value"]) : Tensor();
    for (const auto& number : request["release"].items) {
      tensors.erase(as_integer(number));
      objects.erase(as_integer(number));
    }
    if (returns && request["error"].kind != Json::Null) throw std::runtime_error(request["error"]["message"].text);
    if (returns) return returned;
    try {
      Answer value = handle(request);
      write_line("{\"value\": " + value + ", \"written\": [\"" + std::exchange(written, "") + "\"]}");
    } catch (const Unsupported& lack) {
      write_line("{\"unsupported\": " + quote(lack.what()) + "}");
    } catch (const c10::Error& refusal) {
      bool lacks = dynamic_cast<const c10::NotImplementedError*>(&refusal);
      write_line(error(lacks ? "NotImplementedError" : "RuntimeError", refusal.what_without_backtrace()));
    } catch (const std::exception& refusal) {
      write_line(error("RuntimeError", refusal.what()));
    }
  }
  _exit(0);
}

}  // namespace

Tensor call_back(const string& function, const std::vector<Tensor>& args) {
  write_line("{\"callback\": " + function + ", \"args\": " + answer(args) + "}");
  return serve();
}

int main() {
  std::ios::sync_with_stdio(false);
  answers = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);  // what the library prints is no answer
  serve();
}
