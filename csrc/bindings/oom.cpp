#include "bindings/oom_arguments.hpp"
#include "bindings/oom_batch.hpp"
#include "bindings/oom_words.hpp"

#include <optional>
#include <tuple>

#include "oom/features/frame_sampler.hpp"
#include "oom/features/kmeans.hpp"
#include "oom/moments/moments.hpp"
#include "oom/reductions/histogram.hpp"
#include "oom/reductions/normalize.hpp"

namespace specfast::bindings {
namespace {

std::vector<oom::Warp> as_warps(const py::array& array, Index width) {
  constexpr Index kKnots = oom::Warp::kKnots;
  require(array.ndim() == 3 && array.shape(0) == width && array.shape(1) == 2 &&
              array.shape(2) == kKnots,
          "the warps have the wrong shape");
  const auto all = as_span<const double>(array);
  require(std::all_of(all.begin(), all.end(), [](double x) { return std::isfinite(x); }),
          "the warps hold NaN or infinity");
  std::vector<oom::Warp> warps;
  for (Index j = 0; j < width; ++j) {
    const double *knots = all.data + 2 * j * kKnots, *values = knots + kKnots;
    require(std::is_sorted(knots, values), "a warp's knots decrease");
    if (std::any_of(knots, values + kKnots, [](double x) { return x != 0; }))
      warps.emplace_back(j, knots, values);
  }
  return warps;
}

std::vector<double> as_projection(const py::array& array, Index n_coordinates) {
  const auto all = as_span<const double>(array);
  require(array.ndim() == 2 && array.shape(0) == n_coordinates && array.shape(1) > 0 &&
              array.shape(1) <= n_coordinates,
          "the projection has the wrong shape");
  require(std::all_of(all.begin(), all.end(), [](double x) { return std::isfinite(x); }),
          "the projection holds NaN or infinity");
  return {all.begin(), all.end()};
}

oom::FeatureMap make_map(const std::string& kind, const py::array& columns, int frames,
                         const OptionalArray& centers, bool single, const OptionalArray& warps,
                         const OptionalArray& projection) {
  using Kind = oom::FeatureMap::Kind;
  require(kind == "coordinates" || kind == "gaussian" || kind == "partition",
          "no such kind of map");
  oom::FeatureMap map{kind == "coordinates" ? Kind::kCoordinates
                      : kind == "gaussian"  ? Kind::kGaussian
                                            : Kind::kPartition,
                      {},
                      frames,
                      {},
                      single};
  const auto table = as_matrix<const double>(columns);
  require(table.rows > 0 && table.cols == 3, "columns must be (width, 3)");
  require(1 <= frames && frames <= oom::kMaxOrder, "the order is out of range");
  for (Index j = 0; j < table.rows; ++j)
    map.columns.push_back({table(j, 0), table(j, 1), table(j, 2) > 0 ? table(j, 2) : 0});
  if (map.kind != Kind::kCoordinates) {
    require(centers.has_value(), "this kind of map needs centers");
    if (projection) map.projection = as_projection(*projection, map.n_coordinates());
    const auto matrix = as_contiguous_matrix<double>(*centers);
    require(matrix.rows > 0 && matrix.cols == frames * map.n_directions(),
            "the centers have the wrong shape");
    map.centers.assign(matrix.data, matrix.data + matrix.rows * matrix.cols);
  }
  if (warps) map.warps = as_warps(*warps, table.rows);
  return map;
}

oom::Windows windows_for(const HeldBatch& batch, const oom::FeatureMap& map,
                         const WindowTuple& tuple) {
  auto windows = as_windows(tuple);
  windows.uses_blocks = false;
  require(batch.width == static_cast<Index>(map.columns.size()),
          "the map is for another number of columns");
  require(map.frames == 1 || map.frames == windows.order, "the map is for another order");
  return windows;
}

MatrixView<const double> as_values(const py::array& values, const HeldBatch& batch) {
  const auto table = as_matrix<const double>(values);
  require(table.rows == batch.rows, "values must have a row for each frame");
  return table;
}

void add_moments(const HeldBatch& batch, const oom::FeatureMap& map, const WindowTuple& tuple,
                 int n_threads, const std::optional<std::array<py::array, 4>>& pairs,
                 const OptionalArray& values, const OptionalArray& value_past,
                 const OptionalArray& value_past_future, Index n_blocks, bool has_future) {
  auto windows = windows_for(batch, map, tuple);
  windows.has_future = has_future;
  windows.uses_blocks = n_blocks > 1;
  require(map.n_features() <= oom::kMaxFeatures, "there are too many features");
  require(1 <= n_blocks && n_blocks <= oom::kJackknifeBlockCount,
          "the number of blocks is out of range");
  require(has_future || (windows.order == 1 && !value_past_future),
          "windows without a future are plain pairs");
  const auto table = values ? as_values(*values, batch) : MatrixView<const double>{};
  const Index n = map.n_features() + 1, rows = n_blocks * table.cols;
  oom::MomentSums sums{n_blocks};
  if (pairs) {
    sums.past_present = sized<double>((*pairs)[0], n_blocks * n * n);
    sums.past_future = sized<double>((*pairs)[1], n_blocks * n * n);
    sums.past_past = sized<double>((*pairs)[2], n_blocks * n * n);
    sums.present_present = sized<double>((*pairs)[3], n * n);
  }
  sums.value_past = sized<double>(value_past, rows * n);
  sums.value_past_future = sized<double>(value_past_future, rows * n * n);
  py::gil_scoped_release unlocked;
  oom::add_moments(batch, map, windows, table, sums, std::max(n_threads, 1));
}

void write_frame_weights(const HeldBatch& batch, const oom::FeatureMap& map,
                         const WindowTuple& tuple, const py::array& left,
                         const OptionalArray& right, const py::array& weights, int n_threads) {
  const auto windows = windows_for(batch, map, tuple);
  const Index n = map.n_features() + 1;
  const double *left_data = sized<const double>(left, n),
               *right_data = sized<const double>(right, n);
  double* out = sized<double>(weights, batch.rows);
  py::gil_scoped_release unlocked;
  oom::write_frame_weights(batch, map, windows, left_data, right_data, out, std::max(n_threads, 1));
}

void add_two_time_sums(const HeldBatch& batch, const oom::FeatureMap& map, const WindowTuple& tuple,
                       const py::array& left, const OptionalArray& right,
                       const std::array<py::array, 2>& values,
                       const std::array<py::array, 2>& times,
                       const std::array<py::array, 3>& outputs, int n_threads) {
  const auto windows = windows_for(batch, map, tuple);
  const auto g = as_values(values[0], batch), h = as_values(values[1], batch);
  const auto within_lag = [&](const py::array& array) {
    const auto span = as_span<const std::int64_t>(array);
    for (const Index time : span)
      require(0 <= time && time <= windows.lag, "a time exceeds the lag");
    return span;
  };
  const auto direct_times = within_lag(times[0]), shifts = within_lag(times[1]);
  const Index n = map.n_features() + 1;
  const oom::TwoTimeSums sums{
      sized<const double>(left, n),
      sized<const double>(right, n),
      g,
      h,
      direct_times,
      shifts,
      sized<double>(outputs[0], (1 + g.cols) * (1 + direct_times.size * h.cols)),
      sized<double>(outputs[1], (1 + g.cols) * n),
      sized<double>(outputs[2], (1 + shifts.size * h.cols) * n)};
  py::gil_scoped_release unlocked;
  oom::add_two_time_sums(batch, map, windows, sums, std::max(n_threads, 1));
}

void add_class_sums(const HeldBatch& batch, const oom::FeatureMap& map, const WindowTuple& tuple,
                    const py::array& classes, const py::array& past, const py::array& future,
                    int n_threads) {
  const auto windows = windows_for(batch, map, tuple);
  const auto* first = sized<const std::int32_t>(classes, batch.rows);
  const Index n = map.n_features() + 1, n_classes = past.size() / n;
  const oom::ClassSums sums{n_classes, sized<double>(past, n_classes * n),
                            sized<double>(future, n_classes * n)};
  py::gil_scoped_release unlocked;
  oom::add_class_sums(batch, map, windows, first, sums, std::max(n_threads, 1));
}

py::array compute_features(const HeldBatch& batch, const oom::FeatureMap& map, int n_threads) {
  windows_for(batch, map, {1, 1, false});
  py::array_t<double> features({batch.rows, map.n_features()});
  double* out = features.mutable_data();
  {
    py::gil_scoped_release unlocked;
    oom::write_features(batch, map, out, std::max(n_threads, 1));
  }
  return features;
}

void add_to_histogram(const py::array& points, const py::array& weights,
                      const std::vector<std::pair<py::array, double>>& edges_and_periods,
                      const py::array& counts, int n_threads) {
  const auto table = as_matrix<const double>(points);
  const auto out = as_span<double>(counts);
  std::vector<oom::Axis> axes;
  double n_bins = 1;
  for (const auto& [edges, period] : edges_and_periods) {
    axes.push_back({as_span<const double>(edges), period});
    require(axes.back().edges.size >= 2, "an axis needs two edges");
    n_bins *= axes.back().edges.size - 1;
  }
  require(table.cols == static_cast<Index>(axes.size()) && n_bins == out.size,
          "the points, edges and counts do not match");
  const double* first = sized<const double>(weights, table.rows);
  py::gil_scoped_release unlocked;
  oom::add_to_histogram(table, first, axes, out.data, std::max(n_threads, 1));
}

py::tuple sample_frames(const HeldBatch& batch, const WindowTuple& tuple, Index size,
                        std::uint64_t bound) {
  const auto windows = as_windows(tuple);
  require(1 <= size && size <= 1 << 24, "the sample's size is out of range");
  oom::Sample sample;
  {
    py::gil_scoped_release unlocked;
    sample = oom::sample_frames(batch, windows.order + 1, windows.lag, size, bound);
  }
  const Index n = sample.keys.size();
  return py::make_tuple(to_array(std::move(sample.keys), {n}),
                        to_array(std::move(sample.rows), {n, (windows.order + 1) * batch.width}));
}

py::array fit_k_means(const py::array& points, const py::array& uniforms, int iterations) {
  const auto rows = as_contiguous_matrix<double>(points), draws = as_matrix<const double>(uniforms);
  require(rows.rows > 0 && rows.cols > 0 && draws.rows > 0 && draws.cols > 0,
          "k-means needs points and draws");
  std::vector<double> centers;
  {
    py::gil_scoped_release unlocked;
    centers = oom::fit_k_means(rows, draws, iterations);
  }
  const Index k = centers.size() / rows.cols;
  return to_array(std::move(centers), {k, rows.cols});
}

}  // namespace

void register_oom(py::module_ module) {
  module.attr("JACKKNIFE_BLOCK_COUNT") = oom::kJackknifeBlockCount;
  module.attr("MAX_ORDER") = oom::kMaxOrder;
  module.attr("WARP_KNOTS") = oom::Warp::kKnots;
  module.attr("MAX_FEATURES") = oom::kMaxFeatures;
  module.attr("MAX_LAG") = kMaxLag;
  register_batch(module);
  register_words(module);

  py::class_<oom::FeatureMap>(module, "FeatureMap")
      .def(py::init(&make_map), py::arg("kind"), py::arg("columns"), py::arg("frames"),
           py::arg("centers"), py::arg("single"), py::arg("warps") = py::none(),
           py::arg("projection") = py::none())
      .def_property_readonly("n_features", &oom::FeatureMap::n_features);
  module.def("add_moments", add_moments, py::arg("batch"), py::arg("map"), py::arg("windows"),
             py::arg("n_threads"), py::arg("pairs") = py::none(), py::arg("values") = py::none(),
             py::arg("value_past") = py::none(), py::arg("value_past_future") = py::none(),
             py::arg("n_blocks") = oom::kJackknifeBlockCount, py::arg("has_future") = true);
  module.def("write_frame_weights", write_frame_weights);
  module.def("add_two_time_sums", add_two_time_sums);
  module.def("add_class_sums", add_class_sums);
  module.def("normalize_weights", [](const py::array& weights, int n_threads) {
    const auto values = as_span<double>(weights);
    py::gil_scoped_release unlocked;
    return oom::normalize_weights(values, std::max(n_threads, 1));
  });
  module.def("compute_features", compute_features);
  module.def("add_to_histogram", add_to_histogram);
  module.def("sample_frames", sample_frames);
  module.def("fit_k_means", fit_k_means);
}

}  // namespace specfast::bindings
