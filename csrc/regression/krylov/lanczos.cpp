#include "regression/krylov/lanczos.hpp"

#include <cmath>
#include <limits>

#include "runtime/threads.hpp"

namespace specfast::regression {
namespace {

double compute_norm(const double* vector, Index size) {
  return std::sqrt(dot(vector, vector, size));
}

void scale(double* vector, Index size, double factor) {
  for (Index i = 0; i < size; ++i) vector[i] *= factor;
}

// Makes `vector` orthogonal to the basis and normalizes it. Returns its norm before normalizing;
// if only rounding error remains, zeroes the vector and returns 0.
double orthonormalize(const Operator& op, Index fold, ConstVectors basis, double* vector) {
  const Index size = basis.cols;
  std::vector<double> overlaps(basis.rows);
  const Vectors as_row{vector, 1, size, size}, weights{overlaps.data(), 1, basis.rows, basis.rows};
  double previous_norm = compute_norm(vector, size);
  for (int pass = 0; pass < 3 && previous_norm > 0; ++pass) {
    op.project(fold, vector);
    subtract_projection(basis, as_row, weights);
    const double norm = compute_norm(vector, size);
    // A pass that removes little leaves the vector orthogonal to working precision.
    if (norm > 0.7 * previous_norm) {
      scale(vector, size, 1 / norm);
      return norm;
    }
    previous_norm = norm;
  }
  std::fill_n(vector, size, 0.0);
  return std::isfinite(previous_norm) ? 0 : previous_norm;
}

// orthonormalize() for a vector whose squares may be out of range.
double orthonormalize_rescaled(const Operator& op, Index fold, ConstVectors basis, double* vector,
                               double size_hint) {
  if (!(size_hint > std::numeric_limits<double>::min())) size_hint = 1;
  scale(vector, basis.cols, 1 / size_hint);
  return size_hint * orthonormalize(op, fold, basis, vector);
}

}  // namespace

void subtract_projection(ConstVectors basis, Vectors vectors, Vectors overlaps) {
  const auto negate_overlaps = [&] {
    for (Index c = 0; c < overlaps.rows; ++c) scale(overlaps.row(c), overlaps.cols, -1);
  };
  set_to_zero(overlaps);
  add_products(Block<double>{basis}, read_only(vectors), overlaps);
  negate_overlaps();
  add_products(Block<double>{transposed(basis)}, read_only(overlaps), vectors);
  negate_overlaps();
}

std::vector<Tridiagonal> run_lanczos(Operator& op, ConstVectors starts, Vectors basis,
                                     Vectors held_out, int n_threads,
                                     const std::function<void()>& on_step) {
  const Index n_starts = starts.rows, size = starts.cols, depth = basis.rows / n_starts;
  const Index starts_per_fold = n_starts / op.n_folds();
  const auto get_step_vectors = [&](Vectors all, Index step) {
    return Vectors{all.row(step), n_starts, all.cols, depth * all.row_stride};
  };
  const auto get_basis = [&](Index c, Index count) {
    return read_only(basis.row_range(c * depth, count));
  };

  std::vector<Tridiagonal> results(n_starts);
  for (Index c = 0; c < n_starts; ++c) {
    double* first = basis.row(c * depth);
    double largest = 0;
    for (Index i = 0; i < size; ++i) largest = std::max(largest, std::abs(first[i] = starts(c, i)));
    results[c].off_diagonal.push_back(
        orthonormalize_rescaled(op, c / starts_per_fold, get_basis(c, 0), first, largest));
  }

  const KeepThreads keep_threads;
  const auto is_active = [](const Tridiagonal& t) { return t.off_diagonal.back() > 0; };
  for (Index step = 0; step + 1 < depth; ++step) {
    if (std::none_of(results.begin(), results.end(), is_active)) break;
    op.apply(read_only(get_step_vectors(basis, step)), get_step_vectors(basis, step + 1),
             get_step_vectors(held_out, step), n_threads);
    const double work = 2.0 * n_starts * (step + 8) * size;
    parallel_for(n_starts, choose_thread_count(work, n_threads), [&](Index c, int) {
      Tridiagonal& t = results[c];
      if (!is_active(t)) return;
      const double* current = basis.row(c * depth + step);
      double* next = basis.row(c * depth + step + 1);
      if (step > 0)
        add_multiple(-t.off_diagonal[step], basis.row(c * depth + step - 1), next, size);
      t.diagonal.push_back(dot(current, next, size));
      add_multiple(-t.diagonal[step], current, next, size);
      t.off_diagonal.push_back(orthonormalize_rescaled(
          op, c / starts_per_fold, get_basis(c, step + 1), next, std::abs(t.diagonal[0])));
    });
    if (on_step) on_step();
  }
  return results;
}

}  // namespace specfast::regression
