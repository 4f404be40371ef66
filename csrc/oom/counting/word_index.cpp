#include "oom/counting/word_index.hpp"

#include <numeric>

#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

constexpr Index kStep = 1024, kWordsPerPoll = 1 << 20;

}  // namespace

// A counting sort for each column, from the last.
std::vector<std::uint32_t> sort_words(std::vector<Code>& words, Index width) {
  const Index size = words.size() / width;
  std::vector<std::uint32_t> order(size), next(size), starts;
  std::iota(order.begin(), order.end(), 0);
  const Index n_codes = size ? *std::max_element(words.begin(), words.end()) + 1 : 0;
  for (Index j = width - 1; j >= 0; --j, order.swap(next)) {
    starts.assign(n_codes + 1, 0);
    for (Index i = 0; i < size; ++i) ++starts[words[i * width + j] + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index i = 0; i < size; ++i) {
      if (i % kWordsPerPoll == 0) check_interrupt();
      next[starts[words[order[i] * width + j]]++] = order[i];
    }
  }
  const std::vector<Code> unsorted = words;
  for (Index i = 0; i < size; ++i) {
    if (i % kWordsPerPoll == 0) check_interrupt();
    for (Index j = 0; j < width; ++j) words[i * width + j] = unsorted[order[i] * width + j];
    next[order[i]] = i;
  }
  return next;
}

std::optional<std::vector<Code>> index_words(const std::vector<MatrixView<const Code>>& lists,
                                             const std::vector<std::uint32_t*>& positions,
                                             Index n_codes, Index max_words) {
  const Index width = lists[0].cols;
  WordTable table(width, code_bits(n_codes - 1));  // 1 + the position in `words`
  std::vector<Code> words;
  for (std::size_t list = 0; list < lists.size(); ++list) {
    const auto rows = lists[list];
    for (Index done = 0; done < rows.rows; done += kStep) {
      check_interrupt();
      const Index count = std::min(kStep, rows.rows - done);
      std::uint64_t found[kStep];
      table.find(rows.row(done), rows.row_stride, rows.col_stride, count, found);
      for (Index i = 0; i < count; ++i) {
        // It may have been added since.
        if (!found[i]) table.find(rows.row(done + i), 0, rows.col_stride, 1, found + i);
        if (!found[i]) {
          for (Index j = 0; j < width; ++j) words.push_back(rows(done + i, j));
          found[i] = table.size() + 1;
          table.add(&words[words.size() - width], found[i]);
        }
        positions[list][done + i] = found[i] - 1;
      }
      if (table.size() > max_words) return std::nullopt;
    }
  }
  const auto moved = sort_words(words, width);
  for (std::size_t list = 0; list < lists.size(); ++list) {
    check_interrupt();
    for (Index i = 0; i < lists[list].rows; ++i) positions[list][i] = moved[positions[list][i]];
  }
  return words;
}

}  // namespace specfast::oom
