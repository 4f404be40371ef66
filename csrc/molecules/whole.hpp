// Reverses the periodic wrapping of molecules, along a spanning tree of each molecule.
#pragma once

#include <cstdint>

#include "runtime/views.hpp"

namespace specfast::molecules {

// An edge of the spanning tree: `atom` moves to its image nearest `parent`. The length is checked
// if `is_bond` is nonzero.
struct TreeEdge {
  std::int32_t atom, parent, is_bond;
};

struct BrokenBond {
  Index frame = -1, edge = -1;
};

// Overwrites xyz (frames, 3 atoms). `boxes` is as in get_lattice, and `edges` lists parents first.
// Stops at, and returns, the first bond that remains longer than `max_bond_length`.
BrokenBond make_whole(MatrixView<float> xyz, MatrixView<const float> boxes,
                      Span<const TreeEdge> edges, float max_bond_length);

}  // namespace specfast::molecules
