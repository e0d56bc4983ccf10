// The module torchtwin._C.
#include <cstring>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/isa.h"
#include "ops/framework/basic.h"
#include "python/binder.h"
#include "python/types.h"

namespace tt {
namespace {

PyObject* the_module;

Object declare_python_op(std::string_view name, const Object& function, const Object& body, int64_t forms,
                         std::string_view fields, const Object& aliases, std::string_view kind) {
  auto* overload = new Overload;
  overload->name = name;
  overload->result_fields = fields;
  overload->forms = forms;
  overload->function = function;
  overload->body = body;
  Declaration(overload).kind(std::string(kind).c_str());
  Callable* callable = declare_overload(overload);
  const Object names = Object::take(PySequence_Tuple(aliases.ptr()));
  for (PyObject* alias : items_of(names.ptr()))
    Declaration(overload).alias(from_python<std::string_view>(alias).data());
  return Object::borrow(callable);
}

Tensor make_subclass(const Object& type, const Tensor& data, bool keeps_history) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  require<TypeError>(PyType_Check(type.ptr()) && PyType_IsSubtype(subclass, tensor_type),
                     "expected a subclass of Tensor");
  if (data->traits & kHollow) refuse_hollow();
  Tensor result = detach(data, subclass);
  mark_if_handled(result);
  if (keeps_history && !(data->traits & kSparse)) {
    const Tensor view = alias(data);
    result->base = view->base, result->origin = view->origin;
    set_history(result, {view->grad_fn});
  }
  return result;
}

void add_module_functions() {
  static PyMethodDef functions[] = {
      function("_declare",
               [](std::string_view name, const Object& runs, const Object& body, int64_t forms, std::string_view fields,
                  const Object& aliases,
                  std::string_view kind) { return declare_python_op(name, runs, body, forms, fields, aliases, kind); }),
      function("_alias",
               [](std::string_view key, std::string_view original) {
                 declare_alias(std::string(key), original, key.ends_with("__"));
               }),
      function("_derivative_of", [](std::string_view name, const Object& fresh) { return derivative_of(name, fresh); }),
      function("_registry", [] { return registry_dict(); }),
      function("_make_subclass", [](const Object& type, const Tensor& data,
                                    bool keeps_history) { return make_subclass(type, data, keeps_history); }),
      function("_set_overrides",
               [](int64_t level) {
                 return static_cast<int>(std::exchange(thread_state().overrides, static_cast<Overrides>(level)));
               }),
      function("_overrides", [] { return static_cast<int>(thread_state().overrides); }),
      function("_set_function_modes_depth", [](int64_t depth) { thread_state().function_modes = depth; }),
      function("_disabled_torch_function_impl",
               [](const Object& func, const Object&, const Object& args, const Object& kwargs) {
                 const Scoped<Overrides> quiet(thread_state().overrides,
                                               std::max(thread_state().overrides, Overrides::ModesOnly));
                 require<TypeError>(kwargs.is_none() || PyDict_Check(kwargs.ptr()), "kwargs must be a dict or None");
                 return Object::take(PyObject_Call(func.ptr(), Object::take(PySequence_Tuple(args.ptr())).ptr(),
                                                   kwargs.is_none() ? nullptr : kwargs.ptr()));
               }),
      function("_factories_on_meta", [] { return thread_state().factories_on_meta; }),
      function("_set_factories_on_meta",
               [](bool on_meta) { return std::exchange(thread_state().factories_on_meta, on_meta); }),
      function("get_default_dtype", [] { return default_dtype(); }),
      function("set_default_dtype", [](DType dtype) { set_default_dtype(dtype); }),
      function("get_num_threads", [] { return num_threads(); }),
      function("set_num_threads",
               [](int64_t count) {
                 require(count > 0 && count <= 4096, "set_num_threads: expected 1 to 4096 threads, got ", count);
                 set_num_threads(count);
               }),
      function("_instruction_set", [] { return instruction_set(); }),
      function("_memory_counts",
               [] {
                 return Dims{memory_counts.tensors, memory_counts.bytes, memory_counts.peak_bytes,
                             static_cast<int64_t>(cached_bytes())};
               }),
      function("_set_peak_bytes", [](int64_t bytes) { memory_counts.peak_bytes = bytes; }),
      function("_empty_cache", [] { empty_cache(); }),
      function("_observe_tensors",
               [](const Object& observer) {
                 Py_XSETREF(tensor_observer, observer.is_none() ? nullptr : Py_NewRef(observer.ptr()));
               }),
      {}};
  add_functions(functions);
}

}  // namespace

void add_to_module(const char* name, PyObject* object) {
  check_status(PyModule_AddObjectRef(the_module, name, object));
}

void add_functions(PyMethodDef* functions) { check_status(PyModule_AddFunctions(the_module, functions)); }

PyTypeObject* create_type(const char* name, size_t size, unsigned long flags,
                          std::initializer_list<PyType_Slot> slots) {
  std::vector<PyType_Slot> terminated(slots);
  terminated.push_back({});
  PyType_Spec spec{name, static_cast<int>(size), 0, static_cast<unsigned>(flags | Py_TPFLAGS_DEFAULT),
                   terminated.data()};
  Object type = Object::take(PyType_FromSpec(&spec));
  add_to_module(std::strrchr(name, '.') + 1, type.ptr());
  return reinterpret_cast<PyTypeObject*>(type.release());
}

}  // namespace tt

PyMODINIT_FUNC PyInit__C() {
  using namespace tt;
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "torchtwin._C", "The native core.", -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  return guarded([] {
    Object module = Object::take(the_module = PyModule_Create(&definition));
    current_isa();  // a bad TORCHTWIN_ISA fails the import rather than some later op
    load_python_constants();
    create_callable_types();
    create_storage_type();
    create_tensor_type();
    create_node_type();
    add_module_functions();
    add_autograd_functions();
    add_interpreter_functions();
    declare_families();
    return module;
  });
}
