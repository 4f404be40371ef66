#include "oom/counting/pair_matrix.hpp"

#include <numeric>
#include <utility>

#include "oom/tuning.hpp"
#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

// Products work on this many columns at a time, copied together so that they stay in the cache.
constexpr Index kPanelWidth = 32, kLeftWidth = 8;

}  // namespace
}  // namespace specfast::oom

#define SPECFAST_SIMD_BODY "oom/counting/pair_matrix.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {
namespace {

constexpr Index kRowsPerPoll = 1 << 10;
// Sorting an entry of a row takes as long as scanning this many columns.
constexpr Index kScannedColumnsPerEntry = 32;

// Calls visit with the narrowest width of a panel that holds `width` columns, as a constant.
template <class Visit>
void with_panel_width(Index width, Visit visit) {
  if (width <= 8) return visit(std::integral_constant<int, 8>{});
  if (width <= 16) return visit(std::integral_constant<int, 16>{});
  visit(std::integral_constant<int, kPanelWidth>{});
}

// Writes the columns [first, first + kWidth) of Bᵀ block to `panel`, with 0 past the last one.
template <int kWidth>
void pack_panel(MatrixView<const double> block, Index first, double* __restrict panel) {
  const Index width = std::min<Index>(kWidth, block.cols - first);
  double constants[kWidth];
  for (Index j = 0; j < width; ++j) constants[j] = block(0, first + j);
  for (Index row = 1; row < block.rows; ++row, panel += kWidth) {
    for (Index j = 0; j < kWidth; ++j) panel[j] = 0;
    for (Index j = 0; j < width; ++j) panel[j] = constants[j] + block(row, first + j);
  }
}

template <class Visit>
void for_row_blocks(Index n_rows, Visit visit) {
  for (Index begin = 0; begin < n_rows; begin += kRowsPerPoll) {
    check_interrupt();
    visit(begin, std::min(n_rows, begin + kRowsPerPoll));
  }
}

}  // namespace

template <class Visit>
void PairMatrix::for_each(Visit visit) const {
  for (Index row = 0; row < side(); ++row) {
    if (row % kRowsPerPoll == 0) check_interrupt();
    for (Index at = starts_[row]; at < starts_[row + 1]; ++at)
      visit(row, columns_[at], counts_[at]);
  }
}

template <class ForEach>
PairMatrix PairMatrix::from_entries(Index side, ForEach for_each) {
  constexpr std::uint32_t kNone = -1;
  PairMatrix matrix;
  auto& starts = matrix.starts_;
  starts.resize(side + 1);
  std::vector<std::uint32_t> latest(side, kNone);
  for_each([&](Index row, std::uint32_t column, double) {
    starts[row + 1] += latest[row] != column;
    latest[row] = column;
  });
  // Until its row is full, starts[row + 1] is the end of what has been filled.
  const Index size = std::accumulate(starts.begin(), starts.end(), Index{0});
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0u);
  matrix.columns_ = zero_pages<std::uint32_t>(size);
  matrix.counts_ = zero_pages<double>(size);
  latest.assign(side, kNone);
  for_each([&](Index row, std::uint32_t column, double count) {
    const Index at = (starts[row + 1] += latest[row] != column) - 1;
    latest[row] = matrix.columns_[at] = column;
    matrix.counts_[at] += count;
  });
  return matrix;
}

PairMatrix PairMatrix::transpose() const {
  return from_entries(side(), [this](auto visit) {
    for_each([&](Index row, Index column, double count) { visit(column, row, count); });
  });
}

// Transposing twice is what sorts the columns.
std::vector<PairMatrix> PairMatrix::build_per_block(const Entries& entries, int n_blocks,
                                                    Index side, int n_threads) {
  // Entries come in long runs of one block.
  std::vector<std::vector<std::pair<Index, Index>>> runs(n_blocks);
  for (Index begin = 0, end = 0; begin < entries.size; begin = end) {
    while (end < entries.size && entries.jackknife_blocks[end] == entries.jackknife_blocks[begin])
      ++end;
    runs[entries.jackknife_blocks[begin]].emplace_back(begin, end);
  }
  std::vector<PairMatrix> matrices(n_blocks);
  parallel_for(n_blocks, entries.size < kThreadedEntries ? 1 : n_threads,
               [&](Index jackknife_block, int) {
                 const auto flipped = [&](auto visit) {
                   for (const auto& [begin, end] : runs[jackknife_block]) {
                     for (Index i = begin; i < end; ++i)
                       visit(entries.columns[i], entries.rows[i], entries.counts[i]);
                   }
                 };
                 matrices[jackknife_block] = from_entries(side, flipped).transpose();
               });
  return matrices;
}

PairMatrix PairMatrix::sum(const std::vector<const PairMatrix*>& parts) {
  const Index side = parts[0]->side();
  std::vector<double> row_sums(side), counts;
  std::vector<std::uint32_t> seen(side + 1), columns;
  PairMatrix matrix;
  matrix.starts_.push_back(0);
  for (Index row = 0; row < side; ++row) {
    if (row % kRowsPerPoll == 0) check_interrupt();
    Index n_seen = 0;
    for (const PairMatrix* part : parts) {
      for (Index at = part->starts_[row]; at < part->starts_[row + 1]; ++at) {
        const std::uint32_t column = seen[n_seen] = part->columns_[at];
        n_seen += (row_sums[column] == 0) & (part->counts_[at] > 0);
        row_sums[column] += std::max(0.0, part->counts_[at]);
      }
    }
    if (n_seen * kScannedColumnsPerEntry < side) {
      std::sort(seen.begin(), seen.begin() + n_seen);
    } else {
      for (Index column = 0, end = 0; end < n_seen; end += row_sums[column++] > 0)
        seen[end] = column;
    }
    for (Index i = 0; i < n_seen; ++i) {
      columns.push_back(seen[i]);
      counts.push_back(std::exchange(row_sums[seen[i]], 0));
    }
    matrix.starts_.push_back(columns.size());
  }
  matrix.columns_ = Buffer<std::uint32_t>(columns.size());
  matrix.counts_ = Buffer<double>(counts.size());
  std::copy(columns.begin(), columns.end(), matrix.columns_.data());
  std::copy(counts.begin(), counts.end(), matrix.counts_.data());
  return matrix;
}

void PairMatrix::multiply_left(const double* vector, double* out) const {
  std::fill_n(out, side() + 1, 0.0);
  for (Index row = 0; row < side(); ++row) {
    const double factor = vector[0] + vector[1 + row];
    for (Index at = starts_[row]; at < starts_[row + 1]; ++at)
      out[1 + columns_[at]] += factor * counts_[at];
  }
  out[0] = std::accumulate(out + 1, out + 1 + side(), 0.0);
}

void PairMatrix::multiply(MatrixView<const double> block, double* out, int n_threads) const {
  const Index m = block.cols;
  if ((counts_.size() + side()) * m < kThreadedProducts) n_threads = 1;
  // With few columns, narrower panels give more threads a task. That changes no result.
  const Index step = m > 16 * n_threads ? kPanelWidth : 16;
  std::vector<Buffer<double>> panels(n_threads);
  parallel_for(ceil_div(m, step), n_threads, [&](Index task, int worker) {
    const Index first = task * step;
    const MatrixView<double> rest{out + m + first, side(), std::min(step, m - first), m};
    const auto multiply = [&](auto padded) {
      constexpr int kWidth = padded;
      Buffer<double>& panel = panels[worker];
      if (panel.size() < side() * kWidth) panel = Buffer<double>(side() * kWidth);
      pack_panel<kWidth>(block, first, panel.data());
      double sums[kWidth] = {};
      for_row_blocks(side(), [&](Index begin, Index end) {
        SPECFAST_DISPATCH(multiply_rows<kWidth>(rows(), begin, end, panel.data(), rest, sums));
      });
      std::copy_n(sums, rest.cols, out + first);
    };
    m == 1 ? multiply(std::integral_constant<int, 1>{}) : with_panel_width(rest.cols, multiply);
  });
}

void PairMatrix::project(const std::vector<const PairMatrix*>& matrices,
                         MatrixView<const double> left, MatrixView<const double> right, double* out,
                         int n_threads) {
  const Index side = left.rows - 1, k = left.cols, m = right.cols, n_left = round_up(k, kLeftWidth);
  if (side * k * m * static_cast<Index>(matrices.size()) < kThreadedProducts) n_threads = 1;
  const KeepThreads keep_threads;
  const Buffer<double> lefts(side * n_left), panel(side * kPanelWidth);
  parallel_for(n_left / kLeftWidth, n_threads, [&](Index task, int) {
    pack_panel<kLeftWidth>(left, task * kLeftWidth, &lefts[task * kLeftWidth * side]);
  });
  for (Index first = 0; first < m; first += kPanelWidth) {
    with_panel_width(m - first, [&](auto padded) {
      constexpr int kWidth = padded;
      pack_panel<kWidth>(right, first, panel.data());
      parallel_for(matrices.size(), n_threads, [&](Index index, int) {
        const auto sums = Buffer<double>::zeros(n_left * kWidth);
        for_row_blocks(side, [&](Index begin, Index end) {
          SPECFAST_DISPATCH(project_rows<kWidth>(matrices[index]->rows(), begin, end, panel.data(),
                                                 lefts.data(), n_left, side, sums.data()));
        });
        for (Index i = 0; i < k; ++i)
          std::copy_n(&sums[i * kWidth], std::min<Index>(kWidth, m - first),
                      out + (index * k + i) * m + first);
      });
    });
  }
}

}  // namespace specfast::oom
