#include "ops/random/generator.h"

#include <structmember.h>

#include "ops/framework/basic.h"

namespace tt {
namespace {

// What PyTorch gives a generator that was never seeded.
constexpr uint64_t kUnseeded = 67280421310721;

struct GeneratorObject {
  PyObject head;
  PyObject* weakrefs;
  RandomEngine engine;
};

PyTypeObject* generator_type;
PyObject* default_generator;

RandomEngine& engine(PyObject* self) { return reinterpret_cast<GeneratorObject*>(self)->engine; }

Object new_generator(PyTypeObject* type, const RandomEngine& from) {
  Object self = Object::take(type->tp_alloc(type, 0));
  new (&engine(self.ptr())) RandomEngine(from);
  return self;
}

Object device_named(PyObject* name) {
  const Object package = Object::take(PyImport_ImportModule("torchtwin"));
  return call_method(package.ptr(), "device", {name});
}

Object cpu() { return device_named(to_python("cpu").ptr()); }

PyObject* construct(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return guarded([&] {
    static const char* names[] = {"device", nullptr};
    PyObject* device = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:Generator", const_cast<char**>(names), &device))
      throw PythonError();
    if (device != Py_None) {
      const Object kind = Object::take(PyObject_GetAttrString(device_named(device).ptr(), "type"));
      const auto name = from_python<std::string_view>(kind.ptr());
      require(name == "cpu", "Generator: the device must be the CPU, got ", name);
    }
    return new_generator(type, RandomEngine(kUnseeded));
  });
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_ClearWeakRefs(self);
  type->tp_free(self);
  Py_DECREF(type);
}

Object manual_seed(PyObject* self, PyObject* seed) {
  require(!PyBool_Check(seed) && PyIndex_Check(seed), "manual_seed: the seed must be an int, got ", type_name(seed));
  require<TypeError>(PyLong_Check(seed), "manual_seed: the seed must be a Python int, got ", type_name(seed));
  int overflow;
  uint64_t value = PyLong_AsLongLongAndOverflow(seed, &overflow);
  if (overflow) value = PyLong_AsUnsignedLongLong(seed);
  if (PyErr_Occurred()) {
    PyErr_Clear();
    fail<ValueError>("manual_seed: the seed must be from -2**63 to 2**64 - 1");
  }
  engine(self).reseed(value);
  return Object::borrow(self);
}

Object initial_seed(PyObject* self, PyObject*) {
  return Object::take(PyLong_FromUnsignedLongLong(engine(self).seed()));
}

Object seed(PyObject* self, PyObject*) {
  engine(self).reseed(fresh_seed());
  return initial_seed(self, nullptr);
}

Object get_state(PyObject* self, PyObject*) {
  const Tensor state = empty({RandomEngine::kStateBytes}, DType::UInt8);
  engine(self).store(state.data());
  return to_python(state);
}

Object set_state(PyObject* self, PyObject* argument) {
  require<TypeError>(is_tensor(argument), "set_state: the state must be a tensor, got ", type_name(argument));
  const Tensor state = as_tensor(argument);
  require<TypeError>(state.dtype() == DType::UInt8, "set_state: the state must be of uint8, got ", state.dtype());
  require(state.numel() == RandomEngine::kStateBytes && state.is_contiguous(), "set_state: the state must be ",
          RandomEngine::kStateBytes, " contiguous bytes, got shape ", state.sizes(), " and strides ", state.strides());
  require(engine(self).load(state.data()), "set_state: these bytes are not a state that get_state gave");
  return Object::borrow(self);
}

Object clone_state(PyObject* self, PyObject*) { return new_generator(generator_type, engine(self)); }

// The None is the offset that only generators on accelerators have.
Object reduce(PyObject* self, PyObject*) {
  return make_tuple({Object::borrow(Py_TYPE(self)), make_tuple({cpu()}),
                     make_tuple({initial_seed(self, nullptr), none(), get_state(self, nullptr)})});
}

Object restore(PyObject* self, PyObject* pickled) {
  require(PyTuple_Check(pickled) && PyTuple_GET_SIZE(pickled) == 3,
          "Generator: a pickled state is a tuple of seed, offset and bytes");
  set_state(self, PyTuple_GET_ITEM(pickled, 2));
  return none();
}

Object refuse_offset(PyObject*, PyObject*) { fail("Generator: one on the CPU has no offset; use its state"); }

Object refuse_graphs(PyObject*, PyObject*) {
  fail<NotImplementedError>("Generator: graph-safe states belong to CUDA graphs; use get_state and set_state");
}

template <Object (*body)(PyObject*, PyObject*)>
PyObject* method(PyObject* self, PyObject* argument) {
  return guarded([&] { return body(self, argument); });
}

PyMethodDef methods[] = {
    {"manual_seed", method<manual_seed>, METH_O, "Restarts the stream from a seed, and returns the generator."},
    {"seed", method<seed>, METH_NOARGS, "Restarts the stream from an unpredictable seed, and returns that."},
    {"initial_seed", method<initial_seed>, METH_NOARGS, "The seed that the stream last started from."},
    {"get_state", method<get_state>, METH_NOARGS, "The place in the stream, as bytes that PyTorch reads too."},
    {"set_state", method<set_state>, METH_O, "Goes to a place that get_state gave, here or in PyTorch."},
    {"clone_state", method<clone_state>, METH_NOARGS, "A new generator at the same place in the stream."},
    {"get_offset", method<refuse_offset>, METH_NOARGS, nullptr},
    {"set_offset", method<refuse_offset>, METH_O, nullptr},
    {"graphsafe_get_state", method<refuse_graphs>, METH_NOARGS, nullptr},
    {"graphsafe_set_state", method<refuse_graphs>, METH_O, nullptr},
    {"__reduce__", method<reduce>, METH_NOARGS, nullptr},
    {"__setstate__", method<restore>, METH_O, nullptr},
    {},
};
PyGetSetDef properties[] = {{"device", [](PyObject*, void*) { return guarded(cpu); }, nullptr, nullptr, nullptr}, {}};
PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, offsetof(GeneratorObject, weakrefs), READONLY, nullptr},
                         {}};

const Family family([] {
  PyType_Slot slots[] = {
      {Py_tp_doc, const_cast<char*>("A stream of random numbers. The same seed gives the same stream as in PyTorch.")},
      {Py_tp_new, reinterpret_cast<void*>(construct)},
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      {Py_tp_methods, methods},
      {Py_tp_getset, properties},
      {Py_tp_members, members},
      {},
  };
  PyType_Spec spec{"torchtwin._C.Generator", sizeof(GeneratorObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                   slots};
  generator_type = reinterpret_cast<PyTypeObject*>(Object::take(PyType_FromSpec(&spec)).release());
  default_generator = new_generator(generator_type, RandomEngine(fresh_seed())).release();
  add_to_module("Generator", reinterpret_cast<PyObject*>(generator_type));
  add_to_module("default_generator", default_generator);
});

}  // namespace

RandomEngine& engine_of(std::string_view op, const Object& generator) {
  if (generator.is_none()) return engine(default_generator);
  require<TypeError>(PyObject_TypeCheck(generator.ptr(), generator_type), op,
                     ": generator must be a Generator or None, got ", type_name(generator.ptr()));
  return engine(generator.ptr());
}

}  // namespace tt
