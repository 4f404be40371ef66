#include "oom/counting/word_table.hpp"

#include <utility>

#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

// Words are looked up this many at a time, so that their cache misses overlap.
constexpr Index kLookahead = 64;
constexpr int kSmallBits = 15;

std::uint64_t hash(const std::uint64_t* key, int limbs) {
  std::uint64_t mixed = 0;
  for (int limb = 0; limb < limbs; ++limb) {
    mixed = (mixed ^ key[limb]) * 0x9E3779B97F4A7C15ull;
    mixed ^= mixed >> 32;
  }
  return mixed * 0xD6E8FEB86659FD93ull;
}

}  // namespace

// kLimbs is the key's size where the compiler should know it, and otherwise 0.
template <int kLimbs>
Index WordTable::probe(const std::uint64_t* key, Index slot) const {
  const int limbs = kLimbs ? kLimbs : limbs_;
  for (;; slot = (slot + 1) & ((Index{1} << slot_bits_) - 1)) {
    const std::uint64_t* entry = &slots_[slot * (limbs + 1)];
    std::uint64_t difference = 0;
    for (int limb = 0; limb < limbs; ++limb) difference |= entry[1 + limb] ^ key[limb];
    if (!difference || !entry[0]) return slot * (limbs + 1);
  }
}

// Calls visit(i, key, position in slots_) for at most kLookahead words, which begin at first(i).
template <int kLimbs, class First, class Visit>
void WordTable::for_slots(First first, Index count, Index lag, Visit visit) const {
  const int limbs = kLimbs ? kLimbs : limbs_;
  std::uint64_t keys[kLookahead * kMaxLength * sizeof(Code) / 8];
  Index homes[kLookahead];
  std::fill_n(keys, count * limbs, 0);
  for (int j = 0, limb = 0, shift = 0; j < length_; ++j, shift += code_bits_) {
    if (shift + code_bits_ > 64) ++limb, shift = 0;
    for (Index i = 0; i < count; ++i)
      keys[i * limbs + limb] |= std::uint64_t{first(i)[j * lag]} << shift;
  }
  for (Index i = 0; i < count; ++i) {
    homes[i] = hash(keys + i * limbs, limbs) >> (64 - slot_bits_);
    __builtin_prefetch(&slots_[homes[i] * (limbs + 1)]);
  }
  for (Index i = 0; i < count; ++i)
    visit(i, keys + i * limbs, probe<kLimbs>(keys + i * limbs, homes[i]));
}

void WordTable::reserve(Index n_words) {
  int bits = slot_bits_;
  while ((Index{1} << bits) < 2 * n_words) ++bits;
  if (bits == slot_bits_) return;
  // While memory does not matter, larger steps move fewer words.
  bits += bits < kSmallBits;
  const auto old =
      std::exchange(slots_, zero_pages<std::uint64_t>((Index{1} << bits) * (limbs_ + 1)));
  slot_bits_ = bits;
  for_filled(old, [&](const std::uint64_t* slot) {
    const Index position = probe<0>(slot + 1, hash(slot + 1, limbs_) >> (64 - bits));
    for (int i = 0; i <= limbs_; ++i) slots_[position + i] = slot[i];
  });
}

void WordTable::add(const Code* codes, Index lag, const std::uint32_t* positions,
                    const std::uint64_t* amounts, Index count) {
  for (Index done = 0; done < count; done += kLookahead) {
    const Index step = std::min(kLookahead, count - done);
    reserve(size_ + step);
    const auto first = [&](Index i) { return codes + positions[done + i]; };
    const auto increase = [&](Index i, const std::uint64_t* key, Index position) {
      if (!slots_[position]) {
        for (int limb = 0; limb < limbs_; ++limb) slots_[position + 1 + limb] = key[limb];
        ++size_;
      }
      slots_[position] += amounts[done + i];
    };
    limbs_ == 1 ? for_slots<1>(first, step, lag, increase)
                : for_slots<0>(first, step, lag, increase);
  }
}

void WordTable::find(const Code* codes, Index stride, Index lag, Index count,
                     std::uint64_t* values) const {
  if (size_ == 0) {
    std::fill_n(values, count, 0);
    return;
  }
  for (Index done = 0; done < count; done += kLookahead) {
    const Index step = std::min(kLookahead, count - done);
    const auto first = [&](Index i) { return codes + (done + i) * stride; };
    const auto read = [&](Index i, const std::uint64_t*, Index position) {
      values[done + i] = slots_[position];
    };
    limbs_ == 1 ? for_slots<1>(first, step, lag, read) : for_slots<0>(first, step, lag, read);
  }
}

CountTable merge_equal_rows(MatrixView<const Code> rows, const double* counts) {
  constexpr Index kStep = 1024;
  CountTable merged{static_cast<int>(rows.cols)};
  Code all_bits = 0;
  for (Index i = 0; i < rows.rows * rows.cols; ++i) all_bits |= rows.data[i];
  WordTable table(merged.width, code_bits(all_bits));
  table.reserve(rows.rows);
  std::uint32_t positions[kStep];
  std::uint64_t amounts[kStep];
  for (Index done = 0; done < rows.rows; done += kStep) {
    check_interrupt();
    Index n_counted = 0;
    for (Index i = 0; i < std::min(kStep, rows.rows - done); ++i) {
      positions[n_counted] = i * rows.cols;
      amounts[n_counted] = counts[done + i];
      n_counted += amounts[n_counted] > 0;
    }
    table.add(rows.data + done * rows.cols, 1, positions, amounts, n_counted);
  }
  merged.resize(table.size());
  Index filled = 0;
  table.for_each([&](const Code* row, std::uint64_t count) {
    for (int j = 0; j < merged.width; ++j) merged.rows[filled * merged.width + j] = row[j];
    merged.counts[filled++] = count;
  });
  return merged;
}

}  // namespace specfast::oom
