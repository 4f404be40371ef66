// The symmetric matrices XᵀWX and X Xᵀ, summed from packed panels.
#pragma once

#include <cstdint>

#include "regression/linalg/rows.hpp"

namespace specfast::regression {

// out = ZᵀWZ for Z = [X | responses | 1], over the rows edges[0]:edges[1], edges[2]:edges[3], ...
// `responses` has a row for each response. `weights` is the diagonal of W, or null for the
// identity.
void compute_cross_products(const Rows& rows, ConstVectors responses, const double* weights,
                            Span<const std::int64_t> edges, Vectors out, int n_threads);

// out = X Xᵀ, for unfiltered rows.
void compute_gram_matrix(const Rows& rows, Vectors out, int n_threads);

}  // namespace specfast::regression
