// Counts of the windows' words, at one or several lags. With few states they go to dense
// tables; otherwise to hash tables. Windows with a gap are left out.
#pragma once

#include <memory>
#include <vector>

#include "oom/counting/dense_counts.hpp"
#include "oom/counting/hashed_counts.hpp"

namespace specfast::oom {

// The counts at one lag are the sum of these. States appear as their index in the encoder.
struct LagCounts {
  Windows windows;
  HashedCounts hashed;
  // A new table is allocated when a state does not fit.
  std::vector<std::unique_ptr<DenseCounts>> dense;
  bool is_dense = false;
  Index n_windows = 0;
};

class WordCounter {
 public:
  WordCounter(const std::vector<Windows>& geometries, int n_threads);

  void add(const Batch& batch);

  const LabelEncoder& encoder() const { return encoder_; }
  int n_threads() const { return n_threads_; }

  // Moves out the counts at each lag. Nothing is counted after that.
  std::vector<LagCounts> take();

 private:
  void choose_tables(LagCounts& lag_counts) const;

  int n_threads_;
  LabelEncoder encoder_;
  Buffer<Code> codes_;
  std::vector<LagCounts> lag_counts_;
};

}  // namespace specfast::oom
