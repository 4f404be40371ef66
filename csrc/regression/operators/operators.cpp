#include "regression/operators/operators.hpp"

namespace specfast::regression {
namespace {

// Centers the values and moves those of held-out rows to `held_out`. Training rows are multiplied
// by `scales`, if that is not null, and all other rows become zero.
void split_values(const std::int32_t* assignments, double mean, const double* scales,
                  double* values, Index count, double* held_out) {
  for (Index i = 0; i < count; ++i) {
    const double value = values[i] - mean;
    if (assignments[i] >= 0) held_out[assignments[i]] = value;
    values[i] = assignments[i] != kTraining ? 0.0 : (scales ? scales[i] * value : value);
  }
}

}  // namespace

void project_and_apply(Operator& op, ConstVectors in, Vectors out, Vectors held_out,
                       int n_threads) {
  const Index pitch = round_up(in.cols, 8);
  Buffer<double> buffer(in.rows * pitch);
  const Vectors projected{buffer.data(), in.rows, in.cols, pitch};
  for (Index c = 0; c < in.rows; ++c) {
    std::copy_n(in.row(c), in.cols, projected.row(c));
    op.project(c / (in.rows / op.n_folds()), projected.row(c));
  }
  op.apply(read_only(projected), out, held_out, n_threads);
}

FoldedMatrix::FoldedMatrix(SymmetricMatrix& matrix, FoldAssignments assignments, bool center,
                           const double* root_weights)
    : matrix_(matrix),
      assignments_(assignments),
      center_(center),
      root_weights_(root_weights),
      training_weights_(assignments.rows) {
  for (Index fold = 0; fold < assignments.rows; ++fold) {
    for (Index i = 0; i < assignments.cols; ++i) {
      if (assignments(fold, i) == kTraining)
        training_weights_[fold] += get_root_weight(i) * get_root_weight(i);
    }
  }
}

double FoldedMatrix::compute_training_mean(Index fold, const double* vector) const {
  if (!center_ || !(training_weights_[fold] > 0)) return 0;
  const std::int32_t* assignments = assignments_.row(fold);
  double sum = 0;
  for (Index i = 0; i < assignments_.cols; ++i) {
    if (assignments[i] == kTraining) sum += get_root_weight(i) * vector[i];
  }
  return sum / training_weights_[fold];
}

void FoldedMatrix::apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) {
  const Index pitch = round_up(in.cols, 8);
  Buffer<double> buffer(root_weights_ ? in.rows * pitch : 0);
  const Vectors scaled{buffer.data(), in.rows, in.cols, pitch};
  const auto scale_vector = [&](Index c, const double* vector) {
    if (!root_weights_) return vector;
    for (Index i = 0; i < in.cols; ++i) scaled(c, i) = root_weights_[i] * vector[i];
    return static_cast<const double*>(scaled.row(c));
  };
  for (Index c = 0; c < in.rows; ++c) scale_vector(c, in.row(c));
  matrix_.multiply(root_weights_ ? read_only(scaled) : in, out, n_threads);
  parallel_for(in.rows, choose_thread_count(4.0 * in.rows * in.cols, n_threads), [&](Index c, int) {
    const Index fold = c / (in.rows / n_folds());
    const double mean = compute_training_mean(fold, scale_vector(c, out.row(c)));
    held_out(c, held_out.cols - 1) = mean;
    split_values(assignments_.row(fold), mean, root_weights_, out.row(c), out.cols,
                 held_out.row(c));
  });
}

void FoldedMatrix::project(Index fold, double* vector) const {
  const std::int32_t* assignments = assignments_.row(fold);
  const double mean = compute_training_mean(fold, vector);
  for (Index i = 0; i < assignments_.cols; ++i) {
    const double root_weight = get_root_weight(i);
    const bool is_used = assignments[i] == kTraining && root_weight > 0;
    vector[i] = is_used ? vector[i] - root_weight * mean : 0.0;
  }
}

void PerFoldMatrices::apply(ConstVectors in, Vectors out, Vectors, int n_threads) {
  const Index count = in.rows / n_folds();
  const auto multiply_fold = [&](Index fold, int fold_threads) {
    matrices_[fold]->multiply(in.row_range(fold * count, count), out.row_range(fold * count, count),
                              fold_threads);
  };
  if (n_folds() == 1) return multiply_fold(0, n_threads);
  n_threads = choose_thread_count((n_folds() / 2.0 + in.rows / 4.0) * size() * size(), n_threads);
  parallel_for(n_folds(), n_threads, [&](Index fold, int) { multiply_fold(fold, 1); });
}

FoldedRows::FoldedRows(const Rows& rows, FoldAssignments assignments, ConstVectors means,
                       const double* weights)
    : rows_(rows),
      assignments_(assignments),
      means_(means),
      weights_(weights),
      is_all_training_(std::count(assignments.data, assignments.data + assignments.cols,
                                  kTraining) == assignments.cols) {}

void FoldedRows::apply(ConstVectors in, Vectors out, Vectors held_out, int n_threads) {
  const Index vectors_per_fold = in.rows / n_folds(), mean_index = held_out.cols - 1;
  for (Index c = 0; c < in.rows; ++c)
    held_out(c, mean_index) = dot(means_.row(c / vectors_per_fold), in.row(c), in.cols);
  // Centered scores have a weighted sum of zero, so the second product needs no centering.
  if (in.rows == 1 && is_all_training_ &&
      try_fused_normal_product(rows_, in.data, held_out(0, mean_index), weights_, out.data,
                               n_threads))
    return;
  const auto transform = [&](Index first, Vectors scores) {
    for (Index c = 0; c < scores.rows; ++c) {
      split_values(assignments_.row(c / vectors_per_fold) + first, held_out(c, mean_index),
                   weights_ ? weights_ + first : nullptr, scores.row(c), scores.cols,
                   held_out.row(c));
    }
  };
  apply_normal_operator(rows_, in, out, transform, n_threads);
}

}  // namespace specfast::regression
