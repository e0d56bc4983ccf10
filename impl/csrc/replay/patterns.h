// Taking Python values apart into numbered slots, and putting others together from them.
//
// Everything in this folder is read from nested tuples that torchtwin/_graph/program.py writes. It only borrows their
// items, so whoever reads a description keeps it alive.
#pragma once

#include <memory>

#include "core/convert.h"

namespace tt {

using Slots = SmallVector<Object, 16>;

// The items of a part of a description, of which there must be at least `least`.
Span<PyObject*> fields_of(PyObject* tuple, int64_t least = 0);
// A slot's number, which must be below `count`.
int64_t slot_number(PyObject* number, int64_t count);

// Whether no program can tell the two apart but by their address. Only numbers, strings and tuples are looked into.
bool is_same_value(PyObject* a, PyObject* b);

// All that Python code can learn of a tensor without an op, apart from its history.
struct Look {
  PyTypeObject* type = nullptr;  // null matches every tensor
  DType dtype{};
  Dims sizes, strides;
  int64_t flags = 0;

  Look() = default;
  // From what describe() gave, or None.
  explicit Look(PyObject* description);
  static Object describe(const Tensor& tensor);
  bool fits(PyObject* object) const;
};

// What a value must be like. Matching it puts its tensors into slots.
class Pattern {
 public:
  Pattern(PyObject* description, int64_t slots);
  bool match(PyObject* value, Slots& slots) const;
  // For a pattern of a sequence or of a dict.
  bool match_items(Span<PyObject*> items, Slots& slots) const;
  bool match_keywords(Span<PyObject*> names, PyObject* const* values, Slots& slots) const;
  // For a value that is known to match still: fills the slots of the objects that the pattern does not own.
  void take_objects(Slots& slots) const;
  bool takes_objects() const;

 private:
  // kObject is one at a known address that the pattern does not keep alive. A weak reference shows that it is still the
  // same. Where there can be none, its class must be, and a guard checks its contents.
  enum Kind { kValue, kTensor, kSequence, kDict, kRepeat, kAnything, kObject };

  Kind kind_;
  PyObject* object_ = nullptr;  // the value, the sequence's type or None, the dict's keys, or a kObject's witness
  PyObject* address_ = nullptr;
  int64_t slot_ = -1;
  std::unique_ptr<Look> look_;
  std::vector<Pattern> items_;
};

// How to make a value from constants and slots.
class Recipe {
 public:
  Recipe(PyObject* description, int64_t slots);
  Object make(const Slots& slots) const;

 private:
  enum Kind { kConstant, kSlot, kTuple, kList, kCall };  // a call's first item is the function

  Kind kind_;
  PyObject* constant_ = nullptr;
  int64_t slot_ = 0;
  std::vector<Recipe> items_;
};

}  // namespace tt
