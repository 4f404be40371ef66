#include "molecules/lane_point.inc"

SPECFAST_INLINE LanePoint cross(const LanePoint& a, const LanePoint& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// atan2, by its Taylor series after range reduction to [-pi / 8, pi / 8].
SPECFAST_INLINE Lanes compute_atan2(Lanes y, Lanes x) {
  constexpr float kPi = 3.14159265358979f, kTanPiOver8 = 0.41421356f;
  const Lanes abs_x = lane_max(x, -x), abs_y = lane_max(y, -y);
  const Lanes small = lane_min(abs_x, abs_y), large = lane_max(abs_x, abs_y);
  const auto is_reduced = small > kTanPiOver8 * large;
  const Lanes denominator = is_reduced ? small + large : large;
  const Lanes t =
      (is_reduced ? small - large : small) / (denominator > 0 ? denominator : splat(1.0f));
  Lanes series{};
#pragma GCC unroll 9
  for (int power = 17; power > 0; power -= 2) series = 1.0f / power - series * t * t;
  Lanes angle = series * t + (is_reduced ? splat(kPi / 4) : Lanes{});
  angle = abs_y > abs_x ? kPi / 2 - angle : angle;
  angle = x < 0 ? kPi - angle : angle;
  // The comparisons above discard NaN.
  return (y < 0 ? -angle : angle) + 0 * (x + y);
}

inline void compute_torsion_rows(MatrixView<const float> xyz, Span<const std::int32_t> atoms,
                                 MatrixView<float> angles) {
  const Index count = atoms.size / 4;
  for (Index first = 0; first < xyz.rows; first += kWidth) {
    const Index frame_count = std::min<Index>(kWidth, xyz.rows - first);
    for (Index torsion = 0; torsion < count; ++torsion) {
      const std::int32_t* quartet = atoms.data + 4 * torsion;
      float bonds[9][kWidth];
      for (int lane = 0; lane < kWidth; ++lane) {
        const float* frame = xyz.row(first + std::min<Index>(lane, frame_count - 1));
#pragma GCC unroll 9
        for (int k = 0; k < 9; ++k) {
          bonds[k][lane] =
              frame[3 * quartet[k / 3 + 1] + k % 3] - frame[3 * quartet[k / 3] + k % 3];
        }
      }
      const LanePoint a{load(bonds[0]), load(bonds[1]), load(bonds[2])};
      const LanePoint b{load(bonds[3]), load(bonds[4]), load(bonds[5])};
      const LanePoint c{load(bonds[6]), load(bonds[7]), load(bonds[8])};
      const LanePoint normal = cross(b, c);
      float lengths[kWidth];
      store(lengths, dot(b, b));
      for (float& length : lengths) length = __builtin_sqrtf(length);
      const Lanes angle = compute_atan2(dot(a, normal) * load(lengths), dot(cross(a, b), normal));
      for (Index lane = 0; lane < frame_count; ++lane) {
        angles.row(first + lane)[torsion] = angle[lane];
      }
    }
  }
}
