// Symmetric matrix operators. Only the tiles on and below the diagonal are read.
#pragma once

#include <memory>

#include "regression/operators/kernels.hpp"

namespace specfast::regression {

class SymmetricMatrix {
 public:
  virtual ~SymmetricMatrix() = default;
  virtual Index size() const = 0;
  // out[c] = matrix in[c], reading each tile once for all the vectors.
  virtual void multiply(ConstVectors in, Vectors out, int n_threads) = 0;
};

// Caches as many tiles as fit in `memory` bytes during the first product, and recomputes the others
// in each product. The result does not depend on `memory`.
template <class T>
std::unique_ptr<SymmetricMatrix> build_kernel_operator(const Kernel& kernel, Points<T> points,
                                                       Index memory);

// Reads `matrix`, whose rows are contiguous, in place.
template <class T>
std::unique_ptr<SymmetricMatrix> build_stored_operator(MatrixView<const T> matrix);

struct Asymmetry {
  double max_entry = 0, max_difference = 0;  // NaN counts as infinite
  Index row = 0, column = 0;                 // of that difference
};

template <class T>
Asymmetry measure_asymmetry(MatrixView<const T> matrix, int n_threads);

}  // namespace specfast::regression
