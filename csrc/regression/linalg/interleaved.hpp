// Products of a matrix block with many vectors, which are interleaved so that each SIMD lane holds
// a different vector. Unlike add_products(), this needs no horizontal sums and few loads, which
// matters on CPUs with 16 vector registers.
#pragma once

#include "regression/linalg/panels.hpp"

namespace specfast::regression {

// The number of columns that `n_vectors` interleaved vectors occupy, or 0 if add_products() is
// faster for that many vectors on this CPU.
Index choose_interleaved_width(Index n_vectors);

// to(j, i) = from(i, j).
inline void copy_transposed(ConstVectors from, Vectors to) {
  for (Index i = 0; i < from.rows; ++i) {
    for (Index j = 0; j < from.cols; ++j) to(j, i) = from(i, j);
  }
}

// A position that advances by `step` bytes, and is prefetched, with each step of the inner loop.
struct PrefetchCursor {
  std::uintptr_t address = 0, step = 0;
};

// The number of inner-loop steps of add_interleaved_products() for these dimensions.
Index count_interleaved_steps(Index rows, Index depth, Index width);

// out += matrix in. `matrix` has any strides; `in` and `out` have contiguous rows, whose length
// comes from choose_interleaved_width().
void add_interleaved_products(ConstVectors matrix, ConstVectors in, Vectors out,
                              PrefetchCursor& cursor);

}  // namespace specfast::regression
