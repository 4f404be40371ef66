// Blocks of consecutive rows of X, in the form that the products read.
#pragma once

#include <cstdlib>
#include <vector>

#include "regression/linalg/rows.hpp"

namespace specfast::regression {

template <class T>
bool is_column_major(MatrixView<const T> m) {
  return m.cols == 1 || std::abs(m.row_stride) < std::abs(m.col_stride);
}

inline bool is_column_major(const Rows& rows) {
  return std::visit([](auto m) { return is_column_major(m); }, rows.values);
}

// Calls callback(Block) with `count` rows from `first`: in place if possible, else from `scratch`.
template <class Callback>
void visit_block(const Rows& rows, Index first, Index count, std::vector<double>& scratch,
                 const Callback& callback) {
  const auto visit = [&](auto values) {
    using T = std::remove_const_t<std::remove_pointer_t<decltype(values.data)>>;
    const Shift shift{Shift::kPerColumn, rows.shift};
    const bool is_transposed = is_column_major(values);
    const Index prefetch_distance =
        is_transposed ? 8 * values.col_stride : count * values.row_stride;
    const Block<T> block{values.row_range(first, count), shift, prefetch_distance};
    if (rows.filter.size == 0 && (is_transposed ? values.row_stride : values.col_stride) == 1)
      return callback(block);

    scratch.resize(count * values.cols);
    const Index length = is_transposed ? count : values.cols;
    const Vectors lines{scratch.data(), count * values.cols / length, length, length};
    const double one = 1;
    const auto filter = rows.filter.size ? rows.filter : Span<const double>{&one, 1};
    copy_filtered(is_transposed ? block.transposed() : block, filter, values.row_stride, lines);
    callback(Block<double>{read_only(is_transposed ? transposed(lines) : lines)});
  };
  std::visit(visit, rows.values);
}

}  // namespace specfast::regression
