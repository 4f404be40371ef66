// Which windows a batch holds, and the block of each. A window is 2 * order + 1 frames, `lag`
// apart. Both depend only on a window's position in the stream, so any split into batches, calls or
// machines gives the same sums.
#pragma once

#include <vector>

#include "oom/stream/batch.hpp"

namespace specfast::oom {

// Sums are kept separately for each jackknife block.
constexpr int kJackknifeBlockCount = 20;
constexpr int kMaxOrder = 15;

struct Windows {
  Index lag = 1;
  int order = 1;
  // Take only every n-th window, n a divisor of the lag, and count it n times. This is what keeps
  // all candidate lags at a small multiple of the cost of one.
  bool thinned = false;
  // Without its last frame a window is a plain time-lagged pair, as Koopman models use.
  bool has_future = true;
  // False puts every window in block 0, and so leaves trajectories uncut.
  bool uses_blocks = true;

  Index behind() const { return order * lag; }
  Index ahead() const { return (order - !has_future) * lag; }
  Index span() const { return behind() + ahead(); }
};

// `count` windows that begin at the piece's rows first, first + stride, ...
struct Segment {
  const Piece* piece;
  Index first, count, stride;
};

// The segments of one task, which share a block and a stride.
struct WindowTask {
  int jackknife_block;
  Index stride;
  std::vector<Segment> segments;
};

// Tasks of about `target_windows` each, covering the windows that end in a new row of the batch.
std::vector<WindowTask> plan_window_tasks(const Batch& batch, const Windows& windows,
                                          Index target_windows);

}  // namespace specfast::oom
