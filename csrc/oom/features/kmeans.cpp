#include "oom/features/kmeans.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "runtime/threads.hpp"

namespace specfast::oom {
// A panel stores this many points as (dimension, kPanelPoints), so that vectors run over points.
constexpr Index kPanelPoints = 32;
constexpr int kTileCenters = 4;
constexpr Index kMaxCandidates = 64;
}  // namespace specfast::oom

#define SPECFAST_SIMD_BODY "oom/features/kmeans.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {
namespace {

// Points per task. Partial sums are formed per block, independently of the thread count.
constexpr Index kBlockPoints = 2048;
// A thread must evaluate this many squared differences to repay its start.
constexpr double kMinTermsPerThread = 5e5;
// Exceeds the rounding error of a single-precision distance, so that pruning changes no label.
constexpr double kBoundMargin = 1e-4;
// Two candidates can tie exactly. Rounding errors must not decide between them.
constexpr double kTieTolerance = 1e-9;

int limit_thread_count(double term_count, int n_threads) {
  return static_cast<int>(std::clamp<double>(term_count / kMinTermsPerThread, 1, n_threads));
}

template <class T>
MatrixView<const T> get_block(MatrixView<const T> points, Index block) {
  const Index first = block * kBlockPoints;
  return points.row_range(first, std::min(kBlockPoints, points.rows - first));
}

template <class T>
void copy_row(MatrixView<const T> points, Index row, T* destination, Index destination_stride) {
  for (Index k = 0; k < points.cols; ++k) destination[k * destination_stride] = points(row, k);
}

// Contiguous centers, padded to whole tiles with centers at infinity.
template <class T>
class PaddedCenters {
 public:
  PaddedCenters(Index count, Index dimension)
      : dimension_(dimension),
        values_(round_up(count, kTileCenters) * dimension, std::numeric_limits<T>::infinity()) {}

  explicit PaddedCenters(MatrixView<const T> centers) : PaddedCenters(centers.rows, centers.cols) {
    for (Index j = 0; j < centers.rows; ++j) copy_row(centers, j, get_row(j), 1);
  }

  T* get_row(Index j) { return &values_[j * dimension_]; }
  MatrixView<const T> get_view() const {
    return {values_.data(), static_cast<Index>(values_.size()) / dimension_, dimension_,
            dimension_};
  }

 private:
  Index dimension_;
  std::vector<T> values_;
};

// Calls on_assigned(row, label, squared second distance) for each row with should_assign(row).
template <bool kHasSecond, class T, class ShouldAssign, class OnAssigned>
void assign_rows(MatrixView<const T> points, MatrixView<const T> centers,
                 const ShouldAssign& should_assign, const OnAssigned& on_assigned) {
  Index rows[kBlockPoints], row_count = 0;
  for (Index row = 0; row < points.rows; ++row) {
    rows[row_count] = row;
    row_count += should_assign(row);
  }
  const auto panel = Buffer<T>::zeros(kPanelPoints * points.cols);
  std::int32_t labels[kPanelPoints];
  T second_distances[kPanelPoints] = {};
  for (Index first = 0; first < row_count; first += kPanelPoints) {
    if (first % 256 == 0) check_interrupt();
    const Index count = std::min(kPanelPoints, row_count - first);
    for (Index i = 0; i < count; ++i) copy_row(points, rows[first + i], &panel[i], kPanelPoints);
    SPECFAST_DISPATCH(
        find_nearest_centers<kHasSecond, T>(panel.data(), centers, labels, second_distances));
    for (Index i = 0; i < count; ++i) on_assigned(rows[first + i], labels[i], second_distances[i]);
  }
}

// Row 0 of `centers_` is the latest selected center, and the other rows are candidates. The pass
// that evaluates candidates also applies row 0 to `nearest_`, so each round reads the points once.
template <class T>
class Seeder {
 public:
  Seeder(MatrixView<const T> points, Index candidate_count, int n_threads)
      : points_(points),
        block_count_(ceil_div(points.rows, kBlockPoints)),
        padded_count_(round_up(points.rows, kPanelPoints)),
        n_threads_(
            limit_thread_count(8.0 * points.rows * points.cols * candidate_count, n_threads)),
        panels_(Buffer<T>::zeros(padded_count_ * points.cols)),
        nearest_(Buffer<T>::zeros(padded_count_)),
        centers_(1 + candidate_count, points.cols),
        block_inertias_(block_count_ * centers_.get_view().rows),
        cumulative_inertias_(block_count_) {
    for (Index i = 0; i < points.rows; ++i) {
      const Index lane = i % kPanelPoints;
      copy_row(points, i, &panels_[(i - lane) * points.cols + lane], kPanelPoints);
      nearest_[i] = std::numeric_limits<T>::infinity();
    }
  }

  double get_inertia() const { return cumulative_inertias_.back(); }

  // The point at which the cumulative squared distance exceeds `uniform` times the inertia.
  Index draw_point(double uniform) {
    double target = uniform * get_inertia();
    const auto begin = cumulative_inertias_.begin();
    const Index block = std::upper_bound(begin, cumulative_inertias_.end() - 1, target) - begin;
    if (block > 0) target -= cumulative_inertias_[block - 1];
    evaluate_block(block, kTileCenters);
    Index point = block * kBlockPoints;
    for (Index i = point, end = i + get_block(points_, block).rows; i < end && target >= 0; ++i) {
      if (nearest_[i] > 0) point = i;
      target -= nearest_[i];
    }
    return point;
  }

  // Makes the candidate with the smallest inertia a center, and returns its index.
  Index select_candidate(const std::vector<Index>& candidates) {
    const Index count = candidates.size(), stride = centers_.get_view().rows;
    for (Index j = 0; j < count; ++j) copy_row(points_, candidates[j], centers_.get_row(1 + j), 1);
    parallel_for(block_count_, n_threads_,
                 [&](Index block, int) { evaluate_block(block, stride); });
    Index best = 0;
    double best_inertia = std::numeric_limits<double>::infinity();
    for (Index j = 0; j < count; ++j) {
      const double inertia = accumulate_inertias(1 + j, stride);
      if (inertia < best_inertia * (1 - kTieTolerance)) best = j, best_inertia = inertia;
    }
    accumulate_inertias(1 + best, stride);
    copy_row(points_, candidates[best], centers_.get_row(0), 1);
    return candidates[best];
  }

 private:
  void evaluate_block(Index block, Index center_count) {
    const Index first = block * kBlockPoints;
    const auto centers = centers_.get_view();
    SPECFAST_DISPATCH(evaluate_candidates<T>(&panels_[first * points_.cols],
                                             std::min(kBlockPoints, padded_count_ - first),
                                             centers.row_range(0, center_count), &nearest_[first],
                                             &block_inertias_[block * centers.rows]));
  }

  double accumulate_inertias(Index center, Index stride) {
    double sum = 0;
    for (Index block = 0; block < block_count_; ++block)
      cumulative_inertias_[block] = sum += block_inertias_[block * stride + center];
    return sum;
  }

  MatrixView<const T> points_;
  Index block_count_, padded_count_;
  int n_threads_;
  Buffer<T> panels_, nearest_;
  PaddedCenters<T> centers_;
  std::vector<double> block_inertias_, cumulative_inertias_;
};

// Lloyd's iteration with Hamerly's bound: a point retains its label without a search while it is
// nearer to its center than a lower bound on its distance to any other center.
template <class T>
class LloydIteration {
 public:
  LloydIteration(MatrixView<const T> points, MatrixView<T> centers, int n_threads)
      : points_(points),
        output_(centers),
        centers_({centers.data, centers.rows, centers.cols, centers.row_stride}),
        block_count_(ceil_div(points.rows, kBlockPoints)),
        n_threads_(limit_thread_count(1.0 * points.rows * points.cols * centers.rows, n_threads)),
        labels_(points.rows),
        distances_(points.rows),
        lower_bounds_(points.rows) {}

  // Returns the inertia.
  double run_iteration() {
    sums_.assign(output_.rows * points_.cols, 0);
    counts_.assign(output_.rows, 0);
    parallel_reduce(
        block_count_, n_threads_, [&](Index block, int) { assign_block(block); },
        [&](Index block, int) { accumulate_block(block); });
    move_centers();
    std::vector<double> inertias(block_count_);
    parallel_for(block_count_, n_threads_, [&](Index block, int) {
      const auto points = get_block(points_, block);
      double* distances = &distances_[block * kBlockPoints];
      SPECFAST_DISPATCH(compute_assigned_distances<T>(points, centers_.get_view(),
                                                      &labels_[block * kBlockPoints], distances));
      inertias[block] = std::reduce(distances, distances + points.rows);
    });
    return std::accumulate(inertias.begin(), inertias.end(), 0.0);
  }

 private:
  void assign_block(Index block) {
    const Index first = block * kBlockPoints;
    assign_rows<true>(
        get_block(points_, block), centers_.get_view(),
        [&](Index row) {
          const double bound = lower_bounds_[first + row] -= max_shift_;
          return !(distances_[first + row] < bound * std::abs(bound));
        },
        [&](Index row, std::int32_t label, double second_distance) {
          labels_[first + row] = std::max(label, 0);
          lower_bounds_[first + row] = std::sqrt(second_distance) * (1 - kBoundMargin);
        });
  }

  void accumulate_block(Index block) {
    const auto points = get_block(points_, block);
    for (Index row = 0; row < points.rows; ++row) {
      const Index label = labels_[block * kBlockPoints + row];
      ++counts_[label];
      for (Index k = 0; k < points.cols; ++k) sums_[label * points.cols + k] += points(row, k);
    }
  }

  void move_centers() {
    max_shift_ = 0;
    for (Index j = 0; j < output_.rows; ++j) {
      double squared_shift = 0;
      for (Index k = 0; counts_[j] > 0 && k < output_.cols; ++k) {
        const T mean = static_cast<T>(sums_[j * output_.cols + k] / counts_[j]);
        const double shift = static_cast<double>(mean) - output_(j, k);
        squared_shift += shift * shift;
        output_(j, k) = centers_.get_row(j)[k] = mean;
      }
      max_shift_ = std::max(max_shift_, std::sqrt(squared_shift));
    }
  }

  MatrixView<const T> points_;
  MatrixView<T> output_;
  PaddedCenters<T> centers_;
  Index block_count_;
  int n_threads_;
  std::vector<std::int32_t> labels_;
  std::vector<double> distances_, lower_bounds_, sums_;  // `distances_` are squared
  std::vector<Index> counts_;
  double max_shift_ = 0;
};

}  // namespace

template <class T>
std::vector<Index> seed_centers(MatrixView<const T> points, MatrixView<const double> uniforms,
                                const std::function<void()>& on_center, int n_threads) {
  if (uniforms.cols > kMaxCandidates) throw std::invalid_argument("candidate_count exceeds 64");
  const KeepThreads persistent_threads;
  Seeder<T> seeder(points, uniforms.cols, n_threads);
  std::vector<Index> selected, candidates(uniforms.cols);
  for (Index round = 0; round < uniforms.rows; ++round) {
    if (round > 0 && !(seeder.get_inertia() > 0)) break;
    for (Index j = 0; j < uniforms.cols; ++j) {
      const double uniform = uniforms(round, j);
      candidates[j] = round > 0 ? seeder.draw_point(uniform)
                                : std::fmin(std::fmax(uniform * points.rows, 0), points.rows - 1);
    }
    selected.push_back(seeder.select_candidate(candidates));
    if (on_center) on_center();
  }
  return selected;
}

template <class T>
void run_lloyd(MatrixView<const T> points, MatrixView<T> centers, Index max_iterations,
               const std::function<bool(double)>& should_stop, int n_threads) {
  const KeepThreads persistent_threads;
  LloydIteration<T> lloyd(points, centers, n_threads);
  for (Index iteration = 0; iteration < max_iterations; ++iteration) {
    const double inertia = lloyd.run_iteration();
    if (should_stop && should_stop(inertia)) break;
  }
}

template <class T>
void assign_points(MatrixView<const T> points, MatrixView<const T> centers, std::int32_t* labels,
                   int n_threads) {
  const PaddedCenters<T> padded_centers(centers);
  parallel_for(ceil_div(points.rows, kBlockPoints),
               limit_thread_count(1.0 * points.rows * points.cols * centers.rows, n_threads),
               [&](Index block, int) {
                 assign_rows<false>(
                     get_block(points, block), padded_centers.get_view(),
                     [](Index) { return true; },
                     [&](Index row, std::int32_t label, double) {
                       labels[block * kBlockPoints + row] = label;
                     });
               });
}

std::vector<double> fit_k_means(MatrixView<const double> points, MatrixView<const double> uniforms,
                                int iteration_count) {
  const std::vector<Index> indices = seed_centers(points, uniforms, {}, 1);
  const Index count = indices.size();
  std::vector<double> centers(count * points.cols);
  for (Index j = 0; j < count; ++j) copy_row(points, indices[j], &centers[j * points.cols], 1);
  run_lloyd(points, {centers.data(), count, points.cols, points.cols}, iteration_count, {}, 1);
  return centers;
}

#define SPECFAST_INSTANTIATE_KMEANS(T)                                                    \
  template std::vector<Index> seed_centers(MatrixView<const T>, MatrixView<const double>, \
                                           const std::function<void()>&, int);            \
  template void run_lloyd(MatrixView<const T>, MatrixView<T>, Index,                      \
                          const std::function<bool(double)>&, int);                       \
  template void assign_points(MatrixView<const T>, MatrixView<const T>, std::int32_t*, int);
SPECFAST_INSTANTIATE_KMEANS(float)
SPECFAST_INSTANTIATE_KMEANS(double)

}  // namespace specfast::oom
