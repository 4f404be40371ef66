#include "oom/stream/fingerprint.hpp"

namespace specfast::oom {
namespace {

// The sample is frames 1, 2, 4, ... below kSpacing, and its multiples. Frame 0 alone would not do:
// short trajectories often share their start. Saved fingerprints depend on this value.
constexpr Index kSpacing = 256;
// Samples are too far apart for the processor to foresee.
constexpr Index kPrefetchFrames = 16 * kSpacing;

// The first sampled frame at or after `frame`.
Index find_sampled_frame(Index frame) {
  if (frame >= kSpacing) return round_up(frame, kSpacing);
  return frame <= 1 ? frame : Index{2} << (63 - __builtin_clzll(frame - 1));
}

Index get_slot(Index frame) {
  return frame % kSpacing ? __builtin_ctzll(frame) : frame / kSpacing % kFingerprintSlots;
}

}  // namespace

Index add_fingerprint(const Batch& batch, double* sums) {
  const Index width = batch.width;
  double* const squares = sums + kFingerprintSlots * width;
  Index count = 0;
  for (const Piece& piece : batch.pieces) {
    const bool is_first = &piece == batch.pieces.data();
    const Index first_frame = is_first ? batch.start.first_frame : 0;
    const auto add_frames = [&](auto data) {
      Index frame = find_sampled_frame(first_frame + (is_first ? batch.start.overlap : 0));
      for (; frame < first_frame + piece.length; frame = find_sampled_frame(frame + 1), ++count) {
        const auto* row = data + (frame - first_frame) * piece.row_stride;
        if (frame + kPrefetchFrames < first_frame + piece.length)
          __builtin_prefetch(row + kPrefetchFrames * piece.row_stride);
        double* const slot = sums + get_slot(frame) * width;
        for (Index j = 0; j < width; ++j) {
          // Rounding here makes data and their float32 copy agree exactly.
          const double value = static_cast<float>(row[j * piece.col_stride]);
          slot[j] += value;
          squares[j] += value * value;
        }
      }
    };
    const bool is_frames = piece.element == Element::kF32 || piece.element == Element::kF64;
    is_frames ? with_frames(piece, add_frames) : with_labels(piece, add_frames);
  }
  return count;
}

}  // namespace specfast::oom
