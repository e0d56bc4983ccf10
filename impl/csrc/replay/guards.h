// Checking that Python's objects are as a recorded call found them. torchtwin/_graph/heap.py says which matter.
#pragma once

#include "replay/patterns.h"

namespace tt {

class Guards {
 public:
  explicit Guards(PyObject* descriptions);
  // The number of a guard that does not hold, or -1.
  int64_t failing() const;

 private:
  enum Kind {
    kItems,     // a dict has these keys in this order, and these values; the dict itself stands for any value
    kEntry,     // a dict has this value for a key; the dict itself stands for none
    kLacks,     // a dict has none of these keys
    kList,      // a list has these items
    kClass,     // as kProbe, for a class; it is asked only when the class has changed
    kInstance,  // an object has this class, and this __dict__ unless that is None
    kFunction,  // a function has this code, these defaults and this dict of keyword defaults
    kTensor,    // a tensor has this look
    kProbe,     // a function gives this value for the object
  };
  struct Guard {
    Kind kind;
    PyObject *subject, *first, *second;
    mutable int64_t number;  // the version at which it last held, or the place of the look
  };
  bool holds(const Guard& guard) const;

  std::vector<Guard> guards_;
  std::vector<Look> looks_;
  mutable int64_t last_failed_ = -1;  // it is likely to fail again, and so is asked first
};

}  // namespace tt
