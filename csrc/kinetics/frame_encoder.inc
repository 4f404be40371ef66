// clang-format off
#include "runtime/register_tile.inc"
#include "oom/features/features.inc"
// clang-format on

// Features are not negative here, and a row's padding is 0. The first of equal features wins.
template <class T>
SPECFAST_INLINE Index find_largest(const T* features, Index pitch) {
  Vec<T> largest = load(features), positions{};
  for (int lane = 0; lane < kLanes<T>; ++lane) positions[lane] = lane;
  Vec<T> best_positions = positions;
  for (Index j = kLanes<T>; j < pitch; j += kLanes<T>) {
    const Vec<T> values = load(features + j);
    positions += T(kLanes<T>);
    best_positions = values > largest ? positions : best_positions;
    largest = lane_max(values, largest);
  }
  const T maximum = -min_lane<T>(-largest);
  return min_lane<T>(largest < maximum ? splat<T>(pitch) : best_positions);
}

// Encodes the rows [begin, end), and adds their features to `cell_sums`, not to those of `outputs`.
template <class T>
void encode_rows(const oom::Batch& batch, const oom::FeatureMap& map,
                 const kinetics::FrameOutputs& outputs, Index begin, Index end, double* cell_sums) {
  constexpr Index kTileRowCount = 64;
  FeatureTile<T> tile(map, kTileRowCount);
  const Index n = tile.n_features(), pitch = tile.pitch();
  const auto& coefficients = outputs.coefficients;
  const auto padded = Buffer<double>::zeros(coefficients.rows * pitch);
  for (Index f = 0; f < coefficients.rows; ++f)
    __builtin_memcpy(&padded[f * pitch], coefficients.row(f) + 1, n * sizeof(double));

  for (; begin < end; begin += kTileRowCount) {
    tile.clear();
    batch.for_rows(begin, begin + kTileRowCount < end ? begin + kTileRowCount : end,
                   [&](const oom::Piece& piece, Index first, Index count) {
                     tile.append(piece, first, 1, count);
                   });
    tile.evaluate();
    const Index row_count = tile.n_rows();
    for (Index f = 0; f < coefficients.rows; ++f) {
      for (Index i = 0; i < row_count; ++i) {
        Vec<double> sum{};
        for (Index j = 0; j < pitch; j += kLanes<double>)
          sum += load_as<double>(tile.row(i) + j) * load(&padded[f * pitch + j]);
        outputs.values(f, begin + i) = coefficients(f, 0) + sum_lanes<double>(sum);
      }
    }
    for (Index i = 0; outputs.finds_cells && i < row_count; ++i)
      outputs.cells[begin + i] = find_largest(tile.row(i), pitch);
    for (Index i = 0; outputs.is_summed && i < row_count; ++i) {
      if (!outputs.is_summed[begin + i]) continue;
      double* __restrict sums = cell_sums + outputs.cells[begin + i] * (n + 1);
      const T* __restrict features = tile.row(i);
      sums[0] += 1;
      for (Index j = 0; j < n; ++j) sums[1 + j] += features[j];
    }
  }
}
