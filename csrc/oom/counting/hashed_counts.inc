#include "oom/counting/word_lanes.inc"

// Writes the first position and the length of each run of equal words without a gap, and counts
// them.
inline int find_whole_runs(const oom::WordSpan words, int length, std::uint32_t* positions,
                           std::uint32_t* lengths) {
  using Lane = std::uint32_t;
  constexpr Lane kHasGap = 1u << 31;
  int n_runs = 0;
  for (int i = 0; i < words.count; i += kLanes<Lane>) {
    Vec<Lane> changes{}, gaps{};
    for (int j = 0; j < length; ++j) {
      const oom::Code* first = words.codes + i + j * words.lag;
      const Vec<Lane> codes = load_codes<Lane>(first);
      changes |= codes ^ load_codes<Lane>(first + 1);
      gaps |= codes - 1;
    }
    const Vec<Lane> ends = count_from<Lane>(i + 1), last = splat<Lane>(words.count);
    changes = ends < last ? changes : (Vec<Lane>)(ends == last);
    n_runs += compress<Lane>(ends | (gaps & kHasGap), changes, positions + n_runs);
  }
  int n_whole = 0;
  for (Lane run = 0, start = 0; run < static_cast<Lane>(n_runs); ++run) {
    const Lane marked = positions[run], end = marked & ~kHasGap;
    positions[n_whole] = start;
    lengths[n_whole] = end - start;
    n_whole += marked == end;
    start = end;
  }
  return n_whole;
}
