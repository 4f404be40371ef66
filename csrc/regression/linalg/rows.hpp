// Products of vectors with X, which is read in place, in any layout and either precision.
#pragma once

#include <functional>
#include <variant>

#include "regression/linalg/panels.hpp"

namespace specfast::regression {

// Row i is Σₖ filter[k] (values[i + k] - shift); with an empty filter, values[i] - shift.
struct Rows {
  std::variant<MatrixView<const float>, MatrixView<const double>> values;
  const double* shift;
  Span<const double> filter;

  Index count() const {
    const Index input_count = std::visit([](auto m) { return m.rows; }, values);
    return input_count - std::max<Index>(filter.size - 1, 0);
  }
  Index width() const {
    return std::visit([](auto m) { return m.cols; }, values);
  }
};

// Throughout, `weights` is the diagonal of W, with one value per row, or null for the identity.

// A value near each column's mean, and exactly the value of a constant column.
void estimate_column_means(const Rows& rows, double* out);

// out[c] = X in[c].
void multiply(const Rows& rows, ConstVectors in, Vectors out, int n_threads);

// out[c] = Xᵀ in[c]. `squares`, if not null, receives the diagonal of XᵀWX.
void multiply_transposed(const Rows& rows, ConstVectors in, Vectors out, double* squares,
                         const double* weights, int n_threads);

// out[c] = Xᵀ transform(X in[c]), with X read from memory once. `transform(first, scores)` may
// modify the scores of the rows from `first` on; it is called from several threads.
void apply_normal_operator(const Rows& rows, ConstVectors in, Vectors out,
                           const std::function<void(Index, Vectors)>& transform, int n_threads);

// out = XᵀW (X in - mean), in a fused loop for a single vector. Returns false, having done nothing,
// if X is column-major or has very few columns.
bool try_fused_normal_product(const Rows& rows, const double* in, double mean,
                              const double* weights, double* out, int n_threads);

// Whether X's columns are contiguous and unfiltered, and short enough for several to stay in cache.
bool has_short_columns(const Rows& rows);

// sums += Xᵀ in, and then out = X sums, with X read from memory once. Requires short columns.
void multiply_by_columns(const Rows& rows, const double* in, double* sums, double* out,
                         int n_threads);

// With t = rotations x for each row x less `means`: out[0] = |t|², and out[1] = |x - loadingsᵀ t|².
void compute_projection_norms(const Rows& rows, const double* means, ConstVectors rotations,
                              ConstVectors loadings, Vectors out, int n_threads);

}  // namespace specfast::regression
