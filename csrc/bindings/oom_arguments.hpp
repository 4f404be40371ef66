// Arguments and results that the bindings for frames and for labels have in common.
#pragma once

#include "bindings/arrays.hpp"

#include <optional>
#include <tuple>

#include "oom/stream/windows.hpp"

namespace specfast::bindings {

using OptionalArray = std::optional<py::array>;
using WindowTuple = std::tuple<Index, int, bool>;
constexpr Index kMaxLag = Index{1} << 40;

inline oom::Windows as_windows(const WindowTuple& tuple) {
  const auto [lag, order, thinned] = tuple;
  require(1 <= lag && lag <= kMaxLag && 1 <= order && order <= oom::kMaxOrder,
          "the lag or order is out of range");
  return {lag, order, thinned};
}

template <class T>
T* sized(const OptionalArray& array, Index size) {
  if (!array) return nullptr;
  const auto span = as_span<T>(*array);
  require(span.size == size, "an array has the wrong size");
  return span.data;
}

template <class T>
MatrixView<const T> as_contiguous_matrix(const py::array& array) {
  as_span<const T>(array);
  return as_matrix<const T>(array);
}

// Hands the vector's memory to NumPy.
template <class T>
py::array_t<T> to_array(std::vector<T>&& values, std::vector<Index> shape) {
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  const T* data = held->data();
  const py::capsule owner(held.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  held.release();
  return py::array_t<T>(shape, data, owner);
}

}  // namespace specfast::bindings
