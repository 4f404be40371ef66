#include "molecules/distances.hpp"

#include <cmath>

#include "molecules/lattice.hpp"
#include "runtime/threads.hpp"

#define SPECFAST_SIMD_BODY "molecules/distances.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::molecules {
namespace {

constexpr Index kMaxLanes = 16;
// Enough to amortize the start of a thread.
constexpr Index kValuesPerTask = 1 << 15;

// The bounding sphere of each group in each frame, with the frames contiguous.
struct Spheres {
  std::vector<float> x, y, z, radius;

  Point get_center(Index index) const { return {x[index], y[index], z[index]}; }
};

Spheres compute_spheres(MatrixView<const float> xyz, const AtomGroups& groups, int n_threads) {
  const std::vector<float> zeros(groups.bodies.size * xyz.rows);
  Spheres spheres{zeros, zeros, zeros, zeros};
  parallel_for(groups.bodies.size, n_threads, [&](Index group, int) {
    const Span<const std::int32_t> atoms{groups.atoms.data + groups.starts[group],
                                         groups.starts[group + 1] - groups.starts[group]};
    for (Index frame = 0; frame < xyz.rows; ++frame) {
      Point center;
      for (const Index atom : atoms) center = center + load_point(xyz.row(frame), atom);
      center = 1.0f / atoms.size * center;
      float norm = 0;
      for (const Index atom : atoms) {
        norm = std::max(norm, norm_squared(load_point(xyz.row(frame), atom) - center));
      }
      const Index index = group * xyz.rows + frame;
      spheres.x[index] = center.x, spheres.y[index] = center.y, spheres.z[index] = center.z;
      spheres.radius[index] = std::sqrt(norm);
    }
  });
  return spheres;
}

}  // namespace

void compute_distances(MatrixView<const float> xyz, MatrixView<const float> boxes,
                       const AtomGroups& groups, Span<const std::int32_t> pairs,
                       float contact_radius, MatrixView<float> out, int n_threads) {
  bool has_periodic_pair = false;
  for (Index i = 0; i < pairs.size; i += 2) {
    has_periodic_pair |= groups.is_periodic_pair(pairs[i], pairs[i + 1]);
  }
  const Index task_frames = round_up(ceil_div(kValuesPerTask, out.cols), kMaxLanes);
  std::vector<Buffer<float>> scratch(n_threads);
  parallel_for(ceil_div(xyz.rows, task_frames), n_threads, [&](Index task, int worker) {
    if (!scratch[worker].data()) {
      scratch[worker] = Buffer<float>(kMaxLanes * (3 * groups.atoms.size + groups.bodies.size));
    }
    const Index first = task * task_frames, count = std::min(task_frames, xyz.rows - first);
    const auto task_boxes =
        boxes.rows && has_periodic_pair ? boxes.row_range(first, count) : MatrixView<const float>{};
    SPECFAST_DISPATCH(compute_distance_rows(xyz.row_range(first, count), task_boxes, groups, pairs,
                                            contact_radius, out.row_range(first, count),
                                            scratch[worker].data()));
  });
}

std::vector<std::int32_t> find_close_pairs(MatrixView<const float> xyz,
                                           MatrixView<const float> boxes, const AtomGroups& groups,
                                           Index source_count, float cutoff, int n_threads) {
  const Index group_count = groups.bodies.size, frame_count = xyz.rows;
  const Spheres spheres = compute_spheres(xyz, groups, n_threads);
  std::vector<Lattice> lattices;
  for (Index frame = 0; frame < boxes.rows; ++frame) lattices.emplace_back(boxes.row(frame));

  const auto count_close_frames = [&](Index a, Index b, const auto& apply_boundary) {
    int count = 0;
    for (Index frame = 0; frame < frame_count; ++frame) {
      const Index i = a * frame_count + frame, j = b * frame_count + frame;
      const Point offset = apply_boundary(spheres.get_center(i) - spheres.get_center(j), frame);
      const float limit = spheres.radius[i] + spheres.radius[j] + cutoff;
      count += norm_squared(offset) <= limit * limit;
    }
    return count;
  };
  const auto keep = [](Point offset, Index) { return offset; };
  const auto wrap = [&](Point offset, Index i) { return offset + lattices[i].find_shift(offset); };

  std::vector<std::vector<std::int32_t>> partners(group_count);
  parallel_for(std::min(source_count, group_count), n_threads, [&](Index a, int) {
    for (Index b = a + 1; b < group_count; ++b) {
      const bool is_periodic = boxes.rows && groups.is_periodic_pair(a, b);
      if (is_periodic ? count_close_frames(a, b, wrap) : count_close_frames(a, b, keep)) {
        partners[a].push_back(b);
      }
    }
  });
  std::vector<std::int32_t> pairs;
  for (std::int32_t a = 0; a < group_count; ++a) {
    for (const std::int32_t b : partners[a]) pairs.insert(pairs.end(), {a, b});
  }
  return pairs;
}

}  // namespace specfast::molecules
