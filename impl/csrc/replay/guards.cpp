#include "replay/guards.h"

namespace tt {
namespace {

constexpr int64_t kAhead = 16;

bool is_same(PyObject* a, PyObject* b) { return a == b || is_same_value(a, b); }

bool has_items(PyObject* dict, Span<PyObject*> keys, Span<PyObject*> values) {
  if (PyDict_GET_SIZE(dict) != keys.size()) return false;
  PyObject *key, *value;
  Py_ssize_t place = 0;
  for (int64_t i = 0; i < keys.size() && PyDict_Next(dict, &place, &key, &value); ++i)
    if (!is_same(key, keys[i]) || (values[i] != dict && !is_same(value, values[i]))) return false;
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

Guards::Guards(PyObject* descriptions) {
  for (PyObject* description : fields_of(descriptions)) {
    const Span<PyObject*> fields = fields_of(description, 4);
    Guard guard{static_cast<Kind>(slot_number(fields[0], kProbe + 1)), fields[1], fields[2], fields[3], 0};
    const bool is_fit = guard.kind <= kLacks      ? PyDict_Check(guard.subject)
                        : guard.kind == kList     ? PyList_Check(guard.subject)
                        : guard.kind == kClass    ? PyType_Check(guard.subject)
                        : guard.kind == kFunction ? PyFunction_Check(guard.subject)
                                                  : true;
    require<TypeError>(is_fit, "replay: this guard is not for a ", type_name(guard.subject));
    if (guard.kind == kItems) fields_of(guard.second, fields_of(guard.first).size());
    if (guard.kind == kList || guard.kind == kLacks) fields_of(guard.first);
    if (guard.kind == kFunction) fields_of(guard.first, 3);
    if (guard.kind == kTensor) guard.number = looks_.size(), looks_.emplace_back(guard.first);
    guards_.push_back(guard);
  }
}

bool Guards::holds(const Guard& guard) const {
  const auto& [kind, subject, first, second, number] = guard;
  const auto while_unchanged = [&](auto check) {
    const int64_t version = guard.kind == kClass ? class_version(reinterpret_cast<PyTypeObject*>(guard.subject))
                                                 : version_of(guard.subject);
    return (version && version == guard.number) || (check() && (guard.number = version, true));
  };
  const auto probe = [&] {
    const Object value = unless_raised(PyObject_CallOneArg(guard.first, guard.subject));
    return value && is_same(value.ptr(), guard.second);
  };
  switch (kind) {
    case kItems:
      return while_unchanged([&] { return has_items(guard.subject, items_of(guard.first), items_of(guard.second)); });
    case kEntry:
      return while_unchanged([&] {
        PyObject* const value = PyDict_GetItem(guard.subject, guard.first);
        return is_same(value ? value : guard.subject, guard.second);
      });
    case kLacks:
      return while_unchanged([&] {
        return std::ranges::none_of(items_of(guard.first),
                                    [&](PyObject* key) { return PyDict_GetItem(guard.subject, key); });
      });
    case kList:
      return std::ranges::equal(items_of(subject), items_of(first), is_same);
    case kClass:
      return while_unchanged(probe);
    case kInstance:
      return reinterpret_cast<PyObject*>(Py_TYPE(subject)) == first &&
             (second == Py_None || unless_raised(PyObject_GenericGetDict(subject, nullptr)).ptr() == second);
    case kFunction: {
      PyObject* const parts[] = {PyFunction_GET_CODE(subject), PyFunction_GET_DEFAULTS(subject),
                                 PyFunction_GET_KW_DEFAULTS(subject)};
      return std::equal(parts, parts + 3, items_of(first).begin(),
                        [](PyObject* part, PyObject* expected) { return is_same(part ? part : Py_None, expected); });
    }
    case kTensor:
      return looks_[number].fits(subject);
    default:
      return probe();
  }
}

int64_t Guards::failing() const {
  if (last_failed_ >= 0 && !holds(guards_[last_failed_])) return last_failed_;
  for (int64_t i = 0; i < std::ssize(guards_); ++i) {
    // A model's kernels have pushed all these objects out of the cache.
    if (i + kAhead < std::ssize(guards_)) __builtin_prefetch(guards_[i + kAhead].subject);
    if (!holds(guards_[i])) return last_failed_ = i;
  }
  return last_failed_ = -1;
}

}  // namespace tt
