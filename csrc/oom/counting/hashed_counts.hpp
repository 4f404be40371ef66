// Counts at one lag in hash tables, which grow only with the words seen.
#pragma once

#include "oom/counting/word_table.hpp"

namespace specfast::oom {

class HashedCounts {
 public:
  HashedCounts(const Windows& windows, int n_workers) : windows_(windows), n_workers_(n_workers) {}

  // Call it whenever the number of states has grown.
  void reserve_states(Index n_states);

  // Different workers may call this at once.
  void add(const Code* codes, const WindowTask& task, int worker);

  Index n_bytes() const;
  Index n_rows() const;
  int width() const { return 2 * windows_.order + 2; }

  // Moves the counts out, to `rows` (n_rows, width) and `counts`. A row is a block and a word, and
  // may appear more than once.
  void take(Code* rows, double* counts, int n_threads);

 private:
  Windows windows_;
  int n_workers_, code_bits_ = 0;
  std::vector<WordTable> tables_;  // (workers, kJackknifeBlockCount)
};

}  // namespace specfast::oom
