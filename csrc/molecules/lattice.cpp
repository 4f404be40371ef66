#include "molecules/lattice.hpp"

#include <cmath>

namespace specfast::molecules {
namespace {

Point cross(Point a, Point b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// Pairwise Gauss reduction, after which the minimum image lies in an adjacent cell.
void reduce_basis(std::array<Point, 3>& basis) {
  // Above 1/2, so that rounding does not alter boxes that are exactly at the limit.
  constexpr float kMaxProjection = 0.501f;
  constexpr int kMaxIterations = 32;
  bool has_changed = true;
  for (int iteration = 0; has_changed && iteration < kMaxIterations; ++iteration) {
    has_changed = false;
    for (int i = 0; i < 3; ++i) {
      for (const int j : {(i + 1) % 3, (i + 2) % 3}) {
        const float product = dot(basis[i], basis[j]), norm = norm_squared(basis[j]);
        if (std::abs(product) > kMaxProjection * norm) {
          basis[i] = basis[i] - std::nearbyint(product / norm) * basis[j];
          has_changed = true;
        }
      }
    }
  }
}

}  // namespace

Lattice::Lattice(const float* box) {
  std::array<Point, 3> vectors{load_point(box, 0), load_point(box, 1), load_point(box, 2)};
  const float volume = dot(vectors[0], cross(vectors[1], vectors[2]));
  if (!std::isnormal(volume)) return;
  is_skewed = dot(vectors[0], vectors[1]) != 0 || dot(vectors[0], vectors[2]) != 0 ||
              dot(vectors[1], vectors[2]) != 0;
  if (is_skewed) reduce_basis(vectors);
  basis = vectors;
  const auto [a, b, c] = vectors;
  reciprocal = {1 / volume * cross(b, c), 1 / volume * cross(c, a), 1 / volume * cross(a, b)};
  neighbors = {a,     b,     c,         a + b,     a - b,     a + c,    a - c,
               b + c, b - c, a + b + c, a + b - c, a - b + c, a - b - c};
  for (const Point neighbor : neighbors) {
    minimal_norm_squared = std::min(minimal_norm_squared, norm_squared(neighbor) / 4);
  }
}

Point Lattice::find_shift(Point offset) const {
  Point rounded;
  if (!(norm_squared(offset) > minimal_norm_squared)) return rounded;
  for (int k = 0; k < 3; ++k) {
    rounded = rounded - std::nearbyint(dot(offset, reciprocal[k])) * basis[k];
  }
  const Point wrapped = offset + rounded;
  Point best = rounded;
  float best_norm = norm_squared(wrapped);
  if (!is_skewed || best_norm <= minimal_norm_squared) return best;
  for (const Point neighbor : neighbors) {
    const Point step = (dot(wrapped, neighbor) > 0 ? -1.0f : 1.0f) * neighbor;
    if (const float norm = norm_squared(wrapped + step); norm < best_norm) {
      best = rounded + step;
      best_norm = norm;
    }
  }
  return best;
}

}  // namespace specfast::molecules
