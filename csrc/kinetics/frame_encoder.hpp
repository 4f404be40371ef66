// What kinetics need of each frame's features, computed a tile at a time so that the features of a
// batch are never stored.
#pragma once

#include <cstdint>

#include "oom/features/feature_map.hpp"
#include "oom/stream/batch.hpp"

namespace specfast::kinetics {

// With z = (1, features) for each row of a batch:
struct FrameOutputs {
  // values(i, row) = coefficients.row(i) · z. Both are contiguous, and may have no rows.
  MatrixView<const double> coefficients;
  MatrixView<double> values;
  // Each row's cell: written as the index of its largest feature if `finds_cells`, else only read.
  std::int16_t* cells;
  bool finds_cells;
  // Unless `is_summed` is null, z is added to cell_sums.row(cell) for the rows that it selects.
  const bool* is_summed;
  MatrixView<double> cell_sums;
};

// `map` is a map of single frames. The results do not depend on `n_threads`.
void encode_frames(const oom::Batch& batch, const oom::FeatureMap& map, const FrameOutputs& outputs,
                   int n_threads);

}  // namespace specfast::kinetics
