#include "replay/patterns.h"

#include <bit>

namespace tt {
namespace {

int64_t flags_of(const Tensor& tensor) {
  const bool has_attributes = tensor->dict && PyDict_GET_SIZE(tensor->dict);
  return tensor.requires_grad() | tensor->is_inference << 1 | has_attributes << 2 | int64_t{tensor->traits} << 3;
}

bool has_same_bits(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

}  // namespace

Span<PyObject*> fields_of(PyObject* tuple, int64_t least) {
  require<TypeError>(PyTuple_Check(tuple) && PyTuple_GET_SIZE(tuple) >= least, "replay: expected a tuple of ", least,
                     " or more items, got ", type_name(tuple));
  return items_of(tuple);
}

int64_t slot_number(PyObject* number, int64_t count) {
  const int64_t slot = from_python<int64_t>(number);
  require<IndexError>(slot >= 0 && slot < count, "replay: ", slot, " is outside a range of ", count);
  return slot;
}

bool is_same_value(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) return has_same_bits(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
  if (PyComplex_CheckExact(a))
    return has_same_bits(PyComplex_RealAsDouble(a), PyComplex_RealAsDouble(b)) &&
           has_same_bits(PyComplex_ImagAsDouble(a), PyComplex_ImagAsDouble(b));
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a)) return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  if (!PyTuple_CheckExact(a)) return false;
  const Span<PyObject*> left = items_of(a), right = items_of(b);
  return std::equal(left.begin(), left.end(), right.begin(), right.end(), is_same_value);
}

Look::Look(PyObject* description) {
  if (description == Py_None) return;
  const Span<PyObject*> fields = fields_of(description, 5);
  type = reinterpret_cast<PyTypeObject*>(fields[0]);
  require<TypeError>(PyType_Check(fields[0]) && PyType_IsSubtype(type, tensor_type), "expected a class of tensors");
  dtype = from_python<DType>(fields[1]);
  sizes = from_python<Dims>(fields[2]), strides = from_python<Dims>(fields[3]);
  flags = from_python<int64_t>(fields[4]);
}

Object Look::describe(const Tensor& tensor) {
  return make_tuple({Object::borrow(Py_TYPE(tensor.ptr())), to_python(tensor.dtype()), to_python(tensor.sizes()),
                     to_python(tensor.strides()), to_python(flags_of(tensor))});
}

bool Look::fits(PyObject* object) const {
  if (!type) return is_tensor(object);
  if (Py_TYPE(object) != type) return false;
  const Tensor tensor = as_tensor(object);
  return tensor.dtype() == dtype && tensor.sizes() == sizes && tensor.strides() == strides && flags_of(tensor) == flags;
}

Pattern::Pattern(PyObject* description, int64_t slots) {
  const Span<PyObject*> fields = fields_of(description, 3);
  kind_ = static_cast<Kind>(slot_number(fields[0], kObject + 1));
  object_ = fields[1];
  if (kind_ == kTensor || kind_ == kRepeat) slot_ = slot_number(fields[1], slots);
  if (kind_ == kTensor) look_ = std::make_unique<Look>(fields[2]);
  if (kind_ == kObject) {
    require<TypeError>(PyWeakref_CheckRef(object_) || PyType_Check(object_),
                       "replay: expected a weak reference or a class");
    address_ = reinterpret_cast<PyObject*>(from_python<int64_t>(fields_of(description, 4)[2]));
    if (fields[3] != Py_None) slot_ = slot_number(fields[3], slots);
  }
  if (kind_ != kSequence && kind_ != kDict) return;
  for (PyObject* item : fields_of(fields[2])) items_.emplace_back(item, slots);
  if (kind_ == kDict) fields_of(object_, items_.size());
}

bool Pattern::match(PyObject* value, Slots& slots) const {
  switch (kind_) {
    case kValue:
      return is_same_value(value, object_);
    case kTensor:
      return look_->fits(value) && (slots[slot_] = Object::borrow(value), true);
    case kSequence:
      return is_sequence(value) && (object_ == Py_None || object_ == reinterpret_cast<PyObject*>(Py_TYPE(value))) &&
             match_items(items_of(value), slots);
    case kDict: {
      if (!PyDict_CheckExact(value)) return false;
      SmallVector<PyObject*, 8> keys, values;
      PyObject *key, *item;
      for (Py_ssize_t place = 0; PyDict_Next(value, &place, &key, &item);) keys.push_back(key), values.push_back(item);
      return match_keywords(keys, values.data(), slots);
    }
    case kRepeat:
      return slots[slot_].ptr() == value;
    case kObject: {
      const bool is_it = value == address_ &&
                         (PyType_Check(object_) ? object_ == reinterpret_cast<PyObject*>(Py_TYPE(value))
                                                : reinterpret_cast<PyWeakReference*>(object_)->wr_object == value);
      if (is_it) take_objects(slots);
      return is_it;
    }
    default:
      return true;
  }
}

void Pattern::take_objects(Slots& slots) const {
  if (kind_ == kObject && slot_ >= 0) slots[slot_] = Object::borrow(address_);
  for (const Pattern& item : items_) item.take_objects(slots);
}

bool Pattern::takes_objects() const {
  return (kind_ == kObject && slot_ >= 0) || std::ranges::any_of(items_, &Pattern::takes_objects);
}

bool Pattern::match_items(Span<PyObject*> items, Slots& slots) const {
  if (items.size() != std::ssize(items_)) return false;
  for (int64_t i = 0; i < items.size(); ++i)
    if (!items_[i].match(items[i], slots)) return false;
  return true;
}

bool Pattern::match_keywords(Span<PyObject*> names, PyObject* const* values, Slots& slots) const {
  return kind_ == kDict && names.size() == std::ssize(items_) &&
         std::equal(names.begin(), names.end(), items_of(object_).begin(), is_same_value) &&
         match_items({values, names.size()}, slots);
}

Recipe::Recipe(PyObject* description, int64_t slots) {
  const Span<PyObject*> fields = fields_of(description, 2);
  kind_ = static_cast<Kind>(slot_number(fields[0], kCall + 1));
  if (kind_ == kConstant)
    constant_ = fields[1];
  else if (kind_ == kSlot)
    slot_ = slot_number(fields[1], slots);
  else
    for (PyObject* item : fields_of(fields[1], kind_ == kCall)) items_.emplace_back(item, slots);
}

Object Recipe::make(const Slots& slots) const {
  if (kind_ == kConstant) return Object::borrow(constant_);
  if (kind_ == kSlot) return slots[slot_].or_none();
  const Object tuple = tuple_of(items_, [&](const Recipe& item) { return item.make(slots); });
  if (kind_ == kTuple) return tuple;
  if (kind_ == kList) return Object::take(PySequence_List(tuple.ptr()));
  const Span<PyObject*> items = items_of(tuple.ptr());
  return Object::take(PyObject_Vectorcall(items[0], items.begin() + 1, items.size() - 1, nullptr));
}

}  // namespace tt
