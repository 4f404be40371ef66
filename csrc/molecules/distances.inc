#include "molecules/lane_point.inc"

// The members of molecules::Lattice.
struct LaneLattice {
  LanePoint basis[3], reciprocal[3], neighbors[13];
  Lanes neighbor_norms[13];
  // Infinite in lanes that are not skewed.
  Lanes minimal_norm;
  bool is_skewed;

  SPECFAST_INLINE void set_lane(int lane, const molecules::Lattice& lattice) {
    for (int k = 0; k < 3; ++k) {
      basis[k].set_lane(lane, lattice.basis[k]);
      reciprocal[k].set_lane(lane, lattice.reciprocal[k]);
    }
    for (int k = 0; k < 13; ++k) {
      neighbors[k].set_lane(lane, lattice.neighbors[k]);
      neighbor_norms[k][lane] = norm_squared(lattice.neighbors[k]);
    }
    minimal_norm[lane] = lattice.is_skewed ? lattice.minimal_norm_squared : molecules::kInfinity;
    is_skewed |= lattice.is_skewed;
  }

  SPECFAST_INLINE Lanes compute_minimum_norm(LanePoint offset) const {
    // Adding and subtracting this rounds to the nearest integer.
    constexpr float kRounder = 1.5f * (1 << 23);
    Lanes cells[3];
    for (int k = 0; k < 3; ++k) cells[k] = (dot(offset, reciprocal[k]) + kRounder) - kRounder;
    for (int k = 0; k < 3; ++k) {
      offset.x -= cells[k] * basis[k].x;
      offset.y -= cells[k] * basis[k].y;
      offset.z -= cells[k] * basis[k].z;
    }
    const Lanes norm = dot(offset, offset);
    if (!is_skewed) return norm;
    Lanes change{};
    for (int k = 0; k < 13; ++k) {
      const Lanes product = dot(offset, neighbors[k]);
      change = lane_min(change, neighbor_norms[k] - 2 * lane_max(product, -product));
    }
    return norm > minimal_norm ? lane_max(norm + change, Lanes{}) : norm;
  }
};

template <bool kIsPeriodic>
SPECFAST_INLINE Lanes compute_group_norm(const LanePoint* points, const std::int32_t* starts,
                                         Index a, Index b, const LaneLattice& lattice) {
  Lanes result = splat(molecules::kInfinity);
  for (Index i = starts[a]; i < starts[a + 1]; ++i) {
    const LanePoint p = points[i];
    Lanes nearest = splat(molecules::kInfinity);
    for (Index j = starts[b]; j < starts[b + 1]; ++j) {
      const LanePoint offset{points[j].x - p.x, points[j].y - p.y, points[j].z - p.z};
      nearest = lane_min(nearest,
                         kIsPeriodic ? lattice.compute_minimum_norm(offset) : dot(offset, offset));
    }
    result = lane_min(result, nearest);
  }
  return result;
}

// `scratch` holds kWidth (3 group atoms + groups) floats, and is aligned to a vector.
inline void compute_distance_rows(MatrixView<const float> xyz, MatrixView<const float> boxes,
                                  const molecules::AtomGroups& groups,
                                  Span<const std::int32_t> pairs, float contact_radius,
                                  MatrixView<float> out, float* scratch) {
  auto* points = reinterpret_cast<LanePoint*>(scratch);
  // For each group, NaN if a coordinate is not finite and otherwise 0: a minimum discards NaN.
  auto* invalid = reinterpret_cast<Lanes*>(points + groups.atoms.size);
  const float scale = contact_radius > 0 ? 1 / (contact_radius * contact_radius) : 0;
  for (Index first = 0; first < xyz.rows; first += kWidth) {
    const Index frame_count = std::min<Index>(kWidth, xyz.rows - first);
    LaneLattice lattice{};
    const float* frames[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      const Index frame = first + std::min<Index>(lane, frame_count - 1);
      frames[lane] = xyz.row(frame);
      if (boxes.rows) lattice.set_lane(lane, molecules::Lattice(boxes.row(frame)));
    }
    for (Index group = 0; group < groups.bodies.size; ++group) {
      Lanes sum{};
      for (Index i = groups.starts[group]; i < groups.starts[group + 1]; ++i) {
        LanePoint p;
#pragma GCC unroll 16
        for (int lane = 0; lane < kWidth; ++lane) {
          p.set_lane(lane, molecules::load_point(frames[lane], groups.atoms[i]));
        }
        points[i] = p;
        sum += p.x + p.y + p.z;
      }
      invalid[group] = 0 * sum;
    }

    for (Index pair = 0; pair < out.cols; ++pair) {
      const Index a = pairs[2 * pair], b = pairs[2 * pair + 1];
      const Lanes norm =
          invalid[a] + invalid[b] +
          (boxes.rows && groups.is_periodic_pair(a, b)
               ? compute_group_norm<true>(points, groups.starts.data, a, b, lattice)
               : compute_group_norm<false>(points, groups.starts.data, a, b, lattice));
      float values[kWidth];
      if (contact_radius > 0) {
        const Lanes ratio = norm * scale;
        store(values, 1 / (1 + ratio * ratio * ratio));
      } else {
        store(values, norm);
        for (float& value : values) value = __builtin_sqrtf(value);
      }
      for (Index lane = 0; lane < frame_count; ++lane) out.row(first + lane)[pair] = values[lane];
    }
  }
}
