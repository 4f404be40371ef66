#include "markov/effective_counts.hpp"

#include <bitset>

#include "markov/buckets.hpp"
#include "markov/tuning.hpp"

namespace specfast::markov {
namespace {

constexpr Index kWordBits = 64;

// The sequences of one origin state. An indicator is stored as a bit set in which each sequence
// starts at a new word, so the products at one delay cost one operation per nonzero word.
class TargetSequences {
 public:
  TargetSequences(const Transitions& transitions, Span<const Index> entries)
      : elements_(entries.size) {
    Index word_count = 0;
    std::vector<Index> lengths;
    for (Index begin = 0, end = 0; begin < entries.size; begin = end) {
      const Index run = transitions.runs[entries[begin]];
      while (end < entries.size && transitions.runs[entries[end]] == run) ++end;
      for (Index k = begin; k < end; ++k)
        elements_[k] = {word_count * kWordBits + k - begin, end - 1 - k, k - begin};
      lengths.push_back(end - begin);
      word_count += ceil_div(end - begin, kWordBits) + 1;  // the last word remains zero
    }
    words_.resize(word_count);
    max_length_ = *std::max_element(lengths.begin(), lengths.end());
    boundary_counts_.resize(max_length_);
    pair_counts_.resize(max_length_);
    for (const Index length : lengths)
      for (Index delay = 0; delay < length; ++delay) pair_counts_[delay] += length - delay;
  }

  // `occurrences` are the ascending indices of the elements with one target.
  double compute_effective_count(Span<const Index> occurrences) {
    active_words_.clear();
    for (const Index k : occurrences) {
      const auto [bit, successor_count, predecessor_count] = elements_[k];
      if (words_[bit / kWordBits] == 0) active_words_.push_back({bit / kWordBits, successor_count});
      words_[bit / kWordBits] |= std::uint64_t{1} << bit % kWordBits;
      ++boundary_counts_[successor_count];
      ++boundary_counts_[predecessor_count];
    }
    const double integral = integrate_autocovariance(occurrences.size);
    for (const Index k : occurrences) {
      const auto [bit, successor_count, predecessor_count] = elements_[k];
      words_[bit / kWordBits] = 0;
      boundary_counts_[successor_count] = boundary_counts_[predecessor_count] = 0;
    }
    return occurrences.size / (1 + 2 * integral * elements_.size() / occurrences.size);
  }

 private:
  struct Element {
    Index bit, successor_count, predecessor_count;
  };
  struct ActiveWord {
    Index index, max_delay;
  };

  Index count_coincidences(Index delay) const {
    const Index word_shift = delay / kWordBits, bit_shift = delay % kWordBits;
    Index count = 0;
    for (const auto [index, max_delay] : active_words_) {
      if (delay > max_delay) continue;
      const std::uint64_t* later = &words_[index + word_shift];
      const std::uint64_t shifted = later[0] >> bit_shift | later[1] << 1 << (63 - bit_shift);
      count += std::bitset<kWordBits>(words_[index] & shifted).count();
    }
    return count;
  }

  double integrate_autocovariance(Index count) const {
    // In integers, the sign of an autocovariance that is exactly 0 does not depend on rounding.
    const __int128 total = elements_.size();
    const double squared_total = static_cast<double>(total * total);
    Index paired_count = 2 * count;  // occurrences at either end of a pair at the current delay
    double integral = 0;
    for (Index delay = 1; delay < max_length_; ++delay) {
      if (delay % 256 == 0) check_interrupt();
      paired_count -= boundary_counts_[delay - 1];
      const __int128 scaled_sum = total * (total * count_coincidences(delay)) -
                                  total * count * paired_count +
                                  __int128{count} * count * pair_counts_[delay];
      if (scaled_sum <= 0) break;
      integral += static_cast<double>(scaled_sum) / (squared_total * pair_counts_[delay]) *
                  (1 - static_cast<double>(delay) / max_length_);
    }
    return integral;
  }

  std::vector<Element> elements_;
  std::vector<std::uint64_t> words_;
  std::vector<ActiveWord> active_words_;
  Index max_length_;
  std::vector<Index> pair_counts_;      // by delay
  std::vector<Index> boundary_counts_;  // occurrences, by distance from either end of a sequence
};

}  // namespace

std::vector<double> compute_effective_fractions(const Transitions& transitions, int n_threads) {
  const Index state_count = transitions.state_count, transition_count = transitions.origins.size;
  const Buckets rows = sort_into_buckets(transition_count, state_count,
                                         [&](Index entry) { return transitions.origins[entry]; });
  std::vector<double> fractions(state_count);
  n_threads = std::clamp<Index>(transition_count / kMinTransitionsPerThread, 1, n_threads);
  parallel_for(state_count, n_threads, [&](Index origin, int) {
    const auto entries = rows.get_entries(origin);
    if (entries.size == 0) return;
    TargetSequences sequences(transitions, entries);
    const Buckets cells = sort_into_buckets(
        entries.size, state_count, [&](Index k) { return transitions.targets[entries[k]]; });
    for (Index target = 0; target < state_count; ++target) {
      if (const auto occurrences = cells.get_entries(target); occurrences.size > 0)
        fractions[origin] += sequences.compute_effective_count(occurrences) / entries.size;
    }
  });
  return fractions;
}

}  // namespace specfast::markov
