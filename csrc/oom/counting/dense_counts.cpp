#include "oom/counting/dense_counts.hpp"

#include <cmath>

#include "oom/counting/word_lanes.hpp"
#include "oom/counting/word_segments.hpp"
#include "oom/tuning.hpp"
#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

constexpr int kNgramBits = 10;
// Rows of words are read in whole vectors, up to this many bytes past the table's end.
constexpr Index kTablePadding = 64;

// What is counted for each past, in lines of n_ngrams counters: near words, by the side that the
// middle repeats and their future; and the pairs of far words.
enum Line { kNearPast, kNearFuture, kFarFuture, kFarPresent, kLines };

struct DenseShape {
  int order;
  std::uint32_t n_states, n_ngrams;
};

// What a far word's byte could not hold.
struct Carry {
  std::uint32_t word, count;
};

}  // namespace
}  // namespace specfast::oom

#define SPECFAST_SIMD_BODY "oom/counting/dense_counts.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {
namespace {

// Well below what the counters of recent windows hold.
constexpr Index kMaxRecent = 1 << 30;

}  // namespace

// One worker's counts of the windows at one stride. Each stands for `stride` windows.
struct DenseCounts::WorkerCounters {
  Index stride;
  bool is_direct;
  Buffer<std::uint32_t>
      recent;                // (n_ngrams, kLines, n_ngrams), then one for gaps; of a single block
  Buffer<double> near;       // (n_ngrams, 2, n_ngrams)
  Buffer<std::uint8_t> far;  // (n_ngrams, n_states, n_ngrams)
  std::vector<Carry> carries = {};
  // If direct, `far` holds every word, and this its sums at the last flush: (n_ngrams, 2,
  // n_ngrams).
  Buffer<std::uint32_t> flushed_sums = {};
};

double DenseCounts::n_bytes(Index n_states, int order) {
  const double n_ngrams = std::pow(n_states, order);
  if (n_ngrams >= 1 << kNgramBits) return INFINITY;
  return n_ngrams * n_ngrams *
         (2 * (kJackknifeBlockCount + 1) * sizeof(double) + 4 * kLines + n_states);
}

DenseCounts::DenseCounts(Index n_states, const Windows& windows, int n_workers)
    : windows_(windows),
      n_states_(n_states),
      n_ngrams_(std::llround(std::pow(n_states, windows.order))),
      pairs_(zero_pages<double>(2 * kJackknifeBlockCount * (n_ngrams_ + 1) * (n_ngrams_ + 1))),
      counters_(n_workers) {}

DenseCounts::~DenseCounts() = default;

double* DenseCounts::pairs(int kind, int jackknife_block) const {
  return &pairs_[(kind * kJackknifeBlockCount + jackknife_block) * (n_ngrams_ + 1) *
                 (n_ngrams_ + 1)];
}

DenseCounts::WorkerCounters& DenseCounts::get_counters(int worker, Index stride, bool is_direct) {
  for (WorkerCounters& counters : counters_[worker]) {
    if (counters.stride == stride && counters.is_direct == is_direct) return counters;
  }
  const Index n_pairs = n_ngrams_ * n_ngrams_;
  return counters_[worker].emplace_back(
      WorkerCounters{stride,
                     is_direct,
                     zero_pages<std::uint32_t>(kLines * n_pairs + 1),
                     zero_pages<double>(2 * n_pairs),
                     zero_pages<std::uint8_t>(n_states_ * n_pairs + kTablePadding),
                     {},
                     zero_pages<std::uint32_t>(is_direct ? 2 * n_pairs : 0)});
}

bool DenseCounts::should_count_directly(const Code* codes, const WindowTask& task) const {
  constexpr Index kSampledSteps = 256;
  Index n_windows = 0, n_steps = 0, n_changes = 0;
  for (const Segment& segment : task.segments) {
    n_windows += segment.count;
    const Code* code = codes + segment.piece->offset + segment.first;
    for (Index i = 0; i < segment.count && n_steps < kSampledSteps; ++i, ++n_steps)
      n_changes += code[i * task.stride] != code[(i + 1) * task.stride];
  }
  return windows_.order == 1 && n_changes > kMinDirectChangeFraction * n_steps &&
         n_states_ * n_states_ * n_states_ <= kMaxDirectBytesPerWindow * n_windows;
}

void DenseCounts::add(const Code* codes, const WindowTask& task, int worker) {
  WorkerCounters& counters = get_counters(worker, task.stride, should_count_directly(codes, task));
  const DenseShape shape{windows_.order, std::uint32_t(n_states_), std::uint32_t(n_ngrams_)};
  const auto count = counters.is_direct ? SPECFAST_DISPATCH(count_directly)
                     : shape.order == 1 ? SPECFAST_DISPATCH(count_dense<1>)
                                        : SPECFAST_DISPATCH(count_dense<0>);
  Index n_recent = 0;
  for_each_word_span(codes, task, windows_, [&](const WordSpan& words) {
    Carry carries[kMaxSpanWords];
    const int n_carries = count(words, shape, counters.recent.data(), counters.far.data(), carries);
    counters.carries.insert(counters.carries.end(), carries, carries + n_carries);
    n_recent += words.count;
    if (n_recent < kMaxRecent) return;
    flush(counters, task.jackknife_block, worker);
    n_recent = 0;
  });
  flush(counters, task.jackknife_block, worker);
}

void DenseCounts::flush(WorkerCounters& counters, int jackknife_block, int worker) {
  const DenseShape shape{windows_.order, std::uint32_t(n_states_), std::uint32_t(n_ngrams_)};
  if (counters.is_direct) {
    SPECFAST_DISPATCH(sum_direct_words(shape, counters.far.data(), counters.flushed_sums.data(),
                                       counters.recent.data()));
  }
  // The tasks of a long trajectory share a block, so workers start at different stripes of its
  // rows.
  for (int step = 0; step < kStripeCount; ++step) {
    const int stripe = (worker + step) % kStripeCount;
    const std::lock_guard lock(stripe_mutexes_[stripe]);
    const Index end = (stripe + 1) * n_ngrams_ / kStripeCount;
    for (Index past = stripe * n_ngrams_ / kStripeCount; past < end; ++past) {
      const Index row = (past + 1) * (n_ngrams_ + 1) + 1;
      SPECFAST_DISPATCH(
          flush_lines(shape, past, counters.stride, &counters.recent[past * kLines * n_ngrams_],
                      &counters.near[past * 2 * n_ngrams_], pairs(0, jackknife_block) + row,
                      pairs(1, jackknife_block) + row));
    }
  }
  const std::lock_guard lock(overflow_mutex_);
  for (const auto [word, count] : counters.carries) add_overflow(word, count * counters.stride);
  counters.carries.clear();
}

void DenseCounts::finish() {
  for (int jackknife_block = 0; jackknife_block < kJackknifeBlockCount; ++jackknife_block) {
    for (int kind : {0, 1})
      SPECFAST_DISPATCH(add_border(pairs(kind, jackknife_block), n_ngrams_ + 1));
  }
  for (auto& worker_counters : counters_) {
    for (WorkerCounters& counters : worker_counters)
      counters.recent = {}, counters.flushed_sums = {};
  }
}

DenseCounts::DenseCounts(const DenseCounts& first, const DenseCounts& second)
    : DenseCounts(first.n_states_, first.windows_, 1) {
  for (const DenseCounts* part : {&first, &second}) {
    check_interrupt();
    for (Index i = 0; i < pairs_.size(); ++i) pairs_[i] += part->pairs_[i];
    overflow_.reserve(overflow_.size() + part->overflow_.size());
    part->overflow_.for_each(
        [&](const Code* halves, std::uint64_t count) { overflow_.add(halves, count); });
    for (const auto& worker_counters : part->counters_) {
      for (const WorkerCounters& other : worker_counters) add_counters(other);
    }
  }
}

void DenseCounts::add_counters(const WorkerCounters& other) {
  constexpr Index kBlock = 64;
  WorkerCounters& counters = get_counters(0, other.stride, other.is_direct);
  counters.recent = {};
  for (Index i = 0; i < counters.near.size(); ++i) counters.near[i] += other.near[i];
  std::uint8_t* __restrict const sums = counters.far.data();
  const std::uint8_t* const added = other.far.data();
  for (Index begin = 0, size = counters.far.size(); begin < size; begin += kBlock) {
    const Index end = std::min(begin + kBlock, size);
    std::uint8_t has_wrapped = 0;
    for (Index i = begin; i < end; ++i) has_wrapped |= (sums[i] += added[i]) < added[i];
    for (Index i = begin; has_wrapped && i < end; ++i) {
      if (sums[i] < added[i]) add_overflow(i, 256 * counters.stride);
    }
  }
}

void DenseCounts::add_overflow(Index word, std::uint64_t count) {
  const Code halves[] = {static_cast<Code>(word >> 16), static_cast<Code>(word)};
  overflow_.add(halves, count);
}

void DenseCounts::add_line(const WorkerCounters& counters, Index past, Index middle,
                           double* line) const {
  const double weight = counters.stride;
  const std::uint8_t* far = &counters.far[(past * n_states_ + middle) * n_ngrams_];
  const double* near = &counters.near[past * 2 * n_ngrams_];
  if (middle == past % n_states_ && !counters.is_direct) {
    for (Index i = 0; i < n_ngrams_; ++i) line[i] += weight * near[kNearPast * n_ngrams_ + i];
  } else {
    for (Index i = 0; i < n_ngrams_; ++i) line[i] += weight * far[i];
  }
  const Index n_heads = n_ngrams_ / n_states_;
  for (Index i = middle * n_heads; i < (middle + 1) * n_heads; ++i)
    line[i] += weight * near[kNearFuture * n_ngrams_ + i];
}

CountTable DenseCounts::words() const {
  const int order = windows_.order;
  std::vector<Code> ngrams(n_ngrams_ * order);
  for (Index ngram = 0; ngram < n_ngrams_; ++ngram) {
    for (Index j = order - 1, rest = ngram; j >= 0; --j, rest /= n_states_)
      ngrams[ngram * order + j] = rest % n_states_;
  }
  std::vector<std::pair<Index, double>> overflow;
  overflow_.for_each([&](const Code* halves, std::uint64_t count) {
    overflow.emplace_back(Index{halves[0]} << 16 | halves[1], count);
  });
  std::sort(overflow.rbegin(), overflow.rend());

  CountTable table{2 * order + 1};
  std::vector<double> line(n_ngrams_);
  std::vector<Index> futures(n_ngrams_);
  for (Index past = 0, first_word = 0; past < n_ngrams_; ++past) {
    check_interrupt();
    for (Index middle = 0; middle < n_states_; ++middle, first_word += n_ngrams_) {
      std::fill(line.begin(), line.end(), 0);
      for (const auto& worker_counters : counters_) {
        for (const WorkerCounters& counters : worker_counters)
          add_line(counters, past, middle, line.data());
      }
      for (; !overflow.empty() && overflow.back().first < first_word + n_ngrams_;
           overflow.pop_back())
        line[overflow.back().first - first_word] += overflow.back().second;

      Index n_seen = 0;
      for (Index future = 0; future < n_ngrams_; ++future) {
        futures[n_seen] = future;
        n_seen += line[future] > 0;
      }
      const Index filled = table.size();
      table.resize(filled + n_seen);
      for (Index i = 0; i < n_seen; ++i) {
        Code* row = &table.rows[(filled + i) * table.width];
        row[order] = middle;
        for (int j = 0; j < order; ++j) {
          row[j] = ngrams[past * order + j];
          row[order + 1 + j] = ngrams[futures[i] * order + j];
        }
        table.counts[filled + i] = line[futures[i]];
      }
    }
  }
  return table;
}

}  // namespace specfast::oom
