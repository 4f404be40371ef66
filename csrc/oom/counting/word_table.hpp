// A hash table from words (a few codes) to positive integers.
#pragma once

#include <vector>

#include "oom/counting/labels.hpp"
#include "oom/stream/windows.hpp"

namespace specfast::oom {

// Rows of `width` codes, each with a count.
struct CountTable {
  int width = 0;
  std::vector<Code> rows = {};
  std::vector<double> counts = {};

  Index size() const { return counts.size(); }
  void resize(Index n_rows) {
    rows.resize(n_rows * width);
    counts.resize(n_rows);
  }
};

// The distinct rows of a contiguous matrix, in no particular order, with the sums of their counts.
CountTable merge_equal_rows(MatrixView<const Code> rows, const double* counts);

inline int code_bits(Code highest) { return 32 - __builtin_clz(highest | 1); }

class WordTable {
 public:
  static constexpr int kMaxLength = 2 * kMaxOrder + 2;

  // Codes must be below 2^code_bits. Narrow ones make for smaller keys.
  explicit WordTable(int length, int code_bits = 16)
      : length_(length), code_bits_(code_bits), limbs_(ceil_div(length, 64 / code_bits)) {}

  // Call this before adding words in the order of another table, in which they would cluster
  // while this one grows.
  void reserve(Index n_words);

  // For i in [0, count): adds amounts[i] to the word codes[positions[i] + j * lag], j in [0,
  // length).
  void add(const Code* codes, Index lag, const std::uint32_t* positions,
           const std::uint64_t* amounts, Index count);

  void add(const Code* word, std::uint64_t amount) {
    const std::uint32_t position = 0;
    add(word, 1, &position, &amount, 1);
  }

  // The values of the words codes[i * stride + j * lag], 0 where absent.
  void find(const Code* codes, Index stride, Index lag, Index count, std::uint64_t* values) const;

  Index size() const { return size_; }
  Index n_bytes() const { return slots_.size() * sizeof(std::uint64_t); }

  // Calls visit(word, value), in no particular order.
  template <class Visit>
  void for_each(Visit visit) const {
    Code word[kMaxLength];
    const int per_limb = 64 / code_bits_, mask = (1 << code_bits_) - 1;
    for_filled(slots_, [&](const std::uint64_t* slot) {
      for (int j = 0, limb = 1; j < length_; ++limb) {
        std::uint64_t rest = slot[limb];
        for (const int end = std::min(length_, j + per_limb); j < end; ++j, rest >>= code_bits_)
          word[j] = rest & mask;
      }
      visit(word, slot[0]);
    });
  }

 private:
  // Listing a block's filled slots first avoids a branch that cannot be predicted.
  template <class Visit>
  void for_filled(const Buffer<std::uint64_t>& slots, Visit visit) const {
    constexpr int kBlock = 256;
    const std::uint64_t *slot = slots.data(), *const end = slot + slots.size(), *filled[kBlock];
    while (slot < end) {
      int count = 0;
      for (; slot < end && count < kBlock; slot += limbs_ + 1) {
        filled[count] = slot;
        count += *slot != 0;
      }
      for (int i = 0; i < count; ++i) visit(filled[i]);
    }
  }

  template <int kLimbs, class First, class Visit>
  void for_slots(First first, Index count, Index lag, Visit visit) const;
  template <int kLimbs>
  Index probe(const std::uint64_t* key, Index slot) const;

  int length_, code_bits_, limbs_;
  int slot_bits_ = 0;
  Index size_ = 0;
  // Open addressing. A slot is its value, 0 if empty, and then its key.
  Buffer<std::uint64_t> slots_;
};

}  // namespace specfast::oom
