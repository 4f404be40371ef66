// The matrices that Krylov methods iterate on, for several folds of the rows at once.
#pragma once

#include <cstdint>
#include <vector>

#include "regression/linalg/rows.hpp"
#include "regression/operators/symmetric.hpp"

namespace specfast::regression {

// assignments(fold, row) is kTraining, kUnused, or the row's index among the fold's held-out rows.
using FoldAssignments = MatrixView<const std::int32_t>;
constexpr std::int32_t kTraining = -1, kUnused = -2;

// Vectors are grouped by fold, the same number for each. A vector represents a function of the
// rows.
class Operator {
 public:
  virtual ~Operator() = default;
  virtual Index size() const = 0;
  virtual Index n_folds() const = 0;
  // out[c] = A in[c]. held_out[c] receives the centered function's values on the held-out rows, and
  // as its last element the mean that centering removed.
  virtual void apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) = 0;
  // Removes the part of a vector that rounding has put outside the fold's subspace.
  virtual void project(Index /*fold*/, double* /*vector*/) const {}
};

// op.apply() for vectors that may lie outside their folds' subspaces.
void project_and_apply(Operator& op, ConstVectors in, Vectors out, Vectors held_out, int n_threads);

// S K S on each fold's training rows, where the diagonal S holds the roots of the sample weights,
// or is the identity if `root_weights` is null. If `center`, K is centered with those weights.
class FoldedMatrix final : public Operator {
 public:
  FoldedMatrix(SymmetricMatrix& matrix, FoldAssignments assignments, bool center,
               const double* root_weights);

  Index size() const override { return matrix_.size(); }
  Index n_folds() const override { return assignments_.rows; }
  void apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) override;
  void project(Index fold, double* vector) const override;

 private:
  double get_root_weight(Index row) const { return root_weights_ ? root_weights_[row] : 1.0; }
  // The weighted mean of the function whose values, times S, are `vector`; 0 unless centering.
  double compute_training_mean(Index fold, const double* vector) const;

  SymmetricMatrix& matrix_;
  FoldAssignments assignments_;
  bool center_;
  const double* root_weights_;
  std::vector<double> training_weights_;
};

// A separate matrix for each fold, with no held-out rows.
class PerFoldMatrices final : public Operator {
 public:
  explicit PerFoldMatrices(std::vector<SymmetricMatrix*> matrices)
      : matrices_(std::move(matrices)) {}

  Index size() const override { return matrices_[0]->size(); }
  Index n_folds() const override { return matrices_.size(); }
  void apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) override;

 private:
  std::vector<SymmetricMatrix*> matrices_;
};

// XᵀWX of each fold's training rows, less that fold's row of `means`, without forming it.
class FoldedRows final : public Operator {
 public:
  FoldedRows(const Rows& rows, FoldAssignments assignments, ConstVectors means,
             const double* weights);

  Index size() const override { return rows_.width(); }
  Index n_folds() const override { return assignments_.rows; }
  void apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) override;

 private:
  Rows rows_;
  FoldAssignments assignments_;
  ConstVectors means_;
  const double* weights_;
  bool is_all_training_;
};

}  // namespace specfast::regression
