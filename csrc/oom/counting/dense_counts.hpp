// Counts at one lag in tables indexed by the word, for few states. A word is a past n-gram, a
// middle state and a future n-gram, where a n-gram is `order` states, read as a number.
//
// A table of all words is too large for the cache. But most words are *near*: the middle repeats a
// state next to it, so the two n-grams and a side name the word, and one addition to a small table
// counts it and both of its pairs. The other words are *far*, and get a byte each, with the
// overflow kept elsewhere.
//
// Labels that change at most frames have few near words and no runs. They are counted *directly*:
// one byte addition per word, from which the pairs follow by summing the table after each task.
#pragma once

#include <array>
#include <mutex>

#include "oom/counting/word_table.hpp"

namespace specfast::oom {

class DenseCounts {
 public:
  // With one worker. Infinite if the n-grams are too many.
  static double n_bytes(Index n_states, int order);

  DenseCounts(Index n_states, const Windows& windows, int n_workers);
  // The sum of two finished ones, of the same order and number of states.
  DenseCounts(const DenseCounts& first, const DenseCounts& second);
  ~DenseCounts();

  // Different workers may call this at once.
  void add(const Code* codes, const WindowTask& task, int worker);

  // Call it once, after the last `add` and before reading.
  void finish();

  int order() const { return windows_.order; }
  Index n_states() const { return n_states_; }
  Index n_ngrams() const { return n_ngrams_; }

  // (2, kJackknifeBlockCount, 1 + n_ngrams, 1 + n_ngrams): the past against the present and against
  // the future. Row and column 0 hold the sums of the others.
  const double* pairs() const { return pairs_.data(); }

  // Distinct and sorted.
  CountTable words() const;

 private:
  struct WorkerCounters;
  static constexpr int kStripeCount = 32;

  double* pairs(int kind, int jackknife_block) const;
  WorkerCounters& get_counters(int worker, Index stride, bool is_direct);
  bool should_count_directly(const Code* codes, const WindowTask& task) const;
  void flush(WorkerCounters& counters, int jackknife_block, int worker);
  void add_counters(const WorkerCounters& other);
  void add_overflow(Index word, std::uint64_t count);
  void add_line(const WorkerCounters& counters, Index past, Index middle, double* line) const;

  Windows windows_;
  Index n_states_, n_ngrams_;
  Buffer<double> pairs_;
  std::array<std::mutex, kStripeCount> stripe_mutexes_;
  std::vector<std::vector<WorkerCounters>> counters_;  // by worker
  WordTable overflow_{2};                              // of far words, by the halves of their index
  std::mutex overflow_mutex_;
};

}  // namespace specfast::oom
