// The Python types of ops: functions, and methods, which bind to a tensor.
#include "python/binder.h"
#include "python/types.h"

namespace tt {
namespace {

PyTypeObject *function_type, *method_type;

Object describe_overload(const CallableFields::Entry& entry) {
  Overload& overload = *entry.overload;
  if (!overload.is_read) overload.read();
  const auto describe_type = [](ArgType type) {
    return make_tuple({to_python(static_cast<int>(type.kind)), to_python(type.optional)});
  };
  const Object parameters = tuple_of(overload.parameters, [&](const Parameter& p) {
    return make_tuple({p.name, describe_type(p.type), p.fallback ? make_tuple({p.fallback}) : make_tuple({})});
  });
  return make_tuple({to_python(overload.name), to_python(overload.forms), to_python(entry.inplace), parameters,
                     to_python(overload.positional), describe_type(overload.result), to_python(overload.result_fields),
                     overload.body});
}

// What introspection asks for is worked out in Python.
template <const char* name>
PyObject* ask_python(PyObject* self, void*) {
  return guarded([&] { return call_object(python_attribute("_ops.introspection", name), {self}); });
}
constexpr char kDoc[] = "doc", kSignature[] = "signature", kKeywordDefaults[] = "keyword_defaults";

PyTypeObject* create_callable_type(const char* name, unsigned long flags, descrgetfunc bind) {
  using Self = Ref<Callable>;
  const auto last_part = [](const Self& self) { return std::string_view(self->key).substr(self->key.rfind('.') + 1); };
  static PyGetSetDef properties[] = {
      {"__name__", get<Self>(last_part), nullptr, nullptr, nullptr},
      {"__qualname__", get<Self>([](const Self& self) { return std::string_view(self->key); }), nullptr, nullptr,
       nullptr},
      {"__doc__", ask_python<kDoc>, nullptr, nullptr, nullptr},
      {"__signature__", ask_python<kSignature>, nullptr, nullptr, nullptr},
      {"__kwdefaults__", ask_python<kKeywordDefaults>, nullptr, nullptr, nullptr},
      {"_overloads", get<Self>([](const Self& self) { return tuple_of(self->original->entries, describe_overload); }),
       nullptr, nullptr, nullptr},
      {}};
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(CallableHeader, vectorcall), READONLY, nullptr}, {}};
  // Pickled and copied by name, like any function.
  static PyMethodDef methods[] = {method("__reduce__",
                                         [](const Object& self) {
                                           return call_object(python_attribute("_ops.introspection", "reduce"),
                                                              {self.ptr()});
                                         }),
                                  {}};
  const reprfunc repr = [](PyObject* self) {
    return PyUnicode_FromFormat("<op torchtwin.%s>", reinterpret_cast<Callable*>(self)->key.c_str());
  };
  return create_type(name, sizeof(Callable),
                     flags | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     {slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_getset, properties), slot(Py_tp_members, members),
                      slot(Py_tp_methods, methods), slot(Py_tp_repr, repr), slot(Py_tp_descr_get, bind)});
}

}  // namespace

void create_callable_types() {
  // Having __get__ is what makes `inspect` and `help` take a function for a routine.
  function_type = create_callable_type("torchtwin._C.Function", 0,
                                       [](PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); });
  method_type = create_callable_type(
      "torchtwin._C.Method", Py_TPFLAGS_METHOD_DESCRIPTOR, [](PyObject* self, PyObject* instance, PyObject*) {
        return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
      });
}

// The registry's reference is never given up, so there is no destructor.
Callable* new_callable(std::string key) {
  const bool is_method = key.starts_with("Tensor.");
  Callable* callable = PyObject_New(Callable, is_method ? method_type : function_type);
  if (!callable) throw PythonError();
  callable->vectorcall = call_callable;
  new (static_cast<CallableFields*>(callable)) CallableFields;
  callable->key = std::move(key);
  callable->is_method = is_method;
  return callable;
}

}  // namespace tt
