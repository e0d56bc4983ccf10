// A tensor's attributes, and the rules for assigning them.
#include "autograd/in_use.h"
#include "autograd/views.h"
#include "ops/framework/basic.h"
#include "ops/sparse/layout.h"
#include "ops/tensor/history.h"
#include "python/binder.h"
#include "python/types.h"

namespace tt {
namespace {

std::optional<DType> grad_dtype(const Tensor& self) {
  if (self->grad_dtype_rule == GradDType::Any) return std::nullopt;
  return self->grad_dtype_rule == GradDType::Given ? self->grad_dtype : self.dtype();
}

Tensor get_grad(const Tensor& self) {
  if (!self->grad && self->grad_fn && !self->retains_grad)
    warn({"the .grad of a tensor that is not a leaf is not filled by backward; call retain_grad() on it first"});
  return self->grad;
}

void set_grad(const Tensor& self, PyObject* value) {
  if (!value || value == Py_None) return self->grad.reset();
  require<TypeError>(is_tensor(value), "grad: expected a tensor or None, got ", type_name(value));
  const Tensor grad = as_tensor(value);
  require(!grad.is(self), "grad: a tensor cannot be its own gradient");
  if (const auto dtype = grad_dtype(self))
    require(grad.dtype() == *dtype, "grad: expected a gradient of ", *dtype, ", got ", grad.dtype());
  require(grad.is_meta() == self.is_meta(), "grad: the gradient must be on the tensor's device");
  require(grad.sizes() == self.sizes(), "grad: expected a gradient of shape ", self.sizes(), ", got ", grad.sizes());
  self->grad = grad;
}

void set_grad_dtype(const Tensor& self, PyObject* value) {
  require(!grad_fn(self), "grad_dtype: only a leaf has one");
  require(value && accepts({Kind::DType, true}, value), "grad_dtype: expected a dtype or None");
  const auto dtype = Convert<std::optional<DType>>::from(value);
  if (dtype && self->grad)
    require(self->grad.dtype() == *dtype, "grad_dtype: the tensor has a gradient of ", self->grad.dtype(),
            "; clear it first");
  self->grad_dtype_rule = dtype ? GradDType::Given : GradDType::Any;
  self->grad_dtype = dtype.value_or(self.dtype());
  if (self->accumulator) {
    self->accumulator->outputs[0].dtype = self->grad_dtype;
    self->accumulator->outputs[0].any_dtype = !dtype;
  }
}

// Of all attributes only this one gives a new tensor without an op, so only here must a subclass be asked.
Object get_data(const Tensor& self) {
  static PyObject* const name = PyUnicode_InternFromString("__torch_function__");
  static PyObject* const disabled = python_attribute("_C", "_disabled_torch_function_impl").release();
  PyTypeObject* const type = Py_TYPE(self.ptr());
  if (type != tensor_type && thread_state().overrides == Overrides::On && _PyType_Lookup(type, name) != disabled)
    return call_object(python_attribute("overrides", "_dispatch_data"), {self.ptr()});
  if (is_recording() && !is_handled(self)) return call_object(Object::borrow(find_callable("_data")), {self.ptr()});
  return (is_handled(self) ? call("detach", self) : shallow_copy(self, self.geometry())).or_none();
}

void set_data(const Tensor& self, PyObject* value) {
  require(value, "data: it cannot be deleted");
  require<TypeError>(is_tensor(value), "data: expected a tensor, got ", type_name(value));
  const Tensor data = as_tensor(value);
  require(self.is_meta() == data.is_meta() && layout_of(self) == layout_of(data),
          "data: the new tensor must have the same layout and device");
  require(!self.requires_grad() || is_inexact(data.dtype()), "data: a tensor that requires grad cannot hold ",
          data.dtype());
  // Threads that share a model may swap in new weights, which an op under way can bear.
  if (data.dtype() == self.dtype() && data->traits == self->traits && data.sizes() == self.sizes() &&
      data.strides() == self.strides())
    InUse::retain_storage(self);
  else
    InUse::require_idle("data", self, InUse::kNoOp);
  // Graphs that exist keep the accumulator that expects the old shape and dtype.
  if (data.dtype() != self.dtype() || data.sizes() != self.sizes()) self->accumulator = nullptr;
  const bool leaves_base = self->base && !data->storage.is(self->storage) && !self.requires_grad();
  assign_data(self, data);
  // It stays a view, as in PyTorch, but its writes no longer belong in the old root's history.
  if (leaves_base) self->base = detach(self);
}

void set_wants_grad(const Tensor& self, PyObject* value) {
  require(value && PyBool_Check(value), "requires_grad: expected a bool");
  require(!self->grad_fn, "requires_grad: it can only be set on a leaf; use detach() to get one");
  requires_grad_(self, value == Py_True);
}

template <class F>
PyGetSetDef property(const char* name, F read, setter write = nullptr) {
  return {name, get<Tensor>(read), write, nullptr, nullptr};
}

template <void (*write)(const Tensor&, PyObject*)>
setter set_with() {
  return set<Tensor>([](const Tensor& self, PyObject* value) { write(self, value); });
}

template <Object TensorFields::* member>
PyGetSetDef object_property(const char* name) {
  return property(
      name, [](const Tensor& self) { return self.get()->*member; },
      set<Tensor>([](const Tensor& self, PyObject* value) {
        self.get()->*member = Object::borrow(value == Py_None ? nullptr : value);
      }));
}

}  // namespace

PyGetSetDef* tensor_properties() {
  static PyGetSetDef properties[] = {
      property("shape", [](const Tensor& self) { return to_size(self.sizes()); }),
      property("ndim", [](const Tensor& self) { return self.dim(); }),
      property("dtype", [](const Tensor& self) { return self.dtype(); }),
      property("itemsize", [](const Tensor& self) { return self.itemsize(); }),
      property("nbytes", [](const Tensor& self) { return self.numel() * self.itemsize(); }),
      property("is_meta", [](const Tensor& self) { return self.is_meta(); }),
      property("is_sparse", [](const Tensor& self) { return layout_of(self) == Layout::Coo; }),
      property("_layout_number", [](const Tensor& self) { return int64_t(layout_of(self)); }),
      property(
          "data", [](const Tensor& self) { return get_data(self); }, set_with<set_data>()),
      property(
          "requires_grad", [](const Tensor& self) { return self.requires_grad(); }, set_with<set_wants_grad>()),
      property(
          "grad", [](const Tensor& self) { return get_grad(self); }, set_with<set_grad>()),
      property(
          "_grad", [](const Tensor& self) { return self->grad; }, set_with<set_grad>()),
      property(
          "grad_dtype",
          [](const Tensor& self) {
            require(!grad_fn(self), "grad_dtype: only a leaf has one");
            return grad_dtype(self);
          },
          set_with<set_grad_dtype>()),
      property("grad_fn", [](const Tensor& self) { return expose(Ref<Node>(grad_fn(self))); }),
      property("is_leaf", [](const Tensor& self) { return !grad_fn(self); }),
      property("output_nr", [](const Tensor& self) { return self->output_index; }),
      property("retains_grad", [](const Tensor& self) { return self->retains_grad; }),
      property("_base", [](const Tensor& self) { return self->base; }),
      property("_version",
               [](const Tensor& self) {
                 require(!self->is_inference, "_version: a tensor made in inference mode has none");
                 return self.version();
               }),
      object_property<&TensorFields::hooks>("_backward_hooks"),
      object_property<&TensorFields::post_accumulate_hooks>("_post_accumulate_grad_hooks"),
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
      {}};
  return properties;
}

}  // namespace tt
