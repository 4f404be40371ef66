#include "oom/counting/hashed_counts.hpp"

#include "oom/counting/word_lanes.hpp"
#include "oom/counting/word_segments.hpp"
#include "runtime/threads.hpp"

#define SPECFAST_SIMD_BODY "oom/counting/hashed_counts.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {

void HashedCounts::reserve_states(Index n_states) {
  const int length = width() - 1;
  if (code_bits(n_states) <= code_bits_) return;
  // Keys take whole limbs, so the codes may as well be as wide as those allow.
  const int n_limbs = ceil_div(length, 64 / code_bits(n_states));
  const int bits = std::min<int>(64 / ceil_div(length, n_limbs), 16);
  while (static_cast<int>(tables_.size()) < n_workers_ * kJackknifeBlockCount)
    tables_.emplace_back(length, bits);
  for (WordTable& table : tables_) {
    check_interrupt();
    WordTable wider(length, bits);
    wider.reserve(table.size());
    table.for_each([&](const Code* word, std::uint64_t count) { wider.add(word, count); });
    table = std::move(wider);
  }
  code_bits_ = bits;
}

void HashedCounts::add(const Code* codes, const WindowTask& task, int worker) {
  WordTable& table = tables_[worker * kJackknifeBlockCount + task.jackknife_block];
  for_each_word_span(codes, task, windows_, [&](const WordSpan& words) {
    std::uint32_t positions[kMaxSpanWords + kCodeSlack], lengths[kMaxSpanWords];
    std::uint64_t amounts[kMaxSpanWords];
    const int n_runs = SPECFAST_DISPATCH(find_whole_runs(words, width() - 1, positions, lengths));
    for (int run = 0; run < n_runs; ++run) amounts[run] = lengths[run] * task.stride;
    table.add(words.codes, words.lag, positions, amounts, n_runs);
  });
}

Index HashedCounts::n_bytes() const {
  Index total = 0;
  for (const WordTable& table : tables_) total += table.n_bytes();
  return total;
}

Index HashedCounts::n_rows() const {
  Index total = 0;
  for (const WordTable& table : tables_) total += table.size();
  return total;
}

void HashedCounts::take(Code* rows, double* counts, int n_threads) {
  std::vector<Index> starts{0};
  for (const WordTable& table : tables_) starts.push_back(starts.back() + table.size());
  const int length = width() - 1;
  parallel_for(tables_.size(), starts.back() >> 14 ? n_threads : 1, [&](Index index, int) {
    Code* row = rows + starts[index] * width();
    double* count = counts + starts[index];
    tables_[index].for_each([&](const Code* word, std::uint64_t value) {
      *row++ = index % kJackknifeBlockCount;
      for (int j = 0; j < length; ++j) *row++ = word[j] - 1;
      *count++ = value;
    });
    tables_[index] = WordTable(length);
  });
}

}  // namespace specfast::oom
