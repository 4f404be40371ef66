#include "regression/krylov/joint_pls.hpp"

#include <cmath>
#include <limits>

#include "runtime/threads.hpp"

namespace specfast::regression {
namespace {

using Vector = std::vector<double>;
constexpr double kRounding = 16 * std::numeric_limits<double>::epsilon();

double compute_max_norm(const double* vector, Index size) {
  double largest = 0;
  for (Index i = 0; i < size; ++i) largest = std::max(largest, std::abs(vector[i]));
  return largest;
}

// Returns false if the vector is zero.
bool normalize_weights(double* vector, Index size) {
  const double largest = compute_max_norm(vector, size);
  if (!(largest > std::numeric_limits<double>::min())) return false;
  for (Index i = 0; i < size; ++i) vector[i] *= 1 / largest;
  const double factor = 1 / std::sqrt(dot(vector, vector, size));
  for (Index i = 0; i < size; ++i) vector[i] *= factor;
  return true;
}

// vector -= Σ (projections[k] · vector) directions[k].
void subtract_projections(Vectors projections, Vectors directions, Index count, double* vector) {
  for (Index k = 0; k < count; ++k)
    add_multiple(-dot(projections.row(k), vector, projections.cols), directions.row(k), vector,
                 projections.cols);
}

// The power method on XᵀY YᵀX, from one response's row. Returns the iteration count.
Index compute_leading_weights(const JointProblem& problem, Index start, double* weights) {
  const Vectors cross_products = problem.cross_products;
  const Index size = cross_products.cols;
  std::copy_n(cross_products.row(start), size, weights);
  normalize_weights(weights, size);
  Index iterations = 1;
  for (Vector next(size), mixture(cross_products.rows);
       cross_products.rows > 1 && iterations < problem.max_iterations;) {
    check_interrupt();
    for (Index r = 0; r < cross_products.rows; ++r)
      mixture[r] = dot(cross_products.row(r), weights, size);
    normalize_weights(mixture.data(), cross_products.rows);
    std::fill(next.begin(), next.end(), 0.0);
    for (Index r = 0; r < cross_products.rows; ++r)
      add_multiple(mixture[r], cross_products.row(r), next.data(), size);
    normalize_weights(next.data(), size);
    add_multiple(-1, next.data(), weights, size);
    const double change = dot(weights, weights, size);
    std::copy(next.begin(), next.end(), weights);
    ++iterations;
    if (change < problem.tolerance) break;
  }
  return iterations;
}

}  // namespace

JointOutcome fit_joint_pls(const JointProblem& problem, const JointComponents& out, int n_threads) {
  const Vectors cross_products = problem.cross_products;
  const Index size = cross_products.cols, n_responses = cross_products.rows;
  Vector weights(size), rotation(size), scaled(size), image(size);
  Vector residual(problem.response_squares, problem.response_squares + n_responses);
  const auto as_row = [](Vector& v) {
    const Index length = v.size();
    return Vectors{v.data(), 1, length, length};
  };
  const auto is_fitted = [&](Index r) {
    return residual[r] <= kRounding * problem.response_squares[r];
  };

  const KeepThreads keep_threads;
  JointOutcome outcome;
  for (Index k = 0; k < out.weights.rows; ++k) {
    Index start = 0;
    while (start < n_responses && !(compute_max_norm(cross_products.row(start), size) > 1e-290))
      ++start;
    if (start == n_responses) {
      outcome.responses_exhausted = true;
      for (Index r = 0; r < n_responses; ++r) outcome.responses_exhausted &= is_fitted(r);
      break;
    }
    const Index iterations = compute_leading_weights(problem, start, weights.data());
    const auto compare_magnitudes = [](double a, double b) { return std::abs(a) < std::abs(b); };
    if (*std::max_element(weights.begin(), weights.end(), compare_magnitudes) < 0) {
      for (double& weight : weights) weight = -weight;
    }

    rotation = weights;
    subtract_projections(out.loadings, out.rotations, k, rotation.data());
    for (Index i = 0; i < size; ++i) scaled[i] = rotation[i] * problem.scales[i];
    Vector held_out(1);
    problem.op.apply(read_only(as_row(scaled)), as_row(image), as_row(held_out), n_threads);
    double rounding_scale = 0;
    for (Index i = 0; i < size; ++i) {
      image[i] *= problem.scales[i];
      rounding_scale += problem.column_squares[i] * rotation[i] * rotation[i];
    }
    const double score_squares = dot(rotation.data(), image.data(), size);
    if (!(score_squares > kRounding * rounding_scale)) break;

    double* loadings = out.loadings.row(k);
    add_multiple(1 / score_squares, image.data(), loadings, size);
    std::copy(weights.begin(), weights.end(), out.weights.row(k));
    std::copy(rotation.begin(), rotation.end(), out.rotations.row(k));
    outcome.iterations.push_back(iterations);
    for (Index r = 0; r < n_responses; ++r) {
      double* row = cross_products.row(r);
      const double covariance = dot(row, weights.data(), size),
                   previous_norm = compute_max_norm(row, size);
      out.response_loadings(k, r) = covariance / score_squares;
      residual[r] -= covariance / score_squares * covariance;
      add_multiple(-covariance, loadings, row, size);
      // Keeps the deflated row orthogonal to the weights, however small it has become.
      for (int pass = 0; pass < 2; ++pass)
        subtract_projections(out.weights, out.weights, k + 1, row);
      if (is_fitted(r) && compute_max_norm(row, size) <= kRounding * previous_norm)
        std::fill_n(row, size, 0.0);
    }
  }
  return outcome;
}

void compute_deflated_scores(ConstVectors responses, ConstVectors scores,
                             ConstVectors response_loadings, ConstVectors projections, Vectors out,
                             int n_threads) {
  constexpr Index kChunkLength = 2048;
  n_threads = choose_thread_count(2.0 * responses.rows * out.rows * out.cols, n_threads);
  parallel_for(ceil_div(out.cols, kChunkLength), n_threads, [&](Index task, int) {
    const Index first = task * kChunkLength, count = std::min(kChunkLength, out.cols - first);
    set_to_zero(column_range(out, first, count));
    Vector residual(count);
    for (Index r = 0; r < responses.rows; ++r) {
      std::copy_n(responses.row(r) + first, count, residual.begin());
      for (Index k = 0; k < out.rows; ++k) {
        add_multiple(projections(k, r), residual.data(), out.row(k) + first, count);
        add_multiple(-response_loadings(k, r), scores.row(k) + first, residual.data(), count);
      }
    }
  });
}

}  // namespace specfast::regression
