// The Python types `Replay`, a program with the conditions under which it stands for a call, and `Compiled`, the
// callable that chooses among a function's replays.
#include "core/deferral.h"
#include "python/binder.h"
#include "python/types.h"
#include "replay/guards.h"
#include "replay/program.h"

namespace tt {
namespace {

struct Call {
  PyObject* const* values;
  size_t flagged_count;
  PyObject* keywords;

  Span<PyObject*> positional() const { return {values, PyVectorcall_NARGS(flagged_count)}; }
  Span<PyObject*> names() const { return keywords ? items_of(keywords) : Span<PyObject*>(); }
};

struct ReplayFields {
  explicit ReplayFields(Span<PyObject*> fields)
      : program(fields[0]),
        positional(fields[1], program.slot_count()),
        keywords(fields[2], program.slot_count()),
        inputs(slot_number(fields[3], program.slot_count() + 1)),
        modes(from_python<int64_t>(fields[4])),
        guards(fields[5], program.slot_count()) {
    for (PyObject* address : fields_of(fields[6]))
      captured.push_back(reinterpret_cast<PyObject*>(from_python<int64_t>(address)));
    std::ranges::sort(captured);
  }

  // Tensors that were distinct objects must be so again, since the Python code may have asked.
  bool has_distinct_inputs(const Slots& slots) const {
    for (int64_t i = 0; i < inputs; ++i) {
      if (std::ranges::binary_search(captured, slots[i].ptr())) return false;
      for (int64_t j = 0; j < i; ++j)
        if (slots[i].is(slots[j])) return false;
    }
    return true;
  }

  bool takes(const Call& call, int64_t present_modes, Slots& slots) const {
    if (modes != present_modes) return false;
    slots.resize(program.slot_count());
    return positional.match_items(call.positional(), slots) &&
           keywords.match_keywords(call.names(), call.positional().end(), slots) && has_distinct_inputs(slots) &&
           guards.failing(slots) < 0;
  }

  Program program;
  Pattern positional, keywords;
  int64_t inputs, modes;
  Guards guards;
  std::vector<PyObject*> captured;  // only compared, so they may be gone
};

struct Replay {
  PyObject head;
  PyObject* description;
  ReplayFields* fields;
  long long calls;
  int rest;  // for its DeferralScope
};

struct Compiled {
  PyObject head;
  vectorcallfunc vectorcall;
  PyObject *dict, *weakrefs;
  PyObject* function;
  PyObject* python;    // if set, what a call that is neither replayed nor recorded runs in the function's place
  PyObject* replays;   // a tuple
  PyObject* recorder;  // a Cache of torchtwin/_graph/cache.py
  long long patience;  // how many more calls that no replay takes are to run the Python unrecorded
  long long python_calls;
  int rest;  // for the DeferralScope of those
};

PyTypeObject *replay_type, *compiled_type;

Object run(Replay& replay, Slots& slots) {
  ++replay.calls;
  const DeferralScope scope(replay.rest);
  return replay.fields->program.run(slots);
}

Object run_python(Compiled& self, const Call& call) {
  ++self.python_calls;
  const Object function = Object::borrow(self.python && self.python != Py_None ? self.python : self.function);
  const DeferralScope scope(self.rest);
  return Object::take(PyObject_Vectorcall(function.ptr(), call.values, call.flagged_count, call.keywords));
}

Object call_compiled(Compiled& self, const Call& call) {
  require<TypeError>(self.function && self.recorder && self.replays && PyTuple_Check(self.replays),
                     "this compiled function has been taken apart");
  const int64_t modes = replay_modes();
  if (modes < 0) return run_python(self, call);
  const Object replays = Object::borrow(self.replays), recorder = Object::borrow(self.recorder);
  for (PyObject* item : items_of(replays.ptr())) {
    require<TypeError>(Py_TYPE(item) == replay_type, "expected a Replay, got ", type_name(item));
    Replay& replay = *reinterpret_cast<Replay*>(item);
    Slots slots;
    if (!replay.fields->takes(call, modes, slots)) continue;
    if (Object result = run(replay, slots)) return result;
    slots.clear();
    call_method(recorder.ptr(), "reject", {&self.head, item});
    return run_python(self, call);
  }
  if (self.patience > 0) return --self.patience, run_python(self, call);
  const Object keywords = Object::take(PyDict_New());
  for (int64_t k = 0; k < call.names().size(); ++k)
    check_status(PyDict_SetItem(keywords.ptr(), call.names()[k], call.positional().end()[k]));
  const Object arguments = tuple_of(call.positional(), Object::borrow);
  if (call_method(recorder.ptr(), "wants", {&self.head, arguments.ptr(), keywords.ptr()}).ptr() != Py_True)
    return run_python(self, call);
  return call_method(recorder.ptr(), "record", {&self.head, arguments.ptr(), keywords.ptr()});
}

void free_instance(PyObject* object) {
  PyTypeObject* const type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

void create_replay_type() {
  const newfunc construct = [](PyTypeObject* type, PyObject* description, PyObject*) {
    return guarded([&] {
      const auto self = Ref<Replay>::take(type->tp_alloc(type, 0));
      self->description = Py_NewRef(description);
      self->fields = new ReplayFields(fields_of(description, 7));
      return self.or_none();
    });
  };
  const traverseproc traverse = [](PyObject* object, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(reinterpret_cast<Replay*>(object)->description);
    return 0;
  };
  const destructor dealloc = [](PyObject* object) {
    PyObject_GC_UnTrack(object);
    delete reinterpret_cast<Replay*>(object)->fields;
    Py_XDECREF(reinterpret_cast<Replay*>(object)->description);
    free_instance(object);
  };
  static PyMethodDef methods[] = {
      // The keywords name the last arguments. Gives NotImplemented if the call is not the recorded one.
      method("run",
             [](const Object& object, const Object& arguments, const Object& keywords) {
               Replay& self = *reinterpret_cast<Replay*>(object.ptr());
               const Span<PyObject*> names = fields_of(keywords.ptr()),
                                     items = fields_of(arguments.ptr(), names.size());
               Slots slots;
               const bool fits = self.fields->takes(
                   {items.begin(), size_t(items.size() - names.size()), keywords.ptr()}, replay_modes(), slots);
               const Object result = fits ? run(self, slots) : Object();
               return result ? result : Object::borrow(Py_NotImplemented);
             }),
      // The number of a guard that does not hold, and its subject; or None.
      method("failing_guard",
             [](const Object& object) {
               const ReplayFields& fields = *reinterpret_cast<Replay*>(object.ptr())->fields;
               Slots slots;
               slots.resize(fields.program.slot_count());
               const int64_t number = fields.guards.failing(slots);
               if (number < 0) return Object::borrow(Py_None);
               return make_tuple({to_python(number), Object::borrow(fields.guards.subject(number, slots))});
             }),
      {}};
  static PyMemberDef members[] = {{"calls", T_LONGLONG, offsetof(Replay, calls), READONLY, nullptr}, {}};
  replay_type = create_type("torchtwin._C.Replay", sizeof(Replay), Py_TPFLAGS_HAVE_GC,
                            {slot(Py_tp_new, construct), slot(Py_tp_traverse, traverse), slot(Py_tp_dealloc, dealloc),
                             slot(Py_tp_methods, methods), slot(Py_tp_members, members)});
}

int clear_compiled(PyObject* object) {
  auto* const self = reinterpret_cast<Compiled*>(object);
  for (PyObject** member : {&self->dict, &self->function, &self->python, &self->replays, &self->recorder})
    Py_CLEAR(*member);
  return 0;
}

void create_compiled_type() {
  const newfunc construct = [](PyTypeObject* type, PyObject* arguments, PyObject*) {
    return guarded([&] {
      const Span<PyObject*> fields = fields_of(arguments, 2);
      const auto self = Ref<Compiled>::take(type->tp_alloc(type, 0));
      self->vectorcall = [](PyObject* object, PyObject* const* values, size_t count, PyObject* keywords) {
        return guarded([&] { return call_compiled(*reinterpret_cast<Compiled*>(object), {values, count, keywords}); });
      };
      self->function = Py_NewRef(fields[0]), self->recorder = Py_NewRef(fields[1]);
      self->replays = make_tuple({}).release();
      return self.or_none();
    });
  };
  const traverseproc traverse = [](PyObject* object, visitproc visit, void* arg) {
    const auto* const self = reinterpret_cast<Compiled*>(object);
    Py_VISIT(Py_TYPE(object));
    for (PyObject* member : {self->dict, self->function, self->python, self->replays, self->recorder}) Py_VISIT(member);
    return 0;
  };
  const destructor dealloc = [](PyObject* object) {
    PyObject_GC_UnTrack(object);
    if (reinterpret_cast<Compiled*>(object)->weakrefs) PyObject_ClearWeakRefs(object);
    clear_compiled(object);
    free_instance(object);
  };
  // In a class it becomes a method, if the function would have.
  const descrgetfunc bind = [](PyObject* self, PyObject* instance, PyObject*) {
    PyObject* const function = reinterpret_cast<Compiled*>(self)->function;
    const bool binds = instance && instance != Py_None && function && PyFunction_Check(function);
    return binds ? PyMethod_New(self, instance) : Py_NewRef(self);
  };
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Compiled, vectorcall), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Compiled, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Compiled, weakrefs), READONLY, nullptr},
      {"_function", T_OBJECT, offsetof(Compiled, function), READONLY, nullptr},
      {"_python", T_OBJECT, offsetof(Compiled, python), 0, nullptr},
      {"_recorder", T_OBJECT, offsetof(Compiled, recorder), READONLY, nullptr},
      {"_replays", T_OBJECT, offsetof(Compiled, replays), 0, nullptr},
      {"_patience", T_LONGLONG, offsetof(Compiled, patience), 0, nullptr},
      {"_python_calls", T_LONGLONG, offsetof(Compiled, python_calls), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
                                     {}};
  static PyMethodDef methods[] = {
      method("__reduce__",
             [](const Object& self) { return call_object(python_attribute("_graph.cache", "reduce"), {self.ptr()}); }),
      {}};
  compiled_type =
      create_type("torchtwin._C.Compiled", sizeof(Compiled),
                  Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                  {slot(Py_tp_new, construct), slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_traverse, traverse),
                   slot(Py_tp_clear, clear_compiled), slot(Py_tp_dealloc, dealloc), slot(Py_tp_descr_get, bind),
                   slot(Py_tp_members, members), slot(Py_tp_getset, properties), slot(Py_tp_methods, methods)});
}

const Family family([] {
  // What a recorder is shown of `.data`.
  def(
      "_data(input)", [](const Tensor& input) { return shallow_copy(input, input.geometry()); }, kFunction | kAnyLayout)
      .kind("leading");
  create_replay_type();
  create_compiled_type();
  static PyMethodDef functions[] = {
      function("_replay_modes", [] { return replay_modes(); }),
      function("_look", [](const Tensor& tensor) { return Look::describe(tensor); }),
      // The address of the storage, and the count of writes.
      function("_memory",
               [](const Tensor& tensor) {
                 return Dims{reinterpret_cast<intptr_t>(tensor->storage.get()), tensor.version()};
               }),
      function("_set_recorder", [](const Object& recorder) { return set_recorder(recorder); }),
      function("_bind", [](const Object& op, const Object& args,
                           const Object& kwargs) { return describe_call(op, args, kwargs); }),
      function("_call_recorded", [](const Object& op, const Object& args,
                                    const Object& kwargs) { return call_past_recorder(op, args, kwargs); }),
      function("_fusion_threshold", [] { return fusion_threshold; }),
      function("_set_fusion_threshold", [](int64_t elements) { return std::exchange(fusion_threshold, elements); }),
      function("_deferral_counts", [] { return deferral_counts(); }),
      {}};
  add_functions(functions);
});

}  // namespace
}  // namespace tt
