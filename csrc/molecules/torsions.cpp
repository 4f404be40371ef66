#include "molecules/torsions.hpp"

#include "molecules/lattice.hpp"
#include "runtime/threads.hpp"

#define SPECFAST_SIMD_BODY "molecules/torsions.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::molecules {

void compute_torsions(MatrixView<const float> xyz, Span<const std::int32_t> atoms,
                      MatrixView<float> angles, int n_threads) {
  constexpr Index kAnglesPerTask = 1 << 15, kMaxLanes = 16;
  const Index count = atoms.size / 4;
  const Index task_frames = round_up(ceil_div(kAnglesPerTask, count), kMaxLanes);
  parallel_for(ceil_div(xyz.rows, task_frames), n_threads, [&](Index task, int) {
    const Index first = task * task_frames;
    const auto frames = xyz.row_range(first, std::min(task_frames, xyz.rows - first));
    SPECFAST_DISPATCH(compute_torsion_rows(frames, atoms, angles.row_range(first, frames.rows)));
  });
}

}  // namespace specfast::molecules
