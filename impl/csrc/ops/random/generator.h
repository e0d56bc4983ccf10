// The Python type `Generator`.
#pragma once

#include "core/object.h"
#include "kernels/random_engine.h"

namespace tt {

// The engine of an op's `generator` argument; None stands for the default one. Draw with the GIL held, which is what
// keeps each op's draws together when threads share a generator.
RandomEngine& engine_of(std::string_view op, const Object& generator);

}  // namespace tt
