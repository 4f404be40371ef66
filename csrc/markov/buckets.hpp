// Counting sort.
#pragma once

#include <numeric>
#include <vector>

#include "runtime/threads.hpp"

namespace specfast::markov {

// Entry indices grouped by key, in their input order.
struct Buckets {
  std::vector<Index> offsets, entries;

  Span<const Index> get_entries(Index key) const {
    return {entries.data() + offsets[key], offsets[key + 1] - offsets[key]};
  }
};

// Counting sort of the entry indices. Entries with a negative key are omitted.
template <class GetKey>
Buckets sort_into_buckets(Index entry_count, Index key_count, const GetKey& get_key) {
  check_interrupt();
  std::vector<Index> offsets(key_count + 2);
  for (Index entry = 0; entry < entry_count; ++entry)
    if (const Index key = get_key(entry); key >= 0) ++offsets[key + 2];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<Index> entries(offsets.back());
  for (Index entry = 0; entry < entry_count; ++entry)
    if (const Index key = get_key(entry); key >= 0) entries[offsets[key + 1]++] = entry;
  offsets.pop_back();
  return {std::move(offsets), std::move(entries)};
}

}  // namespace specfast::markov
