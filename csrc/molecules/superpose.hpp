// Least-squares superposition of frames on a reference. Each frame is read from memory once: its
// 3 x 3 correlation with the reference gives the rotation, which is applied while it is in cache.
#pragma once

#include "runtime/views.hpp"

namespace specfast::molecules {

// frames and aligned are (n, 3 atoms), with contiguous rows that do not overlap. reference is
// (3 atoms) and weights (atoms) sum to 1. Overwrites aligned, and deviations (n) with the maximum
// difference of a frame's coordinates from the reference, which is NaN unless all are finite.
template <class T>
void superpose_frames(MatrixView<const T> frames, Span<const double> reference,
                      Span<const double> weights, MatrixView<T> aligned, Span<double> deviations,
                      int n_threads);

}  // namespace specfast::molecules
