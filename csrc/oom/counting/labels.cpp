#include "oom/counting/labels.hpp"

#include <numeric>

#include "oom/tuning.hpp"

#define SPECFAST_SIMD_BODY "oom/counting/labels.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {
namespace {

std::vector<std::int64_t> find_distinct_labels(const Batch& batch, Index begin, Index end,
                                               Index stride) {
  LabelEncoder seen;
  batch.for_rows(begin, end, [&](const Piece& piece, Index first, Index count) {
    with_labels(piece, [&](auto labels) {
      for (Index i = round_up(piece.offset + first, stride) - piece.offset; i < first + count;
           i += stride) {
        seen.insert(labels[i * piece.row_stride]);
      }
    });
  });
  return seen.labels();
}

}  // namespace

void LabelEncoder::append(std::int64_t label) {
  if (static_cast<Index>(labels_.size()) == kMaxStates) {
    throw std::length_error(
        "the data hold more than 65,535 distinct labels, the limit; use fewer states, or "
        "BinlessOOM for continuous data");
  }
  consecutive_ &= label < kSmallLabels && (labels_.empty() || label - 1 == labels_.back());
  labels_.push_back(label);
  const auto code = static_cast<Code>(labels_.size());
  if (label < kSmallLabels) {
    small_.resize(std::max<std::size_t>(small_.size(), label + 1));
    small_[label] = code;
  } else {
    large_[label] = code;
  }
}

void LabelEncoder::insert_sorted(std::vector<std::int64_t> labels) {
  std::sort(labels.begin(), labels.end());
  for (const auto label : labels) insert(label);
}

bool LabelEncoder::encode_known(const Batch& batch, Index begin, Index end, Code* codes) const {
  bool known = true;
  batch.for_rows(begin, end, [&](const Piece& piece, Index first, Index count) {
    known = known && with_labels(piece, [&](auto data) {
              const Index stride = piece.row_stride;
              const auto labels = data + first * stride;
              Code* out = codes + piece.offset + first;
              if (consecutive_ && stride == 1 && !labels_.empty() &&
                  SPECFAST_DISPATCH(
                      encode_consecutive(labels, count, labels_[0], labels_.size(), out))) {
                return true;
              }
              for (Index i = 0; i < count; ++i) {
                const std::int64_t label = labels[i * stride];
                const Code code = find(label);
                if (code == kGap && label >= 0) return false;
                out[i] = code;
              }
              return true;
            });
  });
  return known;
}

// Threads only read the encoder. A task that finds a new label reports it and is run again.
void LabelEncoder::encode(const Batch& batch, Code* codes, int n_threads, Index n_others,
                          const Task& other) {
  const bool is_first = labels_.empty();
  if (is_first) {
    const Index stride = std::max(kLabelSampleStride, batch.rows >> 13 | 1);
    insert_sorted(find_distinct_labels(batch, 0, batch.rows, stride));
  }
  std::vector<std::vector<std::int64_t>> reported(ceil_div(batch.rows, kEncodingTaskRows));
  parallel_for(n_others + reported.size(), n_threads, [&](Index index, int worker) {
    if (index < n_others) return other(index, worker);
    const Index task = index - n_others, begin = task * kEncodingTaskRows,
                end = begin + kEncodingTaskRows;
    if (!encode_known(batch, begin, end, codes))
      reported[task] = find_distinct_labels(batch, begin, end, 1);
  });

  std::vector<Index> unfinished;
  LabelEncoder all_reported;
  for (std::size_t task = 0; task < reported.size(); ++task) {
    if (!reported[task].empty()) unfinished.push_back(task);
    for (const auto label : reported[task]) all_reported.insert(label);
  }
  if (is_first && !unfinished.empty()) {
    // Starting again numbers the states in order, which makes all later steps cheaper.
    for (const auto label : labels_) all_reported.insert(label);
    *this = {};
    unfinished.resize(reported.size());
    std::iota(unfinished.begin(), unfinished.end(), 0);
  }
  insert_sorted(all_reported.labels());
  parallel_for(unfinished.size(), n_threads, [&](Index i, int) {
    const Index begin = unfinished[i] * kEncodingTaskRows;
    if (!encode_known(batch, begin, begin + kEncodingTaskRows, codes)) {
      throw std::runtime_error("the labels changed while they were being read");
    }
  });
}

}  // namespace specfast::oom
