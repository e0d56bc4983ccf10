// From a Python call to an overload and its arguments. This is the one place that looks for __torch_function__.
#include "python/binder.h"
#include "autograd/in_use.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

int recording_threads = 0;
constinit thread_local PyObject* recorder = nullptr;

struct Call {
  PyObject* const* values;  // the positional arguments, then those of `keywords`
  int64_t positional;
  Span<PyObject*> keywords;
  bool is_internal = false;  // comes from C++, which passes keyword-only arguments by position
  bool is_recorded = false;  // comes from the recorder

  Span<PyObject*> all() const { return {values, positional + keywords.size()}; }
  Object arguments() const { return tuple_of(Span(values, positional), Object::borrow); }
  Object keyword_dict() const {
    Object dict = Object::take(PyDict_New());
    for (int64_t k = 0; k < keywords.size(); ++k)
      check_status(PyDict_SetItem(dict.ptr(), keywords[k], values[positional + k]));
    return dict;
  }
};

struct ArgumentSummary {
  uint8_t traits = 0;
  bool has_handler = false;

  void look_at(PyObject* object, bool is_nested = false) {
    PyTypeObject* const type = Py_TYPE(object);
    if (type == tensor_type) {
      traits |= reinterpret_cast<TensorObject*>(object)->traits;
    } else if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyBool_Type || object == Py_None) {
    } else if (is_sequence(object)) {
      if (!is_nested)
        for (PyObject* item : items_of(object)) look_at(item, true);
    } else {
      static PyObject* const name = PyUnicode_InternFromString("__torch_function__");
      static PyObject* const disabled = python_attribute("_C", "_disabled_torch_function_impl").release();
      PyObject* const handler = _PyType_Lookup(type, name);
      has_handler |= handler && handler != disabled;
      if (is_tensor(object)) traits |= reinterpret_cast<TensorObject*>(object)->traits;
    }
  }
};

bool is_named(PyObject* name, const char* text) { return PyUnicode_CompareWithASCIIString(name, text) == 0; }

int64_t find_parameter(const Overload& overload, PyObject* name) {
  const int64_t count = overload.parameters.size();
  for (int64_t i = 0; i < count; ++i)
    if (overload.parameters[i].name.ptr() == name) return i;
  for (int64_t i = 0; i < count; ++i)
    if (PyUnicode_Compare(overload.parameters[i].name.ptr(), name) == 0) return i;
  static constexpr const char* kNumPyNames[][2] = {{"axis", "dim"}, {"keepdims", "keepdim"}, {"x", "input"},
                                                   {"a", "input"},  {"x1", "input"},         {"x2", "other"}};
  for (const auto& [theirs, ours] : kNumPyNames)
    for (int64_t i = 0; i < count && is_named(name, theirs); ++i)
      if (is_named(overload.parameters[i].name.ptr(), ours)) return i;
  return -1;
}

// The place of a keyword that belongs to a form rather than to the signature.
PyObject** form_keyword(const Overload& overload, bool takes_out, PyObject* name, Bound& bound) {
  if (takes_out && overload.has(kOut) && is_named(name, "out")) return &bound.out;
  if (!overload.has(kFactory)) return nullptr;
  return is_named(name, "device")          ? &bound.device
         : is_named(name, "requires_grad") ? &bound.requires_grad
         : is_named(name, "layout")        ? &bound.layout
         : is_named(name, "pin_memory")    ? &bound.pin_memory
                                           : nullptr;
}

// Tells whether the call fits. If it does not and `complaint` is given, that gets the reason.
bool bind(const Callable& callable, const CallableFields::Entry& entry, const Call& call, Bound& bound,
          std::string* complaint = nullptr) {
  const auto refuse = [&](std::initializer_list<Text> parts) {
    if (complaint) *complaint = join(parts);
    return false;
  };
  const auto text_of = Convert<std::string_view>::from;
  Overload& overload = *entry.overload;
  if (!overload.is_read) overload.read();
  const std::vector<Parameter>& parameters = overload.parameters;
  const int64_t count = parameters.size(), most = call.is_internal ? count : overload.positional;
  if ((entry.inplace || callable.is_method) && (!call.positional || !is_tensor(call.values[0])) &&
      (callable.is_method || overload.binds_itself))
    return refuse({"its first argument must be a tensor"});

  if (overload.binds_itself) {
    bound.replace(0, call.arguments());
    bound.held.push_back(Object::take(PyDict_New()));
    bound.keywords = bound.held.back().ptr();
  } else {
    const int64_t given = std::min(call.positional, most);
    std::fill(std::copy_n(call.values, given, bound.arguments), bound.arguments + count, nullptr);
    if (call.positional > most) {
      const int64_t last = most - 1;
      if (last < 0 || last > callable.is_method || parameters[last].type.kind != Kind::Ints)
        return refuse({"it takes ", most, " positional arguments, got ", call.positional});
      bound.replace(last, tuple_of(Span(call.values + last, call.positional - last), Object::borrow));
    }
  }
  for (int64_t k = 0; k < call.keywords.size(); ++k) {
    PyObject *const name = call.keywords[k], *const value = call.values[call.positional + k];
    if (PyObject** place = form_keyword(overload, !entry.inplace && !callable.is_method, name, bound)) {
      *place = value == Py_None ? nullptr : value;
    } else if (overload.binds_itself) {
      check_status(PyDict_SetItem(bound.keywords, name, value));
    } else {
      const int64_t i = find_parameter(overload, name);
      if (i < 0) return refuse({"it has no argument '", text_of(name), "'"});
      if (bound.arguments[i]) return refuse({"it got '", text_of(name), "' twice"});
      bound.arguments[i] = value;
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    const Parameter& parameter = parameters[i];
    PyObject*& value = bound.arguments[i];
    const ArgType type = i == 0 && entry.inplace ? ArgType{Kind::Tensor} : parameter.type;
    if (!value) {
      if (!(value = parameter.fallback.ptr()))
        return refuse({"it needs the argument '", text_of(parameter.name.ptr()), "'"});
    } else if (!accepts(type, value)) {
      return complaint &&
             refuse({"'", text_of(parameter.name.ptr()), "' must be ", describe(type), ", got ", type_name(value)});
    }
  }
  return true;
}

[[noreturn]] void refuse_call(const Callable& callable, const Call& call) {
  const auto& entries = callable.original->entries;
  std::string reasons;
  for (const auto& entry : entries) {
    Bound bound;
    std::string reason;
    bind(callable, entry, call, bound, &reason);
    if (entries.size() > 1) {
      std::string names;
      for (const Parameter& parameter : entry.overload->parameters)
        names += join({names.empty() ? "" : ", ", Convert<std::string_view>::from(parameter.name.ptr())});
      reasons += join({"\n  as (", names, "), "});
    }
    reasons += reason;
  }
  fail<TypeError>(callable.key, entries.size() > 1 ? ": no form takes these arguments:" : ": ", reasons);
}

Object hand_to_python(const char* module, PyObject* subject, const Call& call) {
  return call_object(python_attribute(module, "_dispatch"),
                     {subject, call.arguments().ptr(), call.keyword_dict().ptr()});
}

Object run_watched(const CallableFields::Entry& entry, const Call& call, Bound& bound) {
  Overload& overload = *entry.overload;
  const bool is_native = overload.thunk && !goes_to_interpreters(overload, bound.traits);
  std::optional<InUse> in_use;
  if (!call.is_internal || bound.is_private) in_use.emplace(is_native ? InUse::kNative : InUse::kPython, call.all());
  uint8_t& watched = thread_state().watched;
  if (!(watched & kObserved) || overload.is_question) return run_overload(overload, bound, entry.inplace);
  const Observation observation(overload.name + (entry.inplace ? "_" : ""), call.all());
  // The steps of a native op are no events of their own.
  const Scoped<uint8_t> whole(watched, overload.thunk ? watched & ~kObserved : watched);
  return run_overload(overload, bound, entry.inplace);
}

Object invoke(Callable& callable, const Call& call) {
  ArgumentSummary summary;
  for (PyObject* value : call.all()) summary.look_at(value);
  if (const ThreadState& state = thread_state(); (summary.has_handler || state.function_modes) && !call.is_internal) {
    if (state.overrides == Overrides::On || (state.overrides == Overrides::ModesOnly && state.function_modes)) {
      // As in PyTorch, `==` is shown as `eq` if only its right side has a handler.
      ArgumentSummary left;
      if (callable.is_operator && call.all().size() > 0) left.look_at(call.all()[0]);
      const bool is_own_equality = callable.key.ends_with("__eq__") && (left.has_handler || state.function_modes);
      const bool keeps_name = !callable.is_operator || is_own_equality;
      const Callable& face = keeps_name ? callable : static_cast<const Callable&>(*callable.original);
      if (!callable.is_operator || face.key[0] == '_') return hand_to_python("overrides", &callable.head, call);
      try {
        return hand_to_python("overrides", const_cast<PyObject*>(&face.head), call);
      } catch (const PythonError&) {
        if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw;
        PyErr_Clear();
        return Object::borrow(Py_NotImplemented);
      }
    }
  }
  if (is_recording() && !call.is_internal && !call.is_recorded) [[unlikely]]
    return call_object(Object::borrow(recorder), {&callable.head, call.arguments().ptr(), call.keyword_dict().ptr()});
  const auto& entries = callable.original->entries;
  if (summary.traits & kSparse && !entries[0].overload->has(kAnyLayout)) {
    Object result = hand_to_python("_ops.sparse.dispatch", to_python(callable.original->key).ptr(), call);
    if (result.ptr() != Py_NotImplemented) return result;
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    const CallableFields::Entry entry = entries[i];
    Bound bound;
    bound.traits = summary.traits;
    if (!bind(callable, entry, call, bound)) continue;
    bound.is_private = callable.is_private;
    if (has_interpreters) [[unlikely]]
      return run_watched(entry, call, bound);
    std::optional<InUse> in_use;
    if (!call.is_internal) in_use.emplace(entry.overload->thunk ? InUse::kNative : InUse::kPython, call.all());
    return run_overload(*entry.overload, bound, entry.inplace);
  }
  if (!callable.is_operator) refuse_call(callable, call);
  // An array leaves comparisons to the tensor, so without this Python would fall back on identity and say False.
  if (callable.key.ends_with("__eq__") && call.positional == 2 &&
      std::string_view(Py_TYPE(call.values[1])->tp_name) == "numpy.ndarray") {
    const Object operands[] = {Object::borrow(call.values[0]),
                               tt::call("as_tensor", Object::borrow(call.values[1])).or_none()};
    return call_registered("eq", {operands, 2});
  }
  return Object::borrow(Py_NotImplemented);
}

// Gives `use` the op and the call that a tuple and a dict stand for.
template <class F>
Object with_call(const Object& op, const Object& args, const Object& kwargs, F use) {
  require<TypeError>(PyVectorcall_Function(op.ptr()) == call_callable && PyTuple_Check(args.ptr()) &&
                         PyDict_Check(kwargs.ptr()) && PyArg_ValidateKeywordArguments(kwargs.ptr()),
                     "expected an op, a tuple and a dict of keywords");
  const Object names = Object::take(PyDict_Keys(kwargs.ptr())), values = Object::take(PySequence_List(args.ptr()));
  for (PyObject* name : items_of(names.ptr()))
    check_status(PyList_Append(values.ptr(), PyDict_GetItem(kwargs.ptr(), name)));
  return use(*reinterpret_cast<Callable*>(op.ptr()),
             Call{items_of(values.ptr()).begin(), PyTuple_GET_SIZE(args.ptr()), items_of(names.ptr()), false, true});
}

}  // namespace

bool is_recording() { return recording_threads && recorder; }

Object set_recorder(const Object& next) {
  recording_threads += !next.is_none() - bool(recorder);
  PyObject* const before = std::exchange(recorder, next.is_none() ? nullptr : Py_NewRef(next.ptr()));
  return before ? Object::take(before) : none();
}

Object call_past_recorder(const Object& op, const Object& args, const Object& kwargs) {
  return with_call(op, args, kwargs, invoke);
}

Object describe_call(const Object& op, const Object& args, const Object& kwargs) {
  return with_call(op, args, kwargs, [](const Callable& callable, const Call& call) {
    for (const CallableFields::Entry& entry : callable.original->entries) {
      Bound bound;
      if (!bind(callable, entry, call, bound)) continue;
      const Overload& overload = *entry.overload;
      const Object named = Object::take(PyDict_New());
      for (size_t i = 0; i < overload.parameters.size(); ++i)
        check_status(PyDict_SetItem(named.ptr(), overload.parameters[i].name.ptr(), bound.arguments[i]));
      return make_tuple({to_python(overload.name), to_python(overload.kind), to_python(entry.inplace), overload.body,
                         to_python(bool(overload.derivative)), named});
    }
    return none();
  });
}

PyObject* call_callable(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords) {
  return guarded([&] {
    Callable& callable = *reinterpret_cast<Callable*>(self);
    const Call call{arguments, PyVectorcall_NARGS(count), keywords ? items_of(keywords) : Span<PyObject*>(),
                    callable.is_private};
    // Python code that runs during a sketch, such as a hook or a finalizer, is no part of it.
    std::optional<Sketching> in_earnest;
    if (sketching()) [[unlikely]]
      in_earnest.emplace(false);
    return invoke(callable, call);
  });
}

Object call_internal(Callable& callable, Span<PyObject*> arguments) {
  return invoke(callable, {arguments.begin(), arguments.size(), {}, true});
}

Object call_registered(std::string_view name, Span<Object> arguments) {
  Callable* callable = find_callable(name);
  require<NotImplementedError>(callable, "torchtwin has no op ", name);
  SmallVector<PyObject*, 8> values;
  for (const Object& argument : arguments) values.push_back(argument.ptr());
  return call_internal(*callable, values);
}

}  // namespace tt
