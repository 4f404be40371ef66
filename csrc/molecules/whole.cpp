#include "molecules/whole.hpp"

#include "molecules/lattice.hpp"

namespace specfast::molecules {

BrokenBond make_whole(MatrixView<float> xyz, MatrixView<const float> boxes,
                      Span<const TreeEdge> edges, float max_bond_length) {
  const float max_norm = max_bond_length * max_bond_length;
  for (Index frame = 0; frame < xyz.rows; ++frame) {
    const Lattice lattice = get_lattice(boxes, frame);
    const float intact_norm = std::min(max_norm, lattice.minimal_norm_squared);
    float* positions = xyz.row(frame);
    for (const TreeEdge& edge : edges) {
      const Point offset = load_point(positions, edge.atom) - load_point(positions, edge.parent);
      if (!(norm_squared(offset) > intact_norm)) continue;
      const Point shift = lattice.find_shift(offset);
      translate_atom(positions, edge.atom, shift);
      if (edge.is_bond && norm_squared(offset + shift) > max_norm) {
        return {frame, &edge - edges.begin()};
      }
    }
  }
  return {};
}

}  // namespace specfast::molecules
