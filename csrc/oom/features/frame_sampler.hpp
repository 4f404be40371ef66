// A uniform sample of the frames of a stream, independent of its division into batches.
#pragma once

#include <vector>

#include "oom/stream/batch.hpp"

namespace specfast::oom {

// Each position in the stream has a fixed key, and a sample is the positions with the smallest
// keys. Keys follow the golden-ratio sequence, so any such sample is spread evenly over the whole
// stream, and samples of its parts merge.
struct Sample {
  std::vector<std::uint64_t> keys;
  std::vector<double> rows;  // (keys.size(), n_frames * batch.width)
};

// The at most `size` smallest keys below `bound`, among sequences of `n_frames` frames a lag apart.
Sample sample_frames(const Batch& batch, int n_frames, Index lag, Index size, std::uint64_t bound);

}  // namespace specfast::oom
