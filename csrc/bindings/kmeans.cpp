#include <pybind11/functional.h>

#include <limits>

#include "bindings/arrays.hpp"
#include "oom/features/kmeans.hpp"

namespace specfast::bindings {
namespace {

// Calls use(view) with `points` as a matrix of float or double.
template <class Use>
void dispatch_on_points(const py::array& points, int n_threads, const Use& use) {
  require(points.ndim() == 2 && points.shape(1) > 0, "points must be a matrix with columns");
  require(n_threads >= 1, "n_threads must be positive");
  holds<float>(points) ? use(as_matrix<const float>(points)) : use(as_matrix<const double>(points));
}

template <class Element>
MatrixView<Element> as_centers(const py::array& centers, Index dimension) {
  as_span<Element>(centers);
  const auto view = as_matrix<Element>(centers);
  require(view.rows > 0 && view.rows <= std::numeric_limits<std::int32_t>::max(),
          "the number of centers must be between 1 and 2**31 - 1");
  require(view.cols == dimension, "points and centers must have the same number of columns");
  return view;
}

std::vector<Index> seed_centers(const py::array& points, const py::array& uniforms,
                                const std::function<void()>& on_center, int n_threads) {
  const auto values = as_span<const double>(uniforms);
  const auto draws = as_matrix<const double>(uniforms);
  require(values.size > 0 &&
              std::all_of(values.begin(), values.end(), [](double u) { return 0 <= u && u <= 1; }),
          "uniforms must be non-empty and between 0 and 1");
  std::vector<Index> indices;
  dispatch_on_points(points, n_threads, [&](auto view) {
    require(view.rows > 0, "points must not be empty");
    py::gil_scoped_release release;
    indices = oom::seed_centers(view, draws, on_center, n_threads);
  });
  return indices;
}

void run_lloyd(const py::array& points, const py::array& centers, Index max_iterations,
               const std::function<bool(double)>& should_stop, int n_threads) {
  dispatch_on_points(points, n_threads, [&](auto view) {
    const auto output = as_centers<std::decay_t<decltype(*view.data)>>(centers, view.cols);
    py::gil_scoped_release release;
    oom::run_lloyd(view, output, max_iterations, should_stop, n_threads);
  });
}

py::array assign_points(const py::array& points, const py::array& centers, int n_threads) {
  py::array_t<std::int32_t> labels;
  dispatch_on_points(points, n_threads, [&](auto view) {
    const auto rows = as_centers<std::remove_pointer_t<decltype(view.data)>>(centers, view.cols);
    labels = py::array_t<std::int32_t>(view.rows);
    std::int32_t* output = labels.mutable_data();
    py::gil_scoped_release release;
    oom::assign_points(view, rows, output, n_threads);
  });
  return labels;
}

}  // namespace

void register_kmeans(py::module_ module) {
  module.def("seed_centers", seed_centers);
  module.def("run_lloyd", run_lloyd);
  module.def("assign_points", assign_points);
}

}  // namespace specfast::bindings
