#include "oom/stream/windows.hpp"

#include <array>
#include <numeric>

#include "oom/tuning.hpp"

namespace specfast::oom {
namespace {

// A trajectory is cut into intervals of this fraction of the frames read so far. One long run thus
// fills every block, while each of many short runs stays whole.
constexpr Index kIntervalsPerStream = 32;
constexpr Index kMinIntervalFrames = 16;
// Coprime to kJackknifeBlockCount, and large enough that the intervals of a few long runs spread
// evenly.
constexpr Index kBlockStep = 7;

// Varying the phase between trajectories makes thinned windows an unbiased sample of all of them.
Index compute_phase(Index ordinal) { return (ordinal * 0x9E3779B97F4A7C15ull) >> 40; }

class TaskPacker {
 public:
  TaskPacker(Index target, Index n_pieces)
      : target_(target), expected_segments_(n_pieces / kJackknifeBlockCount + 1) {}

  // Long segments are cut, but not so finely that the rows they share would dominate.
  void add(int jackknife_block, Segment segment, Index span) {
    const Index longest =
        segment.count <= target_ ? target_ : std::max(target_, 8 * span / segment.stride);
    while (segment.count > 0) {
      Open& open = open_[jackknife_block];
      if (open.capacity <= 0 || tasks_[open.task].stride != segment.stride) {
        open = {static_cast<Index>(tasks_.size()), target_};
        tasks_.push_back({jackknife_block, segment.stride, {}});
        tasks_.back().segments.reserve(std::min(expected_segments_, target_ / segment.count + 1));
      }
      const Index count = std::min(segment.count, longest);
      // Filled in place: copying a temporary stalls, for longer than all the rest takes.
      tasks_[open.task].segments.emplace_back() = {segment.piece, segment.first, count,
                                                   segment.stride};
      open.capacity -= count;
      segment.first += count * segment.stride;
      segment.count -= count;
    }
  }

  std::vector<WindowTask> finish() { return std::move(tasks_); }

 private:
  struct Open {
    Index task = 0, capacity = 0;
  };
  Index target_, expected_segments_;
  std::array<Open, kJackknifeBlockCount> open_;
  std::vector<WindowTask> tasks_;
};

}  // namespace

std::vector<WindowTask> plan_window_tasks(const Batch& batch, const Windows& windows,
                                          Index target_windows) {
  const Index half_span = windows.behind();
  const Index scarce_stride = windows.lag / std::gcd(windows.lag, kScarceWindowsPerLag);
  const Index thinned_stride = std::max(windows.lag / std::gcd(windows.lag, kWindowsPerLag),
                                        std::gcd(windows.lag, kMinThinnedStride));
  TaskPacker packer(target_windows, batch.pieces.size());
  for (const Piece& piece : batch.pieces) {
    if (piece.length <= windows.span()) continue;
    const Index ordinal = batch.start.ordinal + (&piece - batch.pieces.data());
    const bool is_first = &piece == batch.pieces.data();
    const Index first_frame = is_first ? batch.start.first_frame : 0;
    const Index overlap = is_first ? batch.start.overlap : 0;
    const Index start_position = batch.start.position + piece.offset - first_frame;

    // Windows are named here by the trajectory's frame at their center.
    const auto add = [&](int jackknife_block, Index begin, Index end, Index stride) {
      if (begin >= end) return;
      if (stride > 1) begin += stride - 1 - (begin + compute_phase(ordinal)) % stride;
      if (begin >= end) return;
      const Index count = stride > 1 ? ceil_div(end - begin, stride) : end - begin;
      packer.add(jackknife_block, {&piece, begin - half_span - first_frame, count, stride},
                 windows.span());
    };
    const Index first_center = first_frame + std::max(half_span, overlap - windows.ahead());
    const Index end_center = first_frame + piece.length - windows.ahead();
    for (Index interval = 0, begin = 0, end; begin < end_center; ++interval, begin = end) {
      end = begin + std::max(kMinIntervalFrames, (start_position + begin) / kIntervalsPerStream);
      if (!windows.uses_blocks) end = end_center;
      const int jackknife_block =
          windows.uses_blocks ? (kBlockStep * ordinal + interval) % kJackknifeBlockCount : 0;
      const Index from = std::max(begin, first_center), to = std::min(end, end_center);
      if (windows.thinned) {
        const Index scarce_end = kScarceFrames - start_position;
        if (from < scarce_end) add(jackknife_block, from, std::min(to, scarce_end), scarce_stride);
        add(jackknife_block, std::max(from, scarce_end), to, thinned_stride);
      } else {
        add(jackknife_block, from, to, 1);
      }
    }
  }
  return packer.finish();
}

}  // namespace specfast::oom
