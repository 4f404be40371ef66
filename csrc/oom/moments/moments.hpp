// Sums over windows of products of features: the past p, the present f and the future f'.
// Each vector has a leading 1 here, so that counts and means come with the products; n below is
// the number of features plus that one. All outputs are C-contiguous and are added to.
#pragma once

#include <cstdint>

#include "oom/features/feature_map.hpp"
#include "oom/stream/windows.hpp"

namespace specfast::oom {

// Outputs that are null are not computed; the four pair sums come together or not at all.
struct MomentSums {
  Index n_blocks = kJackknifeBlockCount;  // fewer fold the blocks together
  double* past_present = nullptr;         // (n_blocks, n, n)     Σ p fᵀ
  double* past_future = nullptr;          // (n_blocks, n, n)     Σ p f'ᵀ
  double* past_past = nullptr;            // (n_blocks, n, n)     Σ p pᵀ
  double* present_present = nullptr;      // (n, n)              Σ f fᵀ
  // g is the row of `values` at the window's center.
  double* value_past = nullptr;         // (n_blocks, k, n)     Σ g pᵀ
  double* value_past_future = nullptr;  // (n_blocks, k, n, n)  Σ g p f'ᵀ
};

// `values` is (batch.rows, k).
void add_moments(const Batch& batch, const FeatureMap& map, const Windows& windows,
                 MatrixView<const double> values, const MomentSums& sums, int n_threads);

// Writes (left · p)(right · f') at the center of each window in `weights` (batch.rows), and nothing
// elsewhere. A null `right` stands for the factor 1.
void write_frame_weights(const Batch& batch, const FeatureMap& map, const Windows& windows,
                         const double* left, const double* right, double* weights, int n_threads);

// What correlations of two functions g and h need. With t a window's center, let a be
// (left · p)(1, g(t)), and b(times) be (right · f')(1, h(t + times[0]), h(t + times[1]), ...).
struct TwoTimeSums {
  const double *left, *right;                     // as above
  MatrixView<const double> g, h;                  // a row for each of the batch's
  Span<const std::int64_t> direct_times, shifts;  // at most the lag
  double* direct;                                 // Σ a b(direct_times)ᵀ
  // Without shifts these are not computed.
  double* future;  // Σ a f'ᵀ
  double* past;    // Σ b(shifts) pᵀ
};

void add_two_time_sums(const Batch& batch, const FeatureMap& map, const Windows& windows,
                       const TwoTimeSums& sums, int n_threads);

// Σ p and Σ f' for each class of windows. `classes` (batch.rows) gives a window's class at its
// center; a window whose class is not in [0, n_classes) is left out.
struct ClassSums {
  Index n_classes;
  double *past, *future;  // (n_classes, n)
};

void add_class_sums(const Batch& batch, const FeatureMap& map, const Windows& windows,
                    const std::int32_t* classes, const ClassSums& sums, int n_threads);

// The features of each row, (batch.rows, n_features), for a map of single frames.
void write_features(const Batch& batch, const FeatureMap& map, double* out, int n_threads);

}  // namespace specfast::oom
