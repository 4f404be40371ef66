// Counts of windows that stop at their first frame in a set. Each count carries the sets that the
// window visited before its outcome, so one pass serves every choice of stopping sets.
#pragma once

#include <cstdint>
#include <vector>

#include "oom/counting/word_table.hpp"
#include "oom/stream/batch.hpp"

namespace specfast::kinetics {

constexpr int kMaxSetCount = 32;
constexpr int kMaxCellCount = 1 << 14;

// With step = lag + history, and e the last frame of a window:
enum class WindowKind {
  kPair,     // starts at e - step and stops by e
  kPresent,  // starts at e - step - lag and stops by e - lag
  kFuture,   // the same start, and stops by e
  kOrigin,   // a kPair that starts in a set, counted under the cell one lag before its start
  kExit,     // the same, at every frame, stopped at the first frame in any set after its start
  kLink,     // starts at e - stride and stops by e
};

struct CounterOptions {
  int cell_count, set_count;
  Index lag;
  // The cell of frame t is cells[t - history]: that of the n-gram which ends at t.
  Index history;
  // Every kind but kExit takes one window in `stride`.
  Index stride;
  // Bit i selects WindowKind i.
  unsigned kinds;
  // If the stopping sets are known, their bit mask, which saves most of the records; else 0.
  std::uint32_t stopping_sets;
};

// A record's fields. The outcome is the cell at the window's end, or cell_count + the set that it
// enters. The origin is 1 + the set of the start frame, or 0. The visited sets are a bit mask.
enum Field { kKind, kStartCell, kOriginSet, kOutcome, kVisitedLow, kVisitedHigh, kBlock };
constexpr int kFieldCount = kBlock + 1;

struct Records {
  std::vector<std::uint16_t> fields;  // (n, kFieldCount)
  std::vector<double> counts;
  std::vector<double> durations;  // summed frames from the start to the outcome
};

class StoppedCounter {
 public:
  explicit StoppedCounter(const CounterOptions& options);

  // `cells` and `sets` hold one entry for each row of `batch`. A negative cell is a gap, and a
  // negative set is no set. Batches must overlap by 2 * (lag + history) frames.
  void add_batch(const oom::Batch& batch, const std::int16_t* cells, const std::int8_t* sets,
                 int n_threads);

  // The counts are integers, so they do not depend on the thread count or on the batches.
  Records collect_records() const;

  const CounterOptions& options() const { return options_; }

 private:
  CounterOptions options_;
  // One of each for each jackknife block. Durations are stored only for windows that enter a set.
  std::vector<oom::WordTable> counts_, durations_;
};

}  // namespace specfast::kinetics
