#include "kinetics/stopped_counter.hpp"

#include <array>
#include <cstring>

#include "oom/stream/windows.hpp"
#include "runtime/threads.hpp"

namespace specfast::kinetics {
namespace {

constexpr int kKeyLength = kBlock;
constexpr Index kRowsPerTask = 1 << 16;
using Key = std::array<oom::Code, kKeyLength>;

// Hands keys to a table in groups, which lets the table overlap its cache misses.
class KeyBuffer {
 public:
  explicit KeyBuffer(oom::WordTable& table) : table_(table) {
    for (int i = 0; i < kCapacity; ++i) offsets_[i] = i * kKeyLength;
  }

  void add_key(const Key& key, std::uint64_t amount) {
    std::copy(key.begin(), key.end(), codes_ + size_ * kKeyLength);
    amounts_[size_] = amount;
    if (++size_ == kCapacity) flush();
  }

  void flush() {
    table_.add(codes_, 1, offsets_, amounts_, size_);
    size_ = 0;
  }

 private:
  static constexpr int kCapacity = 256;
  oom::WordTable& table_;
  int size_ = 0;
  oom::Code codes_[kCapacity * kKeyLength];
  std::uint32_t offsets_[kCapacity];
  std::uint64_t amounts_[kCapacity];
};

struct Visit {
  Index frame;
  int set;
};

// Each set's next frame, in time order, for start frames that do not decrease. A frame is scanned
// once for each set, whatever the lag.
class NextVisits {
 public:
  NextVisits(const std::int8_t* sets, int set_count, Index frame_count)
      : sets_(sets), set_count_(set_count), frame_count_(frame_count) {
    for (int set = 0; set < set_count; ++set) visits_[set] = {-1, set};
  }

  Span<const Visit> find_from(Index start) {
    while (set_count_ > 0 && visits_[0].frame < start) {
      Visit visit = visits_[0];
      const auto* match = static_cast<const std::int8_t*>(
          std::memchr(sets_ + start, visit.set, frame_count_ - start));
      visit.frame = match ? match - sets_ : frame_count_;
      int index = 0;
      for (; index + 1 < set_count_ && visits_[index + 1].frame < visit.frame; ++index)
        visits_[index] = visits_[index + 1];
      visits_[index] = visit;
    }
    return {visits_, set_count_};
  }

 private:
  const std::int8_t* sets_;
  int set_count_;
  Index frame_count_;
  Visit visits_[kMaxSetCount];
};

// Counts the windows of one jackknife block. Frames are indices into the current piece.
class BlockCounter {
 public:
  BlockCounter(const CounterOptions& options, oom::WordTable& counts, oom::WordTable& durations)
      : options_(options),
        step_(options.lag + options.history),
        counts_(counts),
        durations_(durations) {}

  // The windows that end in [begin, end). Frame f is sampled if (f + phase) % stride == 0.
  void count_windows(const std::int16_t* cells, const std::int8_t* sets, Index begin, Index end,
                     Index phase) {
    cells_ = cells;
    sets_ = sets;
    count_strided_windows(std::max(begin, options_.stride + options_.history), end, phase);
    if (has_kind(WindowKind::kExit)) count_exits(std::max(begin, 2 * step_), end);
  }

  void flush() {
    counts_.flush();
    durations_.flush();
  }

 private:
  bool has_kind(WindowKind kind) const { return options_.kinds >> static_cast<int>(kind) & 1; }
  int get_cell(Index frame) const { return cells_[frame - options_.history]; }

  Key build_key(WindowKind kind, int cell, Index start) const {
    return {static_cast<oom::Code>(kind), static_cast<oom::Code>(cell),
            static_cast<oom::Code>(std::max(sets_[start] + 1, 0))};
  }

  void count_strided_windows(Index begin, Index end, Index phase) {
    const Index stride = options_.stride, lag = options_.lag;
    NextVisits after_origin(sets_, options_.set_count, end), after_past = after_origin;
    NextVisits after_link = after_origin;
    for (Index last = round_up(begin + phase, stride) - phase; last < end; last += stride) {
      const Index origin = last - step_, past = origin - lag;
      if (get_cell(last) < 0) continue;
      if (get_cell(last - stride) >= 0)
        count_window(WindowKind::kLink, get_cell(last - stride), last - stride, last, after_link);
      if (origin < options_.history) continue;
      if (get_cell(origin) >= 0)
        count_window(WindowKind::kPair, get_cell(origin), origin, last, after_origin);
      if (last < 2 * step_ || get_cell(past) < 0) continue;
      if (sets_[origin] >= 0)
        count_window(WindowKind::kOrigin, get_cell(past), origin, last, after_origin);
      if (get_cell(last - lag) < 0) continue;
      count_window(WindowKind::kPresent, get_cell(past), past, last - lag, after_past);
      count_window(WindowKind::kFuture, get_cell(past), past, last, after_past);
    }
  }

  void count_window(WindowKind kind, int cell, Index start, Index last, NextVisits& next_visits) {
    if (!has_kind(kind)) return;
    Key key = build_key(kind, cell, start);
    for (const Visit& visit : next_visits.find_from(start)) {
      if (visit.frame > last) break;
      if (options_.stopping_sets && !(options_.stopping_sets >> visit.set & 1)) continue;
      if (visit.frame > start) count_entry(key, visit.set, visit.frame - start);
      if (options_.stopping_sets) return;
      key[kVisitedLow + visit.set / 16] |= 1 << visit.set % 16;
    }
    key[kOutcome] = get_cell(last);
    counts_.add_key(key, 1);
  }

  void count_entry(Key key, int set, Index duration, Index count = 1) {
    key[kOutcome] = options_.cell_count + set;
    counts_.add_key(key, count);
    durations_.add_key(key, count * duration);
  }

  void count_exits(Index begin, Index end) {
    // Most frames in a set are followed by another; consecutive ones with one key are merged.
    Key resting_key{};
    Index resting_count = 0;
    const auto flush_resting = [&] {
      if (resting_count) count_entry(resting_key, resting_key[kOriginSet] - 1, 1, resting_count);
      resting_count = 0;
    };
    for (Index last = begin; last < end; ++last) {
      const Index origin = last - step_;
      if (sets_[origin] < 0) continue;
      const int cell = get_cell(origin - options_.lag);
      if (cell < 0 || get_cell(last) < 0) continue;
      Key key = build_key(WindowKind::kExit, cell, origin);
      if (sets_[origin + 1] == sets_[origin]) {
        if (key != resting_key) flush_resting();
        resting_key = key;
        ++resting_count;
        continue;
      }
      Index frame = origin + 1;
      while (frame <= last && sets_[frame] < 0) ++frame;
      if (frame <= last) {
        count_entry(key, sets_[frame], frame - origin);
      } else {
        key[kOutcome] = get_cell(last);
        counts_.add_key(key, 1);
      }
    }
    flush_resting();
  }

  const CounterOptions& options_;
  const Index step_;
  KeyBuffer counts_, durations_;
  const std::int16_t* cells_ = nullptr;
  const std::int8_t* sets_ = nullptr;
};

Index get_horizon(const CounterOptions& options, WindowKind kind) {
  if (kind == WindowKind::kLink) return options.stride;
  return options.history + (kind == WindowKind::kFuture ? 2 : 1) * options.lag;
}

}  // namespace

StoppedCounter::StoppedCounter(const CounterOptions& options) : options_(options) {
  for (int block = 0; block < oom::kJackknifeBlockCount; ++block) {
    counts_.emplace_back(kKeyLength);
    durations_.emplace_back(kKeyLength);
  }
}

void StoppedCounter::add_batch(const oom::Batch& batch, const std::int16_t* cells,
                               const std::int8_t* sets, int n_threads) {
  // A window of order 0 is one frame, so this assigns each new row to the fit's jackknife block.
  const auto tasks = oom::plan_window_tasks(batch, {1, 0}, kRowsPerTask);
  parallel_for(oom::kJackknifeBlockCount, n_threads, [&](Index block, int) {
    BlockCounter counter(options_, counts_[block], durations_[block]);
    for (const auto& task : tasks) {
      if (task.jackknife_block != block) continue;
      check_interrupt();
      for (const auto& segment : task.segments) {
        const Index piece_index = segment.piece - batch.pieces.data();
        const Index offset = segment.piece->offset;
        const Index phase =
            batch.start.ordinal + piece_index + (piece_index ? 0 : batch.start.first_frame);
        counter.count_windows(cells + offset, sets + offset, segment.first,
                              segment.first + segment.count, phase);
      }
    }
    counter.flush();
  });
}

Records StoppedCounter::collect_records() const {
  Records records;
  for (int block = 0; block < oom::kJackknifeBlockCount; ++block) {
    counts_[block].for_each([&](const oom::Code* key, std::uint64_t count) {
      std::uint64_t duration = count * get_horizon(options_, WindowKind{key[kKind]});
      if (key[kOutcome] >= options_.cell_count) durations_[block].find(key, 0, 1, 1, &duration);
      records.fields.insert(records.fields.end(), key, key + kKeyLength);
      records.fields.push_back(block);
      records.counts.push_back(count);
      records.durations.push_back(duration);
    });
  }
  return records;
}

}  // namespace specfast::kinetics
