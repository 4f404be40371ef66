// Distance kernels. `centers` has a multiple of kTileCenters rows.

#include "runtime/register_tile.inc"

using oom::kPanelPoints;
using oom::kTileCenters;

constexpr int kTileVectors = 2;

// Calls use(center, vector, squared distances) for kTileVectors vectors of a panel's points.
// kPrefetches requests the next panel, whose strided reads the hardware does not predict.
template <bool kPrefetches, class T, class Use>
SPECFAST_INLINE void visit_distances(const T* points, MatrixView<const T> centers, Use use) {
  for (Index first = 0; first < centers.rows; first += kTileCenters) {
    register_tile<Term::kSquaredDifference, kTileCenters, kTileVectors, T>(
        centers.cols, [&](Index k, int r) SPECFAST_LAMBDA { return centers.row(first + r)[k]; },
        [&](Index k, int v) SPECFAST_LAMBDA {
          if (kPrefetches && v == 0)
            __builtin_prefetch(points + (centers.cols + k) * kPanelPoints, 0, 2);
          return load(points + k * kPanelPoints + v * kLanes<T>);
        },
        [&](int r, int v, Vec<T> distances) SPECFAST_LAMBDA { use(first + r, v, distances); });
  }
}

// Lowers `nearest` to the squared distances from centers.row(0). inertias[j] is the sum of
// `nearest` if center j were added too.
template <class T>
void evaluate_candidates(const T* panels, Index point_count, MatrixView<const T> centers,
                         T* nearest, double* inertias) {
  Vec<T> sums[oom::kMaxCandidates + kTileCenters];
  for (Index j = 0; j < centers.rows; ++j) sums[j] = Vec<T>{};
  for (Index i = 0; i < point_count; i += kTileVectors * kLanes<T>) {
    Vec<T> minima[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) minima[v] = load(nearest + i + v * kLanes<T>);
    visit_distances<true>(panels + (i - i % kPanelPoints) * centers.cols + i % kPanelPoints,
                          centers, [&](Index j, int v, Vec<T> distances) SPECFAST_LAMBDA {
                            const Vec<T> minimum = lane_min(distances, minima[v]);
                            if (j == 0) minima[v] = minimum;
                            sums[j] += minimum;
                          });
    for (int v = 0; v < kTileVectors; ++v) store(nearest + i + v * kLanes<T>, minima[v]);
  }
  for (Index j = 0; j < centers.rows; ++j) inertias[j] = sum_lanes<T>(sums[j]);
}

// For each point of a panel, the first nearest center (-1 if no distance is finite) and, if
// kHasSecond, the squared distance to the second nearest.
template <bool kHasSecond, class T>
void find_nearest_centers(const T* panel, MatrixView<const T> centers, std::int32_t* labels,
                          T* second_distances) {
  using Label = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;
  for (Index i = 0; i < kPanelPoints; i += kTileVectors * kLanes<T>) {
    Vec<T> nearest[kTileVectors], second[kTileVectors];
    Vec<Label> indices[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) {
      nearest[v] = second[v] = splat<T>(__builtin_inf());
      indices[v] = splat<Label>(-1);
    }
    visit_distances<false>(panel + i, centers,
                           [&](Index j, int v, Vec<T> distances) SPECFAST_LAMBDA {
                             indices[v] = distances < nearest[v] ? splat<Label>(j) : indices[v];
                             if constexpr (kHasSecond)
                               second[v] = lane_min(lane_max(distances, nearest[v]), second[v]);
                             nearest[v] = lane_min(distances, nearest[v]);
                           });
    for (int v = 0; v < kTileVectors; ++v) {
      Label lanes[kLanes<T>];
      store(lanes, indices[v]);
      for (int lane = 0; lane < kLanes<T>; ++lane) labels[i + v * kLanes<T> + lane] = lanes[lane];
      if constexpr (kHasSecond) store(second_distances + i + v * kLanes<T>, second[v]);
    }
  }
}

// The squared distance of each point from the center of its label.
template <class T>
void compute_assigned_distances(MatrixView<const T> points, MatrixView<const T> centers,
                                const std::int32_t* labels, double* distances) {
  const Index vector_end = points.col_stride == 1 ? points.cols - points.cols % kLanes<double> : 0;
  for (Index i = 0; i < points.rows; ++i) {
    const T *point = points.row(i), *center = centers.row(labels[i]);
    Vec<double> sums{};
    for (Index k = 0; k < vector_end; k += kLanes<double>) {
      const Vec<double> differences = load_as<double>(point + k) - load_as<double>(center + k);
      sums += differences * differences;
    }
    double sum = sum_lanes<double>(sums);
    for (Index k = vector_end; k < points.cols; ++k) {
      const double difference = static_cast<double>(point[k * points.col_stride]) - center[k];
      sum += difference * difference;
    }
    distances[i] = sum;
  }
}
