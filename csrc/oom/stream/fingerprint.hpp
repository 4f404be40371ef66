// Sums over a sparse sample of each trajectory's frames, which identify a data set.
#pragma once

#include "oom/stream/batch.hpp"

namespace specfast::oom {

constexpr Index kFingerprintSlots = 8;

// Adds the batch's sampled frames to `sums` (kFingerprintSlots + 1, width): each frame to one slot,
// and its squares to the last row. Returns their number. Sampling and slots depend only on a
// frame's index in its trajectory, so neither batching nor the order of trajectories matters.
Index add_fingerprint(const Batch& batch, double* sums);

}  // namespace specfast::oom
