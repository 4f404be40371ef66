#include "oom/counting/word_counter.hpp"

#include <utility>

#include "oom/counting/word_segments.hpp"
#include "oom/tuning.hpp"
#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

// The next doubling would pass the stated limit.
constexpr Index kMaxHashedBytes = Index{1} << 31;

}  // namespace

WordCounter::WordCounter(const std::vector<Windows>& geometries, int n_threads)
    : n_threads_(std::clamp(n_threads, 1, kMaxCountingThreads)) {
  for (const Windows& windows : geometries)
    lag_counts_.push_back({windows, {windows, n_threads_}, {}});
}

void WordCounter::choose_tables(LagCounts& lag) const {
  const Index n_states = encoder_.labels().size();
  if (lag.is_dense && n_states <= lag.dense.back()->n_states()) return;
  const bool has_runs = !lag.windows.thinned || lag.windows.lag <= kMinThinnedStride;
  const double amortized_bytes =
      std::max((has_runs ? kBytesPerWindow : kBytesPerThinnedWindow) * lag.n_windows,
               std::min(kSmallBytesPerWindow * lag.n_windows, kSmallBytes));
  const double max_bytes =
      std::min(lag.windows.thinned ? kMaxThinnedBytes : kMaxDenseBytes, amortized_bytes);
  const auto fits = [&](Index n) {
    return DenseCounts::n_bytes(n, lag.windows.order) <= max_bytes;
  };
  lag.is_dense = n_states > 0 && fits(n_states);
  if (!lag.is_dense) return lag.hashed.reserve_states(n_states);
  // Spare capacity avoids new tables for every state that appears later.
  Index capacity = lag.dense.empty() ? n_states : n_states + n_states / 4;
  while (!fits(capacity)) --capacity;
  lag.dense.push_back(std::make_unique<DenseCounts>(capacity, lag.windows, n_threads_));
}

void WordCounter::add(const Batch& batch) {
  if (codes_.size() < batch.rows + kCodeSlack) {
    codes_ = Buffer<Code>(batch.rows + kCodeSlack);
    prefer_huge_pages(codes_.data(), codes_.size() * sizeof(Code));
  }
  std::fill_n(&codes_[batch.rows], kCodeSlack, kGap);
  const int n_threads = std::clamp<Index>(batch.rows >> 15, 1, n_threads_);
  const Index task_windows =
      std::clamp(ceil_div(batch.rows, n_threads), kMinCountingTaskWindows, kLabelTaskWindows);
  const KeepThreads keep_threads;
  std::vector<std::vector<WindowTask>> window_tasks(lag_counts_.size());
  encoder_.encode(batch, codes_.data(), n_threads, lag_counts_.size(), [&](Index lag, int) {
    window_tasks[lag] = plan_window_tasks(batch, lag_counts_[lag].windows, task_windows);
    for (const WindowTask& task : window_tasks[lag]) {
      for (const Segment& segment : task.segments) lag_counts_[lag].n_windows += segment.count;
    }
  });
  parallel_for(lag_counts_.size(), n_threads, [&](Index lag, int) {
    if (!window_tasks[lag].empty()) choose_tables(lag_counts_[lag]);
  });

  // A lag with few windows is one task, so that it needs only one set of tables.
  struct TaskRange {
    Index lag, first, end;
  };
  std::vector<TaskRange> tasks;
  const auto is_shared = [&](Index lag) { return lag == 0 || lag + 1 < n_threads / 2; };
  for (std::size_t lag = 0; lag < lag_counts_.size(); ++lag) {
    const Index n_tasks = window_tasks[lag].size(), step = is_shared(lag) ? 1 : n_tasks;
    for (Index first = 0; first < n_tasks; first += step)
      tasks.push_back({static_cast<Index>(lag), first, first + step});
  }
  // Whole lags go first, and the shared tasks then even out the workers.
  std::stable_partition(tasks.begin(), tasks.end(),
                        [&](const TaskRange& task) { return !is_shared(task.lag); });
  parallel_for(tasks.size(), n_threads, [&](Index index, int worker) {
    const auto [lag, first, end] = tasks[index];
    LagCounts& counts = lag_counts_[lag];
    if (!is_shared(lag)) worker = 0;
    for (Index task = first; task < end; ++task) {
      check_interrupt();
      counts.is_dense ? counts.dense.back()->add(codes_.data(), window_tasks[lag][task], worker)
                      : counts.hashed.add(codes_.data(), window_tasks[lag][task], worker);
    }
  });

  Index n_bytes = 0;
  for (const LagCounts& lag : lag_counts_) n_bytes += lag.hashed.n_bytes();
  if (n_bytes > kMaxHashedBytes) {
    throw std::length_error(
        "the counts of distinct sequences of states would take more than 4 GiB, the limit; lower "
        "the order, use fewer states, or give a lag");
  }
}

std::vector<LagCounts> WordCounter::take() {
  auto all_counts = std::exchange(lag_counts_, {});
  parallel_for(all_counts.size(), codes_.size() >> 15 ? n_threads_ : 1, [&](Index lag, int) {
    for (const auto& dense : all_counts[lag].dense) dense->finish();
  });
  return all_counts;
}

}  // namespace specfast::oom
