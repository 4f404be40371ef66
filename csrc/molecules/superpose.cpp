#include "molecules/superpose.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "runtime/threads.hpp"

namespace specfast {

struct RigidTransform {
  std::array<double, 9> rotation;
  std::array<double, 3> from, to;
};

}  // namespace specfast

#define SPECFAST_SIMD_BODY "molecules/superpose.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::molecules {
namespace {

// Enough to amortize the start of a thread.
constexpr Index kCoordinatesPerTask = 1 << 17;

using Matrix4 = std::array<std::array<double, 4>, 4>;

// The leading eigenvector of a positive semidefinite matrix of trace 1. Repeated squaring turns
// the matrix into the projector on it and, unlike a characteristic polynomial, is stable for
// degenerate eigenvalues.
std::array<double, 4> compute_leading_eigenvector(Matrix4 m) {
  for (int squarings = 0; squarings < 64; ++squarings) {
    Matrix4 square{};
    for (int i = 0; i < 4; ++i) {
      for (int k = 0; k < 4; ++k) {
        for (int j = 0; j < 4; ++j) square[i][j] += m[i][k] * m[k][j];
      }
    }
    const double trace = square[0][0] + square[1][1] + square[2][2] + square[3][3];
    const double scale = 1 / trace;
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) m[i][j] = square[i][j] * scale;
    }
    // A residual of 1e-8 before this squaring is now below the rounding error.
    if (trace > 1 - 1e-8) break;
  }
  int best = 0;
  for (int i = 1; i < 4; ++i) best = m[i][i] > m[best][best] ? i : best;
  return m[best];
}

// Horn's method. correlation[3 b + a] sums axis a of the frame times axis b of the reference.
std::array<double, 9> compute_optimal_rotation(const double* correlation) {
  double size = 0;
  for (int k = 0; k < 9; ++k) size += std::abs(correlation[k]);
  if (!(size > std::numeric_limits<double>::min())) return {1, 0, 0, 0, 1, 0, 0, 0, 1};
  // No eigenvalue of Horn's traceless matrix exceeds `size`, so this has trace 1 and none negative.
  const double scale = 0.25 / size;
  const auto s = [&](int a, int b) { return correlation[3 * b + a] * scale; };
  const double xx = s(0, 0), xy = s(0, 1), xz = s(0, 2), yx = s(1, 0), yy = s(1, 1), yz = s(1, 2),
               zx = s(2, 0), zy = s(2, 1), zz = s(2, 2);
  const auto [w, x, y, z] = compute_leading_eigenvector({{
      {0.25 + xx + yy + zz, yz - zy, zx - xz, xy - yx},
      {yz - zy, 0.25 + xx - yy - zz, xy + yx, zx + xz},
      {zx - xz, xy + yx, 0.25 - xx + yy - zz, yz + zy},
      {xy - yx, zx + xz, yz + zy, 0.25 - xx - yy + zz},
  }});
  const double t = 2 / (w * w + x * x + y * y + z * z);
  return {1 - t * (y * y + z * z), t * (x * y - w * z),     t * (x * z + w * y),
          t * (x * y + w * z),     1 - t * (x * x + z * z), t * (y * z - w * x),
          t * (x * z - w * y),     t * (y * z + w * x),     1 - t * (x * x + y * y)};
}

}  // namespace

template <class T>
void superpose_frames(MatrixView<const T> frames, Span<const double> reference,
                      Span<const double> weights, MatrixView<T> aligned, Span<double> deviations,
                      int n_threads) {
  const Index size = reference.size;
  std::array<double, 3> center{};
  for (Index j = 0; j < size; ++j) center[j % 3] += weights[j / 3] * reference[j];
  // For each coordinate: its atom's weighted, centered reference x, y and z, and then its weight.
  std::vector<double> tables(4 * size);
  for (Index j = 0; j < size; ++j) {
    const Index atom = j / 3;
    for (int b = 0; b < 3; ++b) {
      tables[b * size + j] = weights[atom] * (reference[3 * atom + b] - center[b]);
    }
    tables[3 * size + j] = weights[atom];
  }
  const std::vector<T> target(reference.begin(), reference.end());

  const Index task_frames = ceil_div(kCoordinatesPerTask, size);
  parallel_for(ceil_div(frames.rows, task_frames), n_threads, [&](Index task, int) {
    const Index last = std::min(frames.rows, (task + 1) * task_frames);
    for (Index i = task * task_frames; i < last; ++i) {
      double sums[12];
      SPECFAST_DISPATCH(compute_weighted_sums(frames.row(i), tables.data(), size, sums));
      const RigidTransform transform{
          compute_optimal_rotation(sums), {sums[9], sums[10], sums[11]}, center};
      SPECFAST_DISPATCH(apply_rigid_transform(frames.row(i), size, transform, aligned.row(i)));
      deviations[i] =
          std::isfinite(sums[9] + sums[10] + sums[11] + transform.rotation[0])
              ? SPECFAST_DISPATCH(compute_max_difference<T>(aligned.row(i), target.data(), size))
              : std::numeric_limits<double>::quiet_NaN();
    }
  });
}

template void superpose_frames(MatrixView<const float>, Span<const double>, Span<const double>,
                               MatrixView<float>, Span<double>, int);
template void superpose_frames(MatrixView<const double>, Span<const double>, Span<const double>,
                               MatrixView<double>, Span<double>, int);

}  // namespace specfast::molecules
