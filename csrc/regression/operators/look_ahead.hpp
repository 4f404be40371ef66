// XᵀWX for one Lanczos iteration on a column-major X, with X read once per step.
//
// One pass over columns can compute Xᵀt and then X w, but not X v and then Xᵀt. So the pass that
// computes the product of v also computes the scores X w, for the w that the Lanczos recurrence
// will derive from that product. The next input vector is compared with w. If they differ by more
// than rounding, its scores take a separate pass, so the product is correct for any unit vectors.
#pragma once

#include <vector>

#include "regression/operators/operators.hpp"

namespace specfast::regression {

class LookAheadColumns final : public Operator {
 public:
  // X has short columns, and all rows are training rows. `means` and `squares` have an entry per
  // column.
  LookAheadColumns(const Rows& rows, const double* means, const double* squares,
                   const double* weights)
      : rows_(rows), means_(means), squares_(squares), weights_(weights) {}

  Index size() const override { return rows_.width(); }
  Index n_folds() const override { return 1; }
  void apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) override;

 private:
  // A vector, and its product with the centered X.
  struct ScoredVector {
    std::vector<double> vector, scores;
  };

  void apply_to_vector(const double* in, double* out, int n_threads);
  bool derive_scores(ScoredVector& current);
  double compute_score_scale(const std::vector<double>& vector) const;

  Rows rows_;
  const double *means_, *squares_, *weights_;
  std::vector<ScoredVector> history_;
  ScoredVector expected_;
};

}  // namespace specfast::regression
