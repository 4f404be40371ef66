// The minimum-image convention for periodic boxes of any shape and orientation.
#pragma once

#include <array>
#include <limits>

#include "runtime/views.hpp"

namespace specfast::molecules {

struct Point {
  float x = 0, y = 0, z = 0;
};

inline Point load_point(const float* xyz, Index atom) {
  return {xyz[3 * atom], xyz[3 * atom + 1], xyz[3 * atom + 2]};
}

inline void translate_atom(float* xyz, Index atom, Point shift) {
  xyz[3 * atom] += shift.x, xyz[3 * atom + 1] += shift.y, xyz[3 * atom + 2] += shift.z;
}

inline Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Point operator*(float factor, Point p) { return {factor * p.x, factor * p.y, factor * p.z}; }
inline float dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline float norm_squared(Point p) { return dot(p, p); }

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Lattice {
  Lattice() = default;
  // `box` is three row vectors. Without a finite, nonzero volume there is no periodicity, and all
  // vectors below are zero.
  explicit Lattice(const float* box);

  bool is_periodic() const { return minimal_norm_squared < kInfinity; }

  // The lattice vector that minimizes the length of offset + shift.
  Point find_shift(Point offset) const;

  // A reduced basis, and its dual: dot(basis[i], reciprocal[j]) is 1 if i == j, and otherwise 0.
  std::array<Point, 3> basis, reciprocal;
  // The vectors to the 26 adjacent cells, up to their sign.
  std::array<Point, 13> neighbors;
  // An offset whose squared length is at most this is its own minimum image.
  float minimal_norm_squared = kInfinity;
  // If false, rounding fractional coordinates gives the minimum image.
  bool is_skewed = false;
};

// The lattice of a frame. `boxes` is (frames, 9), or has no rows.
inline Lattice get_lattice(MatrixView<const float> boxes, Index frame) {
  return boxes.rows ? Lattice(boxes.row(frame)) : Lattice();
}

}  // namespace specfast::molecules
