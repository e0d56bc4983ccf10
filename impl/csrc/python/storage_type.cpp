// `UntypedStorage`. Its conveniences are in torchtwin/_storage.py.
#include <sys/mman.h>

#include <cstring>

#include "autograd/in_use.h"
#include "core/deferral.h"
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
    settle(*self);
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

// A shared mapping of a file's first bytes. Unlike Python's `mmap`, it holds no descriptor.
Self map_file(int64_t descriptor, int64_t nbytes) {
  const size_t length = std::max<int64_t>(nbytes, 1);
  void* const data = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (data == MAP_FAILED) PyErr_SetFromErrno(PyExc_OSError), throw PythonError();
  const Object owner = Object::take(PyCapsule_New(data, nullptr, [](PyObject* capsule) {
    munmap(PyCapsule_GetPointer(capsule, nullptr), reinterpret_cast<size_t>(PyCapsule_GetContext(capsule)));
  }));
  PyCapsule_SetContext(owner.ptr(), reinterpret_cast<void*>(length));
  return borrow_storage(data, nbytes, owner);
}

// Moves the bytes into other memory, such as a shared mapping, taking every tensor on the storage along.
// If an array still shows the old bytes, the result owns them, and must be kept for as long as the storage.
Object move_into(Storage& self, const Object& memory) {
  const Self target = self_of(borrow(memory)), old = new_storage(0);
  require(!self.is_meta, "a storage that has no bytes cannot be moved");
  require(target->nbytes == self.nbytes, "a storage of ", self.nbytes, " bytes cannot move into ", target->nbytes);
  InUse::require_idle("share_memory_", self, InUse::kNoOp);
  settle(self);
  std::memmove(target->data, self.data, self.nbytes);
  old->data = self.data == self.local ? old->local : self.data;
  old->nbytes = self.nbytes;
  old->owner = std::exchange(self.owner, target->owner);
  self.data = target->data;
  return self.pins ? old.or_none() : none();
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
               expose_address(*self_of(self));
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
      method("_move_into", [](const Object& self, const Object& memory) { return move_into(*self_of(self), memory); }),
      method("_lender", [](const Object& self) { return self_of(self)->owner; }),
      method("_is_meta", [](const Object& self) { return self_of(self)->is_meta; }),
      static_method(
          function("_new", [](int64_t nbytes, bool is_meta) { return new_storage(nbytes, is_meta).or_none(); })),
      static_method(
          function("_map", [](int64_t descriptor, int64_t nbytes) { return map_file(descriptor, nbytes).or_none(); })),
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
