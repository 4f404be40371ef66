// Array conversions that the regression bindings share.
#pragma once

#include "bindings/arrays.hpp"
#include "regression/linalg/rows.hpp"

namespace specfast::bindings {

void register_kernels(py::module_ module);

inline void require_threads(int n_threads) {
  require(n_threads > 0 && n_threads <= 4096, "n_threads must be from 1 to 4096");
}

// A two-dimensional array whose rows are contiguous.
template <class T>
MatrixView<T> as_vectors(const py::array& array) {
  const auto view = as_matrix<T>(array);
  require(view.col_stride == 1 || array.size() == 0, "an array's rows are not contiguous");
  return view;
}

// Calls callback(view) with a view of float or of double.
template <class Callback>
auto with_matrix(const py::array& array, const Callback& callback) {
  return holds<float>(array) ? callback(as_matrix<const float>(array))
                             : callback(as_matrix<const double>(array));
}

inline py::array_t<double> new_matrix(Index rows, Index cols) {
  return py::array_t<double>({rows, cols});
}

}  // namespace specfast::bindings
