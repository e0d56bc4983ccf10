// Running a bound overload: what the in-place form, `out=`, factories and unusual tensors add around the op itself.
#include "autograd/in_use.h"
#include "autograd/views.h"
#include "core/map.h"
#include "ops/framework/basic.h"
#include "ops/framework/devices.h"
#include "python/binder.h"

namespace tt {
namespace {

Span<PyObject*> arguments_of(const Overload& overload, const Bound& bound) {
  return overload.binds_itself ? items_of(bound.arguments[0])
                               : Span<PyObject*>(bound.arguments, overload.parameters.size());
}

bool holds_grad(Span<PyObject*> objects, bool is_nested = false) {
  for (PyObject* object : objects) {
    if (is_tensor(object) ? as_tensor(object).requires_grad()
                          : !is_nested && is_sequence(object) && holds_grad(items_of(object), true))
      return true;
  }
  return false;
}

bool is_recorded(const Overload& overload, const Bound& bound) {
  return grad_enabled() && !thread_state().inference && holds_grad(arguments_of(overload, bound));
}

// The object with `change` applied to the tensor that it is, or to those that it lists.
Object map_tensors(PyObject* object, Tensor (*change)(const Tensor&)) {
  const auto one = [change](PyObject* item) {
    return is_tensor(item) ? change(as_tensor(item)).or_none() : Object::borrow(item);
  };
  if (!is_sequence(object)) return one(object);
  return tuple_of(items_of(Object::take(PySequence_Tuple(object)).ptr()), one);
}

// A Python op gets plain ints, numbers and tuples, whatever the caller used.
void normalise(const Overload& overload, Bound& bound) {
  for (size_t i = 0; i < overload.parameters.size(); ++i) {
    PyObject* const value = bound.arguments[i];
    const ArgType type = overload.parameters[i].type;
    if (type.kind < Kind::Operand || value == Py_None || !accepts(type, value)) continue;
    const bool is_plain = PyLong_Check(value) || PyFloat_CheckExact(value) || PyComplex_CheckExact(value);
    if (type.kind == Kind::Ints)
      bound.replace(i, to_python(Convert<Dims>::from(value)));
    else if (type.kind == Kind::Floats)
      bound.replace(i, tuple_of(Convert<std::vector<double>>::from(value), [](double v) { return to_python(v); }));
    else if (type.kind == Kind::DType)
      bound.replace(i, to_python(Convert<DType>::from(value)));
    else if (is_plain || type.kind > Kind::Float || (type.kind == Kind::Operand && is_tensor(value)))
      continue;
    else if (type.kind == Kind::Int)
      bound.replace(i, to_python(Convert<int64_t>::from(value)));
    else
      bound.replace(i, to_python(Convert<Scalar>::from(value)));
  }
}

Object run_body(const Overload& overload, Bound& bound, const Into& into) {
  if (overload.thunk) return overload.thunk(overload.target, bound.arguments, into);
  if (overload.binds_itself)
    return Object::take(PyObject_Call(overload.function.ptr(), bound.arguments[0], bound.keywords));
  normalise(overload, bound);
  return Object::take(
      PyObject_Vectorcall(overload.function.ptr(), bound.arguments, overload.positional, overload.keyword_names.ptr()));
}

Object run_recorded(const Overload& overload, Bound& bound) {
  if (!overload.derivative || !is_recorded(overload, bound)) return run_body(overload, bound, {});
  const Object result = [&] {
    const NoGrad no_grad;
    return run_body(overload, bound, {});
  }();
  const Object named = Object::take(PyDict_New());
  for (size_t i = 0; i < overload.parameters.size(); ++i)
    check_status(PyDict_SetItem(named.ptr(), overload.parameters[i].name.ptr(), bound.arguments[i]));
  return call_object(overload.derivative, {result.ptr(), named.ptr()});
}

// Indices and single numbers may stay on the CPU beside meta tensors.
bool is_on_cpu(PyObject* object) {
  const Tensor tensor = is_tensor(object) ? as_tensor(object) : Tensor();
  return tensor && !tensor.is_meta() && tensor.dim() && is_inexact(tensor.dtype());
}

// A native op that only knows plain tensors is sketched for meta ones, and gets conjugates carried out.
Object run_on_stand_ins(const Overload& overload, Bound& bound) {
  require<NotImplementedError>(!(bound.traits & kSparse), overload.name, ": not defined for sparse tensors");
  const bool writes = overload.name.ends_with('_') && !overload.name.ends_with("__") && is_tensor(bound.arguments[0]);
  const Tensor written = writes ? as_tensor(bound.arguments[0]) : Tensor();
  if (bound.traits & kMeta) {
    const Span<PyObject*> arguments = arguments_of(overload, bound);
    require((!writes || written.is_meta()) && std::none_of(arguments.begin(), arguments.end(), is_on_cpu),
            overload.name, ": got tensors on two devices, cpu and meta");
    const Sketching sketch(true);
    return run_recorded(overload, bound);
  }
  for (size_t i = 0; i < overload.parameters.size(); ++i) bound.replace(i, map_tensors(bound.arguments[i], resolved));
  const Object result = run_recorded(overload, bound);
  if (writes && written.ptr() != bound.arguments[0]) return copy_(written, as_tensor(bound.arguments[0])).or_none();
  return result;
}

bool takes_as_they_are(const Overload& overload, const Bound& bound) {
  return !(bound.traits & ~(kHollow | kHandled)) || !overload.thunk ||
         overload.has(bound.traits & kSparse ? kAnyLayout : kAnyTensor);
}

Object hand_over(Overload& overload, Bound& bound, bool inplace) {
  normalise(overload, bound);
  return interpret(overload, arguments_of(overload, bound), inplace);
}

Object compute(Overload& overload, Bound& bound) {
  if (has_interpreters && goes_to_interpreters(overload, bound.traits)) [[unlikely]]
    return hand_over(overload, bound, false);
  return takes_as_they_are(overload, bound) ? run_recorded(overload, bound) : run_on_stand_ins(overload, bound);
}

bool writes_directly(const Overload& overload, const Bound& bound) {
  return overload.takes_into && takes_as_they_are(overload, bound) &&
         !(overload.derivative && is_recorded(overload, bound));
}

Object run_inplace(Overload& overload, Bound& bound) {
  if (has_interpreters && goes_to_interpreters(overload, bound.traits)) [[unlikely]]
    return hand_over(overload, bound, true);
  const Tensor self = as_tensor(arguments_of(overload, bound)[0]);
  if (writes_directly(overload, bound)) return run_body(overload, bound, {self, true});
  const bool recorded = is_recorded(overload, bound);
  require_writable(self, recorded);
  if (overload.has(kView)) {
    const Tensor view = from_python<Tensor>(compute(overload, bound).ptr());
    InUse::require_idle(overload.name, self, InUse::kThisOp);
    set_geometry(self, view.geometry());
    bump_version(self);
    if (recorded && !view.is(self)) set_history(self, {view->grad_fn, view->output_index});
    return self.or_none();
  }
  // The op may save its input, which is about to be overwritten.
  if (recorded && !overload.binds_itself)
    for (size_t i = 0; i < overload.parameters.size(); ++i)
      if (bound.arguments[i] == self.ptr()) bound.replace(i, clone(self).or_none());
  const Tensor result = from_python<Tensor>(compute(overload, bound).ptr());
  require(result.sizes() == self.sizes(), overload.name, "_: the result has shape ", result.sizes(),
          ", which does not fit the tensor's ", self.sizes());
  require(can_cast(result.dtype(), self.dtype()), overload.name, "_: a result of ", result.dtype(),
          " cannot be written into a tensor of ", self.dtype());
  return copy_(self, result).or_none();
}

Object run_out(Overload& overload, Bound& bound) {
  const bool is_single = is_tensor(bound.out);
  require<TypeError>(is_single || accepts({Kind::Tensors}, bound.out), overload.name,
                     ": 'out' must be a tensor or a tuple of them, got ", type_name(bound.out));
  const TensorList outs = is_single ? TensorList{as_tensor(bound.out)} : Convert<TensorList>::from(bound.out);
  if (is_single && overload.dtype_parameter >= 0 && bound.arguments[overload.dtype_parameter] == Py_None)
    bound.replace(overload.dtype_parameter, to_python(outs[0].dtype()));
  if (is_single && writes_directly(overload, bound) && !is_intercepted(bound.traits, kEveryOp | kRandomOps))
    return run_body(overload, bound, {outs[0]});

  const Object result = compute(overload, bound);
  const TensorList results =
      is_tensor(result.ptr()) ? TensorList{as_tensor(result.ptr())} : from_python<TensorList>(result.ptr());
  require<TypeError>(results.size() == outs.size(), overload.name, ": 'out' must hold ", results.size(),
                     " tensors, got ", outs.size());
  require(!needs_grad(results), overload.name, ": out= cannot be differentiated, but an argument requires grad");
  for (size_t i = 0; i < outs.size(); ++i) {
    const Tensor& value = results[i];
    prepare_out(overload.name, outs[i], value.sizes(),
                is_dense(value.sizes(), value.strides()) ? value.strides() : Dims(), value.dtype(),
                overload.has(kOutCasts));
  }
  for (size_t i = 0; i < outs.size(); ++i)
    copy_(outs[i], results[i]->storage.is(outs[i]->storage) ? clone(results[i]) : results[i]);
  return is_single ? outs[0].or_none() : to_python(outs);
}

Object run_factory(Overload& overload, Bound& bound) {
  for (PyObject* flag : {bound.requires_grad, bound.pin_memory})
    require<TypeError>(!flag || PyBool_Check(flag), overload.name, ": requires_grad and pin_memory must be bools");
  require(bound.pin_memory != Py_True, overload.name,
          ": pinned memory needs an accelerator, and torchtwin runs on the CPU");
  bool& on_meta = thread_state().factories_on_meta;
  const bool has_model = !overload.parameters.empty() && overload.parameters[0].type.kind == Kind::Tensor;
  const Scoped<bool> device(on_meta, bound.device                     ? names_meta(bound.device)
                                     : has_model && !bound.is_private ? as_tensor(bound.arguments[0]).is_meta()
                                                                      : on_meta);
  // A model lends its shape and dtype, not its values.
  if (has_model) bound.traits &= kSparse | kHandled;
  Object result = bound.out ? run_out(overload, bound) : compute(overload, bound);
  if (on_meta && !bound.out) result = map_tensors(result.ptr(), to_meta);
  if (bound.layout) result = call_object(python_attribute("_core.layouts", "in_layout"), {result.ptr(), bound.layout});
  if (bound.requires_grad == Py_True) call("Tensor.requires_grad_", result);
  return result;
}

}  // namespace

bool goes_to_interpreters(const Overload& overload, uint8_t traits) {
  return !overload.is_composite && !overload.binds_itself &&
         is_intercepted(traits, overload.is_random ? kEveryOp | kRandomOps : kEveryOp);
}

Object run_overload(Overload& overload, Bound& bound, bool inplace) {
  if (inplace) return run_inplace(overload, bound);
  Object result = overload.has(kFactory) ? run_factory(overload, bound)
                  : bound.out            ? run_out(overload, bound)
                                         : compute(overload, bound);
  if (Py_TYPE(result.ptr()) == tensor_type && result.is_unique()) {
    // The writes that filled a new tensor do not count, once nothing else can have noted them.
    VersionCounter* const counter = reinterpret_cast<TensorObject*>(result.ptr())->counter;
    if (counter && counter->references == 1 && !as_tensor(result.ptr())->base) counter->value = 0;
  }
  if (!overload.result_class || bound.is_private || !is_sequence(result.ptr())) return result;
  return call_object(overload.result_class, {result.ptr()});
}

void prepare_out(std::string_view op, const Tensor& out, const Dims& sizes, const Dims& strides, DType dtype,
                 bool casts) {
  require(!needs_grad({out}), op, ": out= cannot be differentiated, but the tensor given for it requires grad");
  require(casts ? can_cast(dtype, out.dtype()) : dtype == out.dtype(), op, ": a result of ", dtype,
          " cannot be written into an 'out' of ", out.dtype());
  require_writable(out, false);
  require_no_self_overlap(op, out);
  if (out.sizes() == sizes) return;
  if (out.numel())
    warn({op, ": 'out' was resized from ", out.sizes(), " to ", sizes, "; pass an empty one to reuse it quietly"});
  resize(out, sizes, strides.empty() ? contiguous_strides(sizes) : strides);
}

}  // namespace tt
