// Frame weights for labels, where a feature is the indicator of a n-gram: `order` states a lag
// apart.
#pragma once

#include "oom/counting/labels.hpp"
#include "oom/stream/windows.hpp"

namespace specfast::oom {

struct NgramCoefficients {
  Span<const std::int64_t> states;
  MatrixView<const Code> ngrams;  // (n_ngrams, order), contiguous; indices into states
  // (1 + n_ngrams): a constant, then what each n-gram adds to it. A null `right` is the factor 1.
  const double *left, *right;
};

// Writes left(past) * right(future) at the center of each window without a gap in `weights`
// (batch.rows), and nothing elsewhere. Throws std::invalid_argument for a label not in `states`.
void write_word_weights(const Batch& batch, const NgramCoefficients& coefficients,
                        const Windows& windows, double* weights, int n_threads);

}  // namespace specfast::oom
