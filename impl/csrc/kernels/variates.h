// Single draws that take a varying number of words. The methods, and the order of their draws, are PyTorch's.
#pragma once

#include "kernels/random_engine.h"

namespace tt {

// Of unit scale.
double gamma_variate(RandomEngine& engine, double shape);
double poisson_variate(RandomEngine& engine, double rate);
// The mean and the counts have the precision of the operands, as in PyTorch.
double binomial_variate(RandomEngine& engine, double count, double p, bool is_float32);

}  // namespace tt
