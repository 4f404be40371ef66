#include "bindings/oom_arguments.hpp"
#include "bindings/oom_batch.hpp"
#include "kinetics/frame_encoder.hpp"
#include "kinetics/state_labels.hpp"
#include "kinetics/stopped_counter.hpp"

namespace specfast::bindings {
namespace {

using kinetics::StoppedCounter;

auto create_counter(int cell_count, int set_count, Index lag, Index history, Index stride,
                    unsigned kinds, std::uint32_t stopping_sets) {
  require(1 <= cell_count && cell_count <= kinetics::kMaxCellCount, "cell_count is out of range");
  require(0 <= set_count && set_count <= kinetics::kMaxSetCount, "set_count is out of range");
  require(1 <= lag && lag <= kMaxLag && 0 <= history && history <= kMaxLag && 1 <= stride &&
              stride <= lag,
          "lag, history or stride is out of range");
  return std::make_unique<StoppedCounter>(
      kinetics::CounterOptions{cell_count, set_count, lag, history, stride, kinds, stopping_sets});
}

template <class T>
const T* get_row_indices(const py::array& array, Index row_count, int limit) {
  const T* indices = sized<const T>(array, row_count);
  T largest = -1;
  for (Index row = 0; row < row_count; ++row) largest = std::max(largest, indices[row]);
  require(largest < limit, "a cell or set index is out of range");
  return indices;
}

void add_batch(StoppedCounter& counter, const HeldBatch& batch, const py::array& cells,
               const py::array& sets, int n_threads) {
  const auto& options = counter.options();
  const auto* cell_indices = get_row_indices<std::int16_t>(cells, batch.rows, options.cell_count);
  const auto* set_indices = get_row_indices<std::int8_t>(sets, batch.rows, options.set_count);
  py::gil_scoped_release unlocked;
  counter.add_batch(batch, cell_indices, set_indices, std::max(n_threads, 1));
}

py::tuple collect_records(const StoppedCounter& counter) {
  kinetics::Records records = counter.collect_records();
  const Index size = records.counts.size();
  return py::make_tuple(to_array(std::move(records.fields), {size, kinetics::kFieldCount}),
                        to_array(std::move(records.counts), {size}),
                        to_array(std::move(records.durations), {size}));
}

void encode_frames(const HeldBatch& batch, const oom::FeatureMap& map,
                   const py::array& coefficients, const py::array& values, const py::array& cells,
                   bool finds_cells, const OptionalArray& is_summed, const OptionalArray& cell_sums,
                   int n_threads) {
  require(batch.width == static_cast<Index>(map.columns.size()) && map.frames == 1,
          "the map is for another number of columns or frames");
  const Index size = map.n_features() + 1;
  require(size - 1 <= oom::kMaxFeatures, "there are too many features");
  require(!finds_cells || map.kind != oom::FeatureMap::Kind::kCoordinates,
          "only localized features define cells");
  kinetics::FrameOutputs outputs{as_contiguous_matrix<double>(coefficients)};
  const Index function_count = outputs.coefficients.rows;
  require(outputs.coefficients.cols == size, "coefficients do not match the features");
  outputs.values = {sized<double>(values, function_count * batch.rows), function_count, batch.rows,
                    batch.rows};
  outputs.cells = sized<std::int16_t>(cells, batch.rows);
  outputs.finds_cells = finds_cells;
  outputs.is_summed = sized<const bool>(is_summed, batch.rows);
  if (is_summed) {
    require(cell_sums.has_value(), "is_summed needs cell_sums");
    const auto sums = as_span<double>(*cell_sums);
    const Index cell_count = sums.size / size;
    outputs.cell_sums = {sums.data, cell_count, size, size};
    const auto is_cell = [&](Index cell) { return 0 <= cell && cell < cell_count; };
    require(finds_cells ? is_cell(size - 2)
                        : std::all_of(outputs.cells, outputs.cells + batch.rows, is_cell),
            "a cell index is out of range");
  }
  py::gil_scoped_release unlocked;
  kinetics::encode_frames(batch, map, outputs, std::max(n_threads, 1));
}

MatrixView<const double> as_coordinates(const py::array& array) {
  const auto coordinates = as_contiguous_matrix<double>(array);
  require(1 <= coordinates.rows && coordinates.rows <= kinetics::kMaxSetCount,
          "the number of states is out of range");
  return coordinates;
}

py::tuple label_states(const py::array& array, int n_threads) {
  const auto coordinates = as_coordinates(array);
  py::array_t<std::int8_t> labels(coordinates.cols);
  py::array_t<float> memberships({coordinates.cols, coordinates.rows});
  std::int8_t* label_data = labels.mutable_data();
  float* membership_data = memberships.mutable_data();
  {
    py::gil_scoped_release unlocked;
    kinetics::label_states(coordinates, label_data, membership_data, std::max(n_threads, 1));
  }
  return py::make_tuple(labels, memberships);
}

py::array assign_cores(const HeldBatch& batch, const py::array& array, Index history, Index width,
                       double threshold, int n_threads) {
  const auto coordinates = as_coordinates(array);
  require(coordinates.cols == batch.rows, "coordinates must have a column for each row");
  require(0 <= history && history <= kMaxLag && 1 <= width && width <= kMaxLag,
          "history or width is out of range");
  py::array_t<std::int8_t> cores(batch.rows);
  std::int8_t* data = cores.mutable_data();
  {
    py::gil_scoped_release unlocked;
    kinetics::assign_cores(batch, coordinates, history, width, threshold, data,
                           std::max(n_threads, 1));
  }
  return cores;
}

}  // namespace

void register_kinetics(py::module_ module) {
  module.attr("MAX_SET_COUNT") = kinetics::kMaxSetCount;
  module.def("encode_frames", encode_frames);
  module.def("label_states", label_states);
  module.def("assign_cores", assign_cores);
  py::class_<StoppedCounter>(module, "StoppedCounter")
      .def(py::init(&create_counter))
      .def("add_batch", add_batch)
      .def("collect_records", collect_records);
}

}  // namespace specfast::bindings
