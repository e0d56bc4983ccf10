#include "replay/guards.h"

namespace tt {
namespace {

// The patterns are of each key and its value in turn.
bool has_items(PyObject* dict, const std::vector<Pattern>& items, Slots& slots) {
  if (2 * PyDict_GET_SIZE(dict) != std::ssize(items)) return false;
  PyObject *key, *value;
  Py_ssize_t place = 0;
  for (size_t i = 0; i < items.size() && PyDict_Next(dict, &place, &key, &value); i += 2)
    if (!items[i].match(key, slots) || !items[i + 1].match(value, slots)) return false;
  return true;
}

// A number that changes whenever the dict does, or zero where Python keeps none.
uint64_t version_of([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX < 0x030C0000
  return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#else
  return 0;
#endif
}

// What a function of the C API gave, or nothing if it raised.
Object unless_raised(PyObject* result) {
  if (result) return Object::take(result);
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw PythonError();
  return PyErr_Clear(), Object();
}

// A number that changes whenever the class or one of its bases does, or zero.
int64_t class_version(PyTypeObject* type) {
  static PyObject* const name = PyUnicode_InternFromString("__doc__");
  // A class is given a version by the first look-up after a change.
  if (!type->tp_version_tag) _PyType_Lookup(type, name);
  return type->tp_version_tag;
}

}  // namespace

Guards::Guards(PyObject* descriptions, int64_t slots) {
  guards_.reserve(fields_of(descriptions).size());
  for (PyObject* description : fields_of(descriptions)) {
    const Span<PyObject*> fields = fields_of(description, 5);
    const Kind kind = static_cast<Kind>(slot_number(fields[0], kProbe + 1));
    const int64_t slot = fields[1] == Py_None ? -1 : slot_number(fields[1], slots);
    Guard& guard = guards_.emplace_back(Guard{kind, slot, fields[2], fields[3], {}, {}, 0});
    const bool has_pattern = kind == kEntry || kind == kClass || kind == kInstance || kind == kProbe;
    for (PyObject* item : fields_of(fields[4], has_pattern)) guard.expected.emplace_back(item, slots);
    for (const Pattern& pattern : guard.expected)
      if (pattern.takes_objects()) guard.takers.push_back(&pattern);
    if (kind == kLacks) fields_of(guard.detail);
    if (kind == kTensor) guard.number = looks_.size(), looks_.emplace_back(guard.detail);
  }
}

bool Guards::holds(const Guard& guard, PyObject* subject, Slots& slots) const {
  const auto while_unchanged = [&](auto check) {
    const int64_t version =
        guard.kind == kClass ? class_version(reinterpret_cast<PyTypeObject*>(subject)) : version_of(subject);
    if (!version || version != guard.number) return check() && (guard.number = version, true);
    for (const Pattern* pattern : guard.takers) pattern->take_objects(slots);
    return true;
  };
  const auto matches = [&](PyObject* value, const Pattern& pattern) { return value && pattern.match(value, slots); };
  const auto probe = [&] {
    return matches(unless_raised(PyObject_CallOneArg(guard.detail, subject)).ptr(), guard.expected[0]);
  };
  if (guard.kind <= kLacks && !PyDict_Check(subject)) return false;
  switch (guard.kind) {
    case kItems:
      return while_unchanged([&] { return has_items(subject, guard.expected, slots); });
    case kEntry:
      return while_unchanged([&] { return matches(PyDict_GetItem(subject, guard.detail), guard.expected[0]); });
    case kLacks:
      return while_unchanged([&] {
        return std::ranges::none_of(items_of(guard.detail),
                                    [&](PyObject* key) { return PyDict_GetItem(subject, key); });
      });
    case kList:
      return PyList_Check(subject) && std::ranges::equal(items_of(subject), guard.expected, matches);
    case kClass:
      return PyType_Check(subject) && while_unchanged(probe);
    case kInstance:
      return matches(reinterpret_cast<PyObject*>(Py_TYPE(subject)), guard.expected[0]) &&
             (guard.expected.size() == 1 ||
              matches(unless_raised(PyObject_GenericGetDict(subject, nullptr)).ptr(), guard.expected[1]));
    case kFunction: {
      if (!PyFunction_Check(subject)) return false;
      PyObject* const parts[] = {PyFunction_GET_CODE(subject), PyFunction_GET_DEFAULTS(subject),
                                 PyFunction_GET_KW_DEFAULTS(subject), PyFunction_GET_CLOSURE(subject)};
      return std::ranges::equal(parts, guard.expected, [&](PyObject* part, const Pattern& pattern) {
        return matches(part ? part : Py_None, pattern);
      });
    }
    case kTensor:
      return looks_[guard.number].fits(subject);
    default:
      return probe();
  }
}

PyObject* Guards::subject(int64_t number, const Slots& slots) const {
  const Guard& guard = guards_[number];
  return guard.slot < 0 ? guard.subject : slots[guard.slot].ptr();
}

int64_t Guards::failing(Slots& slots) const {
  for (int64_t i = 0; i < std::ssize(guards_); ++i)
    if (PyObject* const object = subject(i, slots); object && !holds(guards_[i], object, slots)) return i;
  return -1;
}

}  // namespace tt
