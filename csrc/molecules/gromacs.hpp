// Reads GROMACS XTC and TRR trajectories. A scan validates the frame headers and returns their
// offsets, after which any frames can be decoded independently, on any thread.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::molecules {

struct GromacsFile {
  std::string path;
  bool is_trr;
  Index atom_count;
};

enum class FrameStatus { kValid, kTruncated, kCorrupt, kAtomCountMismatch };

struct FrameScan {
  // One element for each frame that has positions.
  std::vector<std::int64_t> offsets;
  std::vector<double> times;
  bool has_double_times = false;
  Index first_offset = 0;
  // The offset and status of the next frame, and its atom count for kAtomCountMismatch.
  Index next_offset = 0;
  FrameStatus status = FrameStatus::kValid;
  Index atom_count = 0;
};

// Scans the frames that start in [begin, end). Throws std::system_error if a system call fails.
//
// With `should_search`, starts at the first bytes that form a valid header. These could lie within
// a frame, so the result holds only if first_offset is the previous range's next_offset.
FrameScan scan_frames(const GromacsFile& file, Index begin, Index end, bool should_search);

// Overwrites xyz (frames, 3 atoms) and boxes (frames, 9), both with contiguous rows. `atoms` is
// ascending and not empty. Returns the index of the first corrupt frame, or -1.
Index decode_frames(const GromacsFile& file, Span<const std::int64_t> offsets,
                    Span<const std::int32_t> atoms, MatrixView<float> xyz, MatrixView<float> boxes);

}  // namespace specfast::molecules
