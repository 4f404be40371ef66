#include "bindings/regression.hpp"
#include "regression/operators/symmetric.hpp"

namespace specfast::bindings {
namespace {

using namespace regression;

// Panels (n_panels, depth, width), the squared norms (n_panels * width), and the point count.
using PointArrays = std::tuple<py::array, py::array, Index>;

template <class T>
Panels<T> as_panels(const PointArrays& arrays) {
  const auto& [panels, norms, count] = arrays;
  constexpr Index kWidth = kPanelWidth<T>;
  require(panels.ndim() == 3 && panels.shape(1) > 0 && panels.shape(2) == kWidth && count > 0 &&
              count <= panels.shape(0) * kWidth && count > (panels.shape(0) - 1) * kWidth &&
              norms.size() == panels.shape(0) * kWidth,
          "packed points have the wrong shape");
  return {as_span<T>(panels).data, count, panels.shape(1)};
}

template <class T>
Points<T> as_points(const PointArrays& arrays) {
  return {as_panels<const T>(arrays), as_span<const T>(std::get<1>(arrays)).data};
}

// Calls callback(zero) with a zero of the points' type.
template <class Callback>
auto dispatch_precision(const PointArrays& arrays, const Callback& callback) {
  return holds<float>(std::get<0>(arrays)) ? callback(0.0f) : callback(0.0);
}

// `names` lists the enumerators in order.
template <class Enum>
Enum parse_enum(const std::string& name, std::initializer_list<const char*> names) {
  const auto match = std::find(names.begin(), names.end(), name);
  if (match == names.end()) throw std::invalid_argument("unknown name '" + name + "'");
  return static_cast<Enum>(match - names.begin());
}

Kernel build_kernel(const std::string& name, double gamma, double offset, int degree) {
  const auto kind = parse_enum<KernelKind>(name, {"rbf", "rbf_by_products", "laplacian", "poly"});
  require(degree >= 1 && degree <= 64, "degree must be from 1 to 64");
  return {kind, gamma, offset, degree};
}

void pack_point_arrays(const py::array& row_array, const py::array& shift_array, double scale,
                       const PointArrays& arrays, int n_threads) {
  require_threads(n_threads);
  dispatch_precision(arrays, [&](auto zero) {
    using T = decltype(zero);
    const auto panels = as_panels<T>(arrays);
    const auto norms = as_span<T>(std::get<1>(arrays));
    const auto shift = as_span<const double>(shift_array);
    with_matrix(row_array, [&](auto rows) {
      require(
          rows.rows == panels.item_count && rows.cols == panels.depth && shift.size == rows.cols,
          "rows, shift and panels differ in shape");
      py::gil_scoped_release released;
      pack_points(rows, shift.data, scale, panels, norms.data, n_threads);
    });
  });
}

py::array compute_matrix_array(const Kernel& kernel, const PointArrays& a_arrays,
                               const PointArrays& b_arrays, int n_threads) {
  require_threads(n_threads);
  return dispatch_precision(a_arrays, [&](auto zero) {
    const auto a = as_points<decltype(zero)>(a_arrays), b = as_points<decltype(zero)>(b_arrays);
    require(a.panels.depth == b.panels.depth, "the points differ in their coordinates");
    const auto result = new_matrix(a.panels.item_count, b.panels.item_count);
    const auto out = as_vectors<double>(result);
    {
      py::gil_scoped_release released;
      compute_kernel_matrix(kernel, a, b, out, n_threads);
    }
    return result;
  });
}

py::array compute_sum_array(const Kernel& kernel, const py::array& row_array,
                            const py::array& shift_array, double scale, const PointArrays& arrays,
                            const py::array& weight_array, bool triangular, int n_threads) {
  require_threads(n_threads);
  const auto shift = as_span<const double>(shift_array);
  const auto weights = as_vectors<const double>(weight_array);
  const auto result = new_matrix(weights.rows, row_array.ndim() == 2 ? row_array.shape(0) : 0);
  const auto out = as_vectors<double>(result);
  dispatch_precision(arrays, [&](auto zero) {
    const auto centers = as_points<decltype(zero)>(arrays);
    with_matrix(row_array, [&](auto rows) {
      require(rows.cols == centers.panels.depth && shift.size == rows.cols &&
                  weights.cols == centers.panels.item_count,
              "rows, shift, centers and weights differ in shape");
      py::gil_scoped_release released;
      compute_kernel_sums(kernel, rows, shift.data, scale, centers, weights, triangular, out,
                          n_threads);
    });
  });
  return result;
}

py::array compute_sign_array(const PointArrays& a_arrays, const PointArrays& b_arrays,
                             const py::array& weight_array, int n_threads) {
  require_threads(n_threads);
  const auto weights = as_vectors<const double>(weight_array);
  return dispatch_precision(a_arrays, [&](auto zero) {
    using T = const decltype(zero);
    const auto a = as_panels<T>(a_arrays), b = as_panels<T>(b_arrays);
    require(a.depth == b.depth && weights.rows == a.item_count && weights.cols == b.item_count,
            "points and weights differ in shape");
    py::array_t<double> result(a.depth);
    double* out = result.mutable_data();
    {
      py::gil_scoped_release released;
      compute_weighted_signs(a, b, weights, out, n_threads);
    }
    return result;
  });
}

template <class T>
MatrixView<const T> require_square(MatrixView<const T> matrix) {
  require(matrix.rows == matrix.cols && matrix.rows > 0 && matrix.col_stride == 1,
          "the matrix must be square, with contiguous rows");
  return matrix;
}

// A matrix whose products a Python function computes.
class CallbackMatrix final : public SymmetricMatrix {
 public:
  CallbackMatrix(Index size, py::function multiply) : size_(size), multiply_(std::move(multiply)) {}

  Index size() const override { return size_; }

  void multiply(ConstVectors in, Vectors out, int) override {
    py::gil_scoped_acquire acquired;
    // A copy, because the function may keep a reference to its argument.
    py::array_t<double> argument({in.rows, size_});
    for (Index c = 0; c < in.rows; ++c) std::copy_n(in.row(c), size_, argument.mutable_data(c));
    const py::array result = multiply_(argument);
    const auto products = as_vectors<const double>(result);
    require(products.rows == in.rows && products.cols == size_,
            "the products must have the shape of the vectors");
    for (Index c = 0; c < in.rows; ++c) std::copy_n(products.row(c), size_, out.row(c));
  }

 private:
  Index size_;
  py::function multiply_;
};

}  // namespace

void register_kernels(py::module_ module) {
  module.attr("PANEL_BYTES") = kPanelBytes;
  module.attr("TILE_SIDE") = kTileSide;
  py::class_<Kernel>(module, "Kernel").def(py::init(&build_kernel));
  py::class_<SymmetricMatrix>(module, "SymmetricMatrix");

  module.def("pack_points", pack_point_arrays);
  module.def("compute_kernel_matrix", compute_matrix_array);
  module.def("compute_kernel_sums", compute_sum_array);
  module.def("compute_weighted_signs", compute_sign_array);
  module.def("compute_median_distance", [](const py::array& array, bool squared,
                                           const py::array& weight_array, Index sample_count) {
    const auto cumulative_weights = as_span<const double>(weight_array);
    return with_matrix(array, [&](auto rows) {
      require(rows.rows > 0 && sample_count > 0 && sample_count <= Index{1} << 52 &&
                  rows.rows == (cumulative_weights.size ? cumulative_weights.size : sample_count),
              "rows, cumulative weights and sample count do not match");
      py::gil_scoped_release released;
      return compute_median_distance(rows, squared, cumulative_weights, sample_count);
    });
  });
  module.def(
      "build_kernel_operator",
      [](const Kernel& kernel, const py::array& panels, const py::array& norms, Index count,
         Index memory) {
        require(memory >= 0, "memory must not be negative");
        const PointArrays arrays{panels, norms, count};
        return dispatch_precision(arrays, [&](auto zero) {
          return build_kernel_operator(kernel, as_points<decltype(zero)>(arrays), memory);
        });
      },
      py::keep_alive<0, 2>(), py::keep_alive<0, 3>());
  module.def(
      "build_stored_operator",
      [](const py::array& array) {
        return with_matrix(
            array, [](auto matrix) { return build_stored_operator(require_square(matrix)); });
      },
      py::keep_alive<0, 1>());
  module.def("build_callback_operator",
             [](Index size, py::function multiply) -> std::unique_ptr<SymmetricMatrix> {
               require(size > 0, "size must be positive");
               return std::make_unique<CallbackMatrix>(size, std::move(multiply));
             });
  module.def("select_product_algorithm", [](const std::string& name) {
    select_product_algorithm(parse_enum<ProductAlgorithm>(name, {"auto", "standard", "winograd"}));
  });
  module.def("measure_asymmetry", [](const py::array& array, int n_threads) {
    require_threads(n_threads);
    return with_matrix(array, [&](auto matrix) {
      py::gil_scoped_release released;
      const Asymmetry result = measure_asymmetry(require_square(matrix), n_threads);
      return std::tuple(result.max_entry, result.max_difference, result.row, result.column);
    });
  });
}

}  // namespace specfast::bindings
