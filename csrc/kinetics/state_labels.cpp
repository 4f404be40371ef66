#include "kinetics/state_labels.hpp"

#include <cmath>

#include "kinetics/stopped_counter.hpp"
#include "runtime/threads.hpp"

namespace specfast::kinetics {
namespace {

constexpr Index kRowsPerTask = 1 << 13;

template <class Run>
void for_row_ranges(Index row_count, int n_threads, Run run) {
  parallel_for(ceil_div(row_count, kRowsPerTask), n_threads, [&](Index task, int) {
    run(task * kRowsPerTask, std::min((task + 1) * kRowsPerTask, row_count));
  });
}

}  // namespace

void label_states(MatrixView<const double> coordinates, std::int8_t* labels, float* memberships,
                  int n_threads) {
  const Index state_count = coordinates.rows;
  for_row_ranges(coordinates.cols, n_threads, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      double total = 0, largest = 0;
      int label = -1;
      for (int state = 0; state < state_count; ++state) {
        const double value = coordinates(state, row);
        total += (value + std::abs(value)) / 2;
        label = value > largest ? state : label;
        largest = std::max(largest, value);
      }
      labels[row] = label;
      const double factor = 0.5 / total;
      for (int state = 0; state < state_count; ++state) {
        const double value = coordinates(state, row);
        memberships[row * state_count + state] = (value + std::abs(value)) * factor;
      }
    }
  });
}

void assign_cores(const oom::Batch& batch, MatrixView<const double> coordinates, Index history,
                  Index width, double threshold, std::int8_t* cores, int n_threads) {
  const Index state_count = coordinates.rows;
  for_row_ranges(batch.rows, n_threads, [&](Index begin, Index end) {
    std::fill(cores + begin, cores + end, -1);
    batch.for_rows(begin, end, [&](const oom::Piece& piece, Index first, Index count) {
      const Index start = piece.offset + std::max(first, history + width - 1);
      const Index stop = piece.offset + first + count;
      if (start >= stop) return;
      double sums[kMaxSetCount] = {};
      const auto add_row = [&](Index row, double sign) {
        if (std::isnan(coordinates(0, row - history))) return;
        for (int state = 0; state < state_count; ++state)
          sums[state] += sign * coordinates(state, row - history);
      };
      for (Index row = start - width + 1; row < start; ++row) add_row(row, 1);
      for (Index row = start; row < stop; ++row) {
        add_row(row, 1);
        const double* largest = std::max_element(sums, sums + state_count);
        if (*largest >= threshold * width) cores[row] = largest - sums;
        add_row(row - width + 1, -1);
      }
    });
  });
}

}  // namespace specfast::kinetics
