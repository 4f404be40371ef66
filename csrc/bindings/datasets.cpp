#include "bindings/arrays.hpp"
#include "datasets/walks.hpp"

namespace specfast::bindings {
namespace {

void simulate_diffusion(const py::array& drift, double low, double high, const py::array& positions,
                        const py::array& kicks, Index steps_per_frame, const py::array& frames) {
  const auto table = as_span<const double>(drift);
  const auto x = as_matrix<double>(positions);
  const auto noise = as_span<const double>(kicks);
  const auto out = as_matrix<double>(frames);
  require((x.cols == 1 || x.cols == 2) && drift.ndim() == x.cols + 1, "one or two dimensions");
  const Index points = drift.shape(0);
  require(points >= 2 && table.size == (x.cols == 1 ? points : 2 * points * points) && low < high,
          "the drift table does not fit its box");
  require(out.rows == x.rows && steps_per_frame >= 1 && noise.size % steps_per_frame == 0 &&
              noise.size / steps_per_frame == out.rows * out.cols,
          "the kicks, positions and frames do not match");
  py::gil_scoped_release release;
  datasets::simulate_diffusion({table.data, points, low, high}, x, noise.data, steps_per_frame,
                               out);
}

void simulate_hidden_chain(const py::array& transitions, const py::array& emissions,
                           const py::array& states, const py::array& uniforms,
                           const py::array& labels) {
  const auto moves = as_matrix<const double>(transitions);
  const auto emits = as_matrix<const double>(emissions);
  const auto hidden = as_span<std::int32_t>(states);
  const auto random = as_span<const double>(uniforms);
  const auto out = as_matrix<std::int32_t>(labels);
  require(moves.cols == moves.rows && emits.rows == moves.rows && emits.cols >= 1 &&
              moves.col_stride == 1 && emits.col_stride == 1,
          "the transitions and emissions do not match");
  require(hidden.size == out.rows && random.size == 2 * out.rows * out.cols,
          "the states, uniforms and labels do not match");
  for (const auto state : hidden) require(state >= 0 && state < moves.rows, "no such state");
  py::gil_scoped_release release;
  datasets::simulate_hidden_chain(moves, emits, hidden, random.data, out);
}

}  // namespace

void register_datasets(py::module_ module) {
  module.def("simulate_diffusion", simulate_diffusion);
  module.def("simulate_hidden_chain", simulate_hidden_chain);
}

}  // namespace specfast::bindings
