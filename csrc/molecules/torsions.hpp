// Torsion angles of whole molecules.
#pragma once

#include <cstdint>

#include "runtime/views.hpp"

namespace specfast::molecules {

// xyz is (frames, 3 atoms) with contiguous rows, and `atoms` holds four indices for each torsion.
// Overwrites angles, (frames, torsions) with contiguous rows, with radians in [-pi, pi] and the
// IUPAC sign convention.
void compute_torsions(MatrixView<const float> xyz, Span<const std::int32_t> atoms,
                      MatrixView<float> angles, int n_threads);

}  // namespace specfast::molecules
