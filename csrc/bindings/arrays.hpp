// NumPy arrays as views. Nothing is converted or copied here: Python decides on copies, and an
// array of the wrong type or layout is refused. Ask for `const T` to read and `T` to write.
// Include this before any standard header: Python.h sets the macros that select their features.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "runtime/views.hpp"

namespace specfast::bindings {

namespace py = pybind11;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class T>
bool holds(const py::handle& array) {
  return py::isinstance<py::array_t<std::remove_const_t<T>, 0>>(array);
}

template <class T>
T* checked_data(const py::array& array) {
  if (!holds<T>(array)) throw py::type_error("an array has the wrong element type");
  require(std::is_const_v<T> || array.writeable(), "an output array is read-only");
  require(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_, "an array is not aligned");
  return static_cast<T*>(const_cast<void*>(array.data()));
}

// A C-contiguous array of any shape, flattened.
template <class T>
Span<T> as_span(const py::array& array) {
  require(array.flags() & py::array::c_style, "an array is not contiguous");
  return {checked_data<T>(array), array.size()};
}

// A two-dimensional array with any strides.
template <class T>
MatrixView<T> as_matrix(const py::array& array) {
  require(array.ndim() == 2, "an array is not two-dimensional");
  constexpr Index kSize = sizeof(T);
  return {checked_data<T>(array), array.shape(0), array.shape(1), array.strides(0) / kSize,
          array.shape(1) > 1 ? array.strides(1) / kSize : 1};
}

}  // namespace specfast::bindings
