// Kernel functions, evaluated one tile of point pairs at a time.
#pragma once

#include <vector>

#include "regression/linalg/panels.hpp"

namespace specfast::regression {

// kGaussianByProducts expands the squared distance into inner products. That is faster, but suffers
// cancellation when points are many kernel widths from the origin.
enum class KernelKind { kGaussian, kGaussianByProducts, kLaplacian, kPolynomial };

// The kernel acts on points (x - shift) * scale.
struct Kernel {
  KernelKind kind;
  double gamma, offset;
  int degree;
};

template <class T>
struct Points {
  Panels<const T> panels;
  const T* squared_norms;

  Points tile(Index index) const { return {panels.tile(index), squared_norms + index * kTileSide}; }
};

template <class T, class From>
void pack_points(MatrixView<const From> rows, const double* shift, double scale, Panels<T> panels,
                 T* squared_norms, int n_threads);

// The kernel matrix of two tiles of points. `out` holds kTileSide x kTileSide elements.
template <class T>
MatrixView<const T> compute_kernel_tile(const Kernel& kernel, Points<T> a, Points<T> b, T* out);

// out(i, j) = k(a[i], b[j]).
template <class T>
void compute_kernel_matrix(const Kernel& kernel, Points<T> a, Points<T> b, Vectors out,
                           int n_threads);

// out[c][i] = Σⱼ k(rows[i], centers[j]) weights[c][j], or NaN if the row is not finite. With
// `triangular`, weights[c][j] is 0 for j > c.
template <class T, class From>
void compute_kernel_sums(const Kernel& kernel, MatrixView<const From> rows, const double* shift,
                         double scale, Points<T> centers, ConstVectors weights, bool triangular,
                         Vectors out, int n_threads);

// out[k] = Σᵢⱼ weights(i, j) sign(a[i][k] - b[j][k]), for the Laplacian kernel's gradient.
template <class T>
void compute_weighted_signs(Panels<const T> a, Panels<const T> b, ConstVectors weights, double* out,
                            int n_threads);

// The median nonzero squared Euclidean (or Manhattan) distance between `sample_count` samples: over
// all pairs of a few, or a deterministic selection of pairs. The samples are the rows, or evenly
// spaced quantiles of `cumulative_weights` unless that is empty. Returns 0 if no samples differ.
template <class T>
double compute_median_distance(MatrixView<const T> rows, bool squared,
                               Span<const double> cumulative_weights, Index sample_count);

}  // namespace specfast::regression
