#include "oom/reductions/word_weights.hpp"

#include <string>

#include "oom/counting/word_table.hpp"
#include "oom/tuning.hpp"
#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

constexpr Index kStep = 1024;

// Finds a n-gram's position among the coefficients, 0 for one that the fit never saw.
class NgramIndex {
 public:
  NgramIndex(const NgramCoefficients& coefficients)
      : order_(coefficients.ngrams.cols),
        by_code_(coefficients.states.size + 1),
        table_(order_, code_bits(coefficients.states.size)) {
    Code word[kMaxOrder];
    for (Index ngram = 0; ngram < coefficients.ngrams.rows; ++ngram) {
      for (int j = 0; j < order_; ++j) {
        if (coefficients.ngrams(ngram, j) >= coefficients.states.size)
          throw std::invalid_argument("a n-gram holds a state that is not listed");
        word[j] = coefficients.ngrams(ngram, j) + 1;
      }
      std::uint64_t earlier;
      table_.find(word, 0, 1, 1, &earlier);
      if (earlier) throw std::invalid_argument("a n-gram is listed twice");
      table_.add(word, ngram + 1);
      if (order_ == 1) by_code_[word[0]] = ngram + 1;
    }
  }

  // Calls visit(i, position) for the n-grams codes[i + j * lag], i in [0, count), at most kStep.
  template <class Visit>
  void for_positions(const Code* codes, Index count, Index lag, Visit visit) const {
    if (order_ == 1) {
#pragma GCC unroll 4
      for (Index i = 0; i < count; ++i) visit(i, by_code_[codes[i]]);
      return;
    }
    std::uint64_t positions[kStep];
    table_.find(codes, 1, lag, count, positions);
    for (Index i = 0; i < count; ++i) visit(i, positions[i]);
  }

 private:
  int order_;
  std::vector<std::uint64_t> by_code_;
  WordTable table_;
};

bool has_gap(const Code* codes, Index count) {
  Code any = 0;
  for (Index i = 0; i < count; ++i) any |= codes[i] == kGap;
  return any;
}

std::vector<double> with_constant_added(const double* coefficients, Index n_ngrams) {
  if (!coefficients) return {};
  std::vector<double> values(coefficients, coefficients + 1 + n_ngrams);
  for (Index ngram = 1; ngram <= n_ngrams; ++ngram) values[ngram] += values[0];
  return values;
}

}  // namespace

void write_word_weights(const Batch& batch, const NgramCoefficients& coefficients,
                        const Windows& windows, double* weights, int n_threads) {
  n_threads = std::clamp<Index>(batch.rows >> 16, 1, n_threads);
  const KeepThreads keep_threads;
  LabelEncoder encoder;
  for (const auto label : coefficients.states) encoder.insert(label);
  const Buffer<Code> codes(batch.rows);
  std::vector<WindowTask> window_tasks;
  encoder.encode(batch, codes.data(), n_threads, 1, [&](Index, int) {
    Windows all{windows.lag, windows.order};
    all.uses_blocks = false;
    window_tasks = plan_window_tasks(batch, all, kLabelTaskWindows);
  });
  if (static_cast<Index>(encoder.labels().size()) > coefficients.states.size) {
    throw std::invalid_argument("the label " + std::to_string(encoder.labels().back()) +
                                " was not in the data that the model was fitted to");
  }

  const NgramIndex index(coefficients);
  const auto left = with_constant_added(coefficients.left, coefficients.ngrams.rows);
  const auto right = with_constant_added(coefficients.right, coefficients.ngrams.rows);
  const Index lag = windows.lag, reach = windows.order * lag;
  parallel_for(window_tasks.size(), n_threads, [&](Index task, int) {
    for (const Segment& segment : window_tasks[task].segments) {
      for (Index done = 0; done < segment.count; done += kStep) {
        const Index count = std::min(kStep, segment.count - done);
        const Index start = segment.piece->offset + segment.first + done;
        const Code* first = &codes[start];
        double* out = weights + start + reach;
        index.for_positions(first, count, lag,
                            [&](Index i, Index position) { out[i] = left[position]; });
        if (!right.empty()) {
          index.for_positions(first + reach + lag, count, lag,
                              [&](Index i, Index position) { out[i] *= right[position]; });
        }
        if (reach < count && !has_gap(first, count + 2 * reach)) continue;
        for (const Code* code = first; code <= first + 2 * reach; code += lag) {
          if (!has_gap(code, count)) continue;
          for (Index i = 0; i < count; ++i) out[i] = code[i] == kGap ? 0 : out[i];
        }
      }
    }
  });
}

}  // namespace specfast::oom
