#include "regression/operators/look_ahead.hpp"

#include <cmath>
#include <limits>

namespace specfast::regression {
namespace {

using Vector = std::vector<double>;
constexpr double kRounding = 8 * std::numeric_limits<double>::epsilon();

double compute_inner_product(const Vector& a, const Vector& b) {
  return dot(a.data(), b.data(), a.size());
}

void add_scaled(double factor, const Vector& from, Vector& to) {
  add_multiple(factor, from.data(), to.data(), to.size());
}

}  // namespace

void LookAheadColumns::apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) {
  for (Index c = 0; c < in.rows; ++c) {
    held_out(c, held_out.cols - 1) = dot(means_, in.row(c), size());
    apply_to_vector(in.row(c), out.row(c), n_threads);
  }
}

void LookAheadColumns::apply_to_vector(const double* in, double* out, int n_threads) {
  const Index count = rows_.count();
  const auto center_scores = [&](ScoredVector& scored) {
    const double mean = dot(means_, scored.vector.data(), size());
    for (double& score : scored.scores) score -= mean;
  };
  ScoredVector current{Vector(in, in + size()), Vector(count)};
  if (history_.empty() || !derive_scores(current)) {
    multiply(rows_, {in, 1, size(), size()}, {current.scores.data(), 1, count, count}, n_threads);
    center_scores(current);
  }
  history_.push_back(std::move(current));

  // The recurrence's two coefficients are inner products of scores, and so are known before the
  // pass.
  Vector scores = history_.back().scores;
  for (Index i = 0; weights_ && i < count; ++i) scores[i] *= weights_[i];
  Vector recurrence_terms(size());
  for (auto previous = history_.end() - std::min<Index>(history_.size(), 2);
       previous != history_.end(); ++previous)
    add_scaled(-compute_inner_product(previous->scores, scores), previous->vector,
               recurrence_terms);
  expected_.vector = recurrence_terms;
  expected_.scores.resize(count);
  multiply_by_columns(rows_, scores.data(), expected_.vector.data(), expected_.scores.data(),
                      n_threads);
  center_scores(expected_);
  for (Index j = 0; j < size(); ++j) out[j] = expected_.vector[j] - recurrence_terms[j];
}

// Reorthogonalizes the expected vector as Lanczos does. Returns false unless the result is
// `current` and the scores have no cancellation.
bool LookAheadColumns::derive_scores(ScoredVector& current) {
  double removed_scale = 0;
  for (const ScoredVector& earlier : history_) {
    const double overlap = compute_inner_product(earlier.vector, expected_.vector);
    add_scaled(-overlap, earlier.vector, expected_.vector);
    add_scaled(-overlap, earlier.scores, expected_.scores);
    removed_scale += std::abs(overlap) * compute_score_scale(earlier.vector);
  }
  const double factor = compute_inner_product(current.vector, current.vector) /
                        compute_inner_product(current.vector, expected_.vector);
  Vector difference = current.vector;
  add_scaled(-factor, expected_.vector, difference);
  add_scaled(factor, expected_.scores, current.scores);
  const double score_scale = compute_score_scale(current.vector);
  return compute_score_scale(difference) < kRounding * score_scale &&
         std::abs(factor) * removed_scale < score_scale / 8;
}

// The magnitude to which the rounding error of the vector's scores is relative.
double LookAheadColumns::compute_score_scale(const Vector& vector) const {
  double sum = 0;
  for (Index j = 0; j < size(); ++j) sum += squares_[j] * vector[j] * vector[j];
  return std::sqrt(sum);
}

}  // namespace specfast::regression
