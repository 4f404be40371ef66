// Minimum distances between groups of atoms, and the contacts derived from them.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::molecules {

// Group g is atoms[starts[g]] to atoms[starts[g + 1] - 1], and is not empty. Distances are direct
// between groups with the same nonnegative `bodies` value, and otherwise use the minimum image.
struct AtomGroups {
  Span<const std::int32_t> atoms, starts, bodies;

  bool is_periodic_pair(Index a, Index b) const { return bodies[a] != bodies[b] || bodies[a] < 0; }
};

// xyz is (frames, 3 atoms), `boxes` is as in get_lattice, and `pairs` has two group indices for
// each column of `out` (frames, pairs). Writes the minimum distance d, or the switching function 1
// / (1 + (d / contact_radius)^6) if contact_radius > 0. The result is NaN if a coordinate of either
// group is not finite.
void compute_distances(MatrixView<const float> xyz, MatrixView<const float> boxes,
                       const AtomGroups& groups, Span<const std::int32_t> pairs,
                       float contact_radius, MatrixView<float> out, int n_threads);

// The pairs (a, b) of groups, a < b and a < source_count, whose bounding spheres are within
// `cutoff` in any frame, flattened and in lexicographic order.
std::vector<std::int32_t> find_close_pairs(MatrixView<const float> xyz,
                                           MatrixView<const float> boxes, const AtomGroups& groups,
                                           Index source_count, float cutoff, int n_threads);

}  // namespace specfast::molecules
