// Checking that Python's objects are as a recorded call found them. torchtwin/_graph/heap.py says which matter.
#pragma once

#include "replay/patterns.h"

namespace tt {

class Guards {
 public:
  Guards(PyObject* descriptions, int64_t slots);
  // The number of a guard that does not hold, or -1. Each puts into slots the objects that later ones are about.
  int64_t failing(Slots& slots) const;
  // Null if it is an argument, and the slots are not those of a call.
  PyObject* subject(int64_t number, const Slots& slots) const;

 private:
  enum Kind {
    kItems,     // a dict has these keys in this order, and these values
    kEntry,     // a dict has this value for a key
    kLacks,     // a dict has none of these keys
    kList,      // a list has these items
    kClass,     // as kProbe, for a class; it is asked only when the class has changed
    kInstance,  // an object has this class, and this __dict__ if one is given
    kFunction,  // a function has this code, defaults, keyword defaults and closure
    kTensor,    // a tensor has this look
    kProbe,     // a function gives this value for the object
  };
  struct Guard {
    Kind kind;
    int64_t slot;                // of the subject, or -1
    PyObject *subject, *detail;  // the detail is a key, keys, a look or a function
    std::vector<Pattern> expected;
    std::vector<const Pattern*> takers;  // those of them that fill slots
    mutable int64_t number;              // the version at which it last held, or the place of the look
  };
  bool holds(const Guard& guard, PyObject* subject, Slots& slots) const;

  std::vector<Guard> guards_;
  std::vector<Look> looks_;
};

}  // namespace tt
