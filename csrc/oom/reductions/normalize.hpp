// Weights that sum to 1.
#pragma once

#include "runtime/views.hpp"

namespace specfast::oom {

// Returns the weights' sum, and divides them by it if it is positive.
double normalize_weights(Span<double> weights, int n_threads);

}  // namespace specfast::oom
