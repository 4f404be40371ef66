// Sorting words, and numbering the distinct ones.
#pragma once

#include "oom/counting/word_table.hpp"

namespace specfast::oom {

// Sorts fewer than 2^32 words that lie end to end, and returns the new index of each.
std::vector<std::uint32_t> sort_words(std::vector<Code>& words, Index width);

// The rows of each list, all of one width, are words. Codes are below n_codes, or give wrong
// positions. Writes to positions[list] each row's position among the distinct words, and returns
// those, sorted and end to end. Returns nothing if there are more than `max_words`.
std::optional<std::vector<Code>> index_words(const std::vector<MatrixView<const Code>>& lists,
                                             const std::vector<std::uint32_t*>& positions,
                                             Index n_codes, Index max_words);

}  // namespace specfast::oom
