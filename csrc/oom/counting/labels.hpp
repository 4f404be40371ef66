// Labels of any size and integer type become small codes, so that cost follows the number of
// states.
#pragma once

#include <unordered_map>
#include <vector>

#include "oom/stream/batch.hpp"
#include "runtime/threads.hpp"

namespace specfast::oom {

using Code = std::uint16_t;
// The code of every negative label. State i has code i + 1.
constexpr Code kGap = 0;
constexpr Index kMaxStates = 65535;

class LabelEncoder {
 public:
  // The label's code, or kGap if it is negative or new.
  Code find(std::int64_t label) const {
    if (static_cast<std::uint64_t>(label) < small_.size()) return small_[label];
    if (label < kSmallLabels) return kGap;
    const auto found = large_.find(label);
    return found == large_.end() ? kGap : found->second;
  }

  // Throws std::length_error past kMaxStates.
  void insert(std::int64_t label) {
    if (find(label) == kGap && label >= 0) append(label);
  }

  const std::vector<std::int64_t>& labels() const { return labels_; }

  // Writes a code for each row of the batch, inserting the labels that are new.
  // The same threads first run `n_others` tasks of the caller's, so that those overlap with the
  // encoding.
  void encode(const Batch& batch, Code* codes, int n_threads, Index n_others = 0,
              const Task& other = {});

 private:
  static constexpr std::int64_t kSmallLabels = 1 << 20;

  void append(std::int64_t label);
  void insert_sorted(std::vector<std::int64_t> labels);
  bool encode_known(const Batch& batch, Index begin, Index end, Code* codes) const;

  std::vector<std::int64_t> labels_;
  std::vector<Code> small_;
  std::unordered_map<std::int64_t, Code> large_;
  bool consecutive_ = true;
};

}  // namespace specfast::oom
