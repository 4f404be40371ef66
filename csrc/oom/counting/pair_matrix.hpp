// A sparse matrix A of counts of pairs, which acts as if a first row and column held its sums.
// With B the identity below a row of ones, that is B A Bᵀ.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::oom {

struct CompressedRows {
  const std::uint32_t *starts, *columns;
  const double* counts;
};

class PairMatrix {
 public:
  // One matrix for each block. Entry i, which may repeat another, is in the block blocks[i], below
  // n_blocks, at rows[i] and columns[i], below `side`. The entries' order does not matter.
  struct Entries {
    Index size;
    const std::uint32_t *jackknife_blocks, *rows, *columns;
    const double* counts;
  };
  static std::vector<PairMatrix> build_per_block(const Entries& entries, int n_blocks, Index side,
                                                 int n_threads);

  // The parts have one side.
  static PairMatrix sum(const std::vector<const PairMatrix*>& parts);

  PairMatrix transpose() const;

  // Of A.
  Index side() const { return starts_.size() - 1; }
  CompressedRows rows() const { return {starts_.data(), columns_.data(), counts_.data()}; }

  // Writes the product with `block` (1 + side, m) to the contiguous `out`, of the same shape.
  void multiply(MatrixView<const double> block, double* out, int n_threads) const;

  // Writes the product of the row `vector` (1 + side) with the matrix to `out`.
  void multiply_left(const double* vector, double* out) const;

  // Writes leftᵀ matrix right for each matrix to `out` (matrices, left.cols, right.cols).
  static void project(const std::vector<const PairMatrix*>& matrices, MatrixView<const double> left,
                      MatrixView<const double> right, double* out, int n_threads);

 private:
  // `for_each` calls its argument with the row, column and count of each entry. Rows keep them in
  // that order, and equal ones that follow each other are merged.
  template <class ForEach>
  static PairMatrix from_entries(Index side, ForEach for_each);
  template <class Visit>
  void for_each(Visit visit) const;

  // Compressed rows, with sorted columns: rounding then depends on the matrix alone.
  std::vector<std::uint32_t> starts_;
  Buffer<std::uint32_t> columns_;
  Buffer<double> counts_;
};

}  // namespace specfast::oom
