// Each lane is one frame, so that the atoms are the same across a vector.

using Lanes = Vec<float>;
constexpr int kWidth = kLanes<float>;

struct LanePoint {
  Lanes x, y, z;

  SPECFAST_INLINE void set_lane(int lane, molecules::Point p) {
    x[lane] = p.x, y[lane] = p.y, z[lane] = p.z;
  }
};

SPECFAST_INLINE Lanes dot(const LanePoint& a, const LanePoint& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}
