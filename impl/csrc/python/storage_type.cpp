// `UntypedStorage`. Its conveniences are in torchtwin/_storage.py.
#include <cstring>

#include "autograd/in_use.h"
#include "python/types.h"

namespace tt {
namespace {

using Self = Ref<Storage>;

Self self_of(const Object& object) { return Self::borrow(object.ptr()); }

PyObject* construct(PyTypeObject*, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    return Object::take(PyObject_Call(python_attribute("_storage", "construct").ptr(), arguments, keywords));
  });
}

void dealloc(PyObject* object) {
  auto* self = reinterpret_cast<Storage*>(object);
  PyTypeObject* const type = Py_TYPE(object);
  if (self->weakrefs) PyObject_ClearWeakRefs(object);
  destroy_storage(*self);
  type->tp_free(object);
  Py_DECREF(type);
}

int export_buffer(PyObject* object, Py_buffer* view, int flags) {
  auto* self = reinterpret_cast<Storage*>(object);
  return guarded_status([&] {
    require<TypeError>(!self->is_meta, "a storage on the meta device has no bytes");
    check_status(PyBuffer_FillInfo(view, object, self->data, self->nbytes, false, flags));
    ++self->pins;
  });
}

void release_buffer(PyObject* object, Py_buffer*) { --reinterpret_cast<Storage*>(object)->pins; }

Object borrow(const Object& source) {
  Object view = Object::take(PyMemoryView_FromObject(source.ptr()));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  require<ValueError>(PyBuffer_IsContiguous(&buffer, 'A'), "a storage can only borrow contiguous memory");
  return borrow_storage(buffer.buf, buffer.len, view).or_none();
}

// Moves the bytes into other memory, such as a shared mapping, taking every tensor on the storage along.
void move_into(Storage& self, const Object& memory) {
  const Self target = self_of(borrow(memory));
  require(!self.is_meta && !self.pins, "a storage that has no bytes, or that an array shows, cannot be moved");
  require(target->nbytes == self.nbytes, "a storage of ", self.nbytes, " bytes cannot move into ", target->nbytes);
  InUse::require_idle("share_memory_", self, InUse::kNoOp);
  std::memmove(target->data, self.data, self.nbytes);
  const Object lender = self.owner;  // kept until the storage is whole again
  destroy_storage(self);
  self.data = target->data;
  self.owner = target->owner;
}

PyMethodDef static_method(PyMethodDef definition) {
  definition.ml_flags |= METH_STATIC;
  return definition;
}

}  // namespace

void create_storage_type() {
  static PyMethodDef methods[] = {
      method("nbytes", [](const Object& self) { return self_of(self)->nbytes; }),
      method("data_ptr",
             [](const Object& self) {
               return self_of(self)->is_meta || !self_of(self)->nbytes
                          ? 0
                          : reinterpret_cast<intptr_t>(self_of(self)->data);
             }),
      method("resizable", [](const Object& self) { return !self_of(self)->owner && !self_of(self)->pins; }),
      method("resize_",
             [](const Object& self, int64_t nbytes) {
               if (nbytes != self_of(self)->nbytes) InUse::require_idle("resize_", *self_of(self), InUse::kNoOp);
               return resize_storage(*self_of(self), nbytes), self;
             }),
      method("_move_into", [](const Object& self, const Object& memory) { move_into(*self_of(self), memory); }),
      method("_lender", [](const Object& self) { return self_of(self)->owner; }),
      method("_is_meta", [](const Object& self) { return self_of(self)->is_meta; }),
      static_method(
          function("_new", [](int64_t nbytes, bool is_meta) { return new_storage(nbytes, is_meta).or_none(); })),
      static_method(function("_borrow", [](const Object& source) { return borrow(source); })),
      {}};
  static PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, offsetof(Storage, weakrefs), READONLY, nullptr},
                                  {}};
  storage_type = create_type("torchtwin.UntypedStorage", sizeof(Storage), 0,
                             {slot(Py_tp_new, construct), slot(Py_tp_dealloc, dealloc), slot(Py_tp_methods, methods),
                              slot(Py_tp_members, members)});
  // These two cannot be given as slots before Python 3.11.
  storage_type->tp_as_buffer->bf_getbuffer = export_buffer;
  storage_type->tp_as_buffer->bf_releasebuffer = release_buffer;
}

}  // namespace tt
