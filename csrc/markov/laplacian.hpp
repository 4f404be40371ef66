// Linear systems in a weighted graph Laplacian, (L x)_i = Σ_j w_ij (x_i - x_j).
//
// Gaussian elimination of a state joins its neighbors in a clique. Each pivot is a sum of edge
// weights, so no subtraction occurs and the condition number does not limit the accuracy. On large
// graphs each clique is replaced by a random tree with the same expectation (approximate Gaussian
// elimination, after Kyng and Sachdeva), and the factor preconditions conjugate gradients.
#pragma once

#include "markov/count_graph.hpp"

namespace specfast::markov {

// M = (I - F) D (I - F)ᵀ. Column k of F belongs to state order[k].
struct LaplacianFactor {
  std::vector<State> order;
  std::vector<double> inverse_pivots;
  std::vector<Index> offsets;
  std::vector<State> neighbors;
  std::vector<double> fractions;
};

// The operator L + kDiagonalShift diag(L), which is positive definite on a connected graph.
// Vectors are the columns of (state_count, vector_count) matrices with any strides.
class Laplacian {
 public:
  // Threads take different vectors.
  explicit Laplacian(Adjacency adjacency, int n_threads = 1);

  // One non-negative weight for each edge. The factor is not updated.
  void set_weights(Span<const double> weights);

  // Required before precondition() and solve(). The random trees have a fixed seed.
  void factorize();

  void multiply(MatrixView<const double> vectors, MatrixView<double> products) const;

  // Applies M⁻¹.
  void precondition(MatrixView<const double> vectors, MatrixView<double> solutions) const;

  // `tolerance` bounds the relative residual in the norm of M⁻¹.
  void solve(MatrixView<const double> vectors, double tolerance,
             MatrixView<double> solutions) const;

  const Adjacency& get_adjacency() const { return adjacency_; }

 private:
  template <int kWidth>
  void multiply_block(const double* vectors, double* products) const;
  template <int kWidth>
  void precondition_block(const double* vectors, double* solutions) const;
  template <int kWidth>
  void solve_block(double* residuals, double tolerance, double* solutions) const;

  Adjacency adjacency_;
  int n_threads_;
  std::vector<double> weights_, shifts_;
  LaplacianFactor factor_;
};

}  // namespace specfast::markov
