// Moves whole molecules by lattice vectors, so that a complex is not split across the box.
//
// Chains that are in contact as stored form a cluster, and never move relative to each other. The
// cluster of the first chain is fixed; the others are added in order of their closest approach,
// each in the image that minimizes it. Ligands are then placed relative to the chains only, because
// a lipid or cosolvent that touches two chains does not show that they are in the right images.
#pragma once

#include <cstdint>

#include "runtime/views.hpp"

namespace specfast::molecules {

// A range of the `atoms` array. Distances are measured on [begin, heavy_end), which is not empty.
struct MoleculeRange {
  std::int32_t begin, heavy_end, end;
};

// Overwrites xyz (frames, 3 atoms). `boxes` is as in get_lattice. The first `chain_count`
// molecules, at least one, are chains.
void assemble_complexes(MatrixView<float> xyz, MatrixView<const float> boxes,
                        Span<const std::int32_t> atoms, Span<const MoleculeRange> molecules,
                        Index chain_count);

}  // namespace specfast::molecules
