// Tuning constants of the OOM engine. Constants of the saved format are in stream/windows.*.
#pragma once

#include "runtime/views.hpp"

namespace specfast::oom {

// Thinning. In the first kScarceFrames frames, every window matters and time does not, so
// kScarceWindowsPerLag are kept per lag.
constexpr Index kScarceFrames = 1 << 18;
constexpr Index kScarceWindowsPerLag = 8;
// After that, one window per lag would double the error of protein populations. With this many,
// and a stride of at least kMinThinnedStride, all candidate lags together cost 2.5 times one.
constexpr Index kWindowsPerLag = 4, kMinThinnedStride = 4;

// Dense count tables are used up to this size. At order 1 that is 310 states at a given lag, or
// 200 for each of several lags.
constexpr double kMaxDenseBytes = 64e6, kMaxThinnedBytes = 22.5e6;
// Fresh memory has a cost, so dense tables also need one window per kBytesPerWindow. Small tables
// need fewer: the solve would allocate as much anyway.
constexpr double kBytesPerWindow = 8, kSmallBytesPerWindow = 160, kSmallBytes = 8e6;
// At long lags few windows repeat the one before, so each costs a hash table several times more.
constexpr double kBytesPerThinnedWindow = 40;
// Counting is bound by memory, and each worker has its own tables.
constexpr int kMaxCountingThreads = 16;
// Large enough to amortize flushing a worker's tables. It is also two huge pages of weights:
// threads that fault on the same page each clear one.
constexpr Index kLabelTaskWindows = 1 << 19;
// Counts are exact, so their tasks may shrink to this size to give every thread one.
constexpr Index kMinCountingTaskWindows = 1 << 18;
// Counting word by word is faster than run by run if labels change in more than this fraction of
// the steps, and the table of words has at most so many bytes per window, since each task reads it.
constexpr double kMinDirectChangeFraction = 0.3, kMaxDirectBytesPerWindow = 32;
// From this many codes on, a segment is read in place instead of being packed with others.
constexpr Index kLongSegment = 256;

// Rows that one task encodes; their codes stay in the second-level cache.
constexpr Index kEncodingTaskRows = 1 << 17;
// A strided sample finds most states first, so that few rows are encoded twice.
constexpr Index kLabelSampleStride = 61;

// Tasks of equal size keep the workers in step, since each waits for its turn to merge.
constexpr Index kMomentTaskWindows = 8192;
// Starting a thread costs about as much as evaluating this many features.
constexpr Index kFeaturesPerThread = 1 << 17;

// Below this many entries, or multiplications, threads cost a sparse matrix more than they save.
constexpr Index kThreadedEntries = 1 << 14, kThreadedProducts = 1 << 20;

}  // namespace specfast::oom
