// k-means clustering: greedy k-means++ seeding, Lloyd's iteration, and assignment.
//
// T is float or double. Points are the rows of a matrix with any strides; centers are C-contiguous.
// Distances are sums of squared differences, so a large offset costs no accuracy. Results do not
// depend on the thread count. Callbacks run on the calling thread and may be empty.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::oom {

// Each round draws candidates in proportion to their squared distance from the nearest center (in
// the first round, uniformly) and selects the one that minimizes the inertia. `uniforms`
// (center_count, candidate_count) are in [0, 1). Returns the indices of the selected points: fewer
// than center_count if there are fewer distinct points.
template <class T>
std::vector<Index> seed_centers(MatrixView<const T> points, MatrixView<const double> uniforms,
                                const std::function<void()>& on_center, int n_threads);

// Updates `centers` in place; an empty cluster retains its center. After each iteration,
// should_stop(inertia) receives the sum of squared distances to the updated centers.
template <class T>
void run_lloyd(MatrixView<const T> points, MatrixView<T> centers, Index max_iterations,
               const std::function<bool(double)>& should_stop, int n_threads);

// The index of the first nearest center of each point, or -1 if no distance is finite.
template <class T>
void assign_points(MatrixView<const T> points, MatrixView<const T> centers, std::int32_t* labels,
                   int n_threads);

// seed_centers() and `iteration_count` Lloyd iterations, on one thread. Returns the centers,
// (at most uniforms.rows, points.cols).
std::vector<double> fit_k_means(MatrixView<const double> points, MatrixView<const double> uniforms,
                                int iteration_count);

}  // namespace specfast::oom
