#include "bindings/regression.hpp"

#include <pybind11/functional.h>

#include <cmath>
#include <optional>

#include "regression/krylov/joint_pls.hpp"
#include "regression/krylov/lanczos.hpp"
#include "regression/linalg/cross_products.hpp"
#include "regression/operators/look_ahead.hpp"

namespace specfast::bindings {
namespace {

using namespace regression;

Rows make_rows(const py::array& values, const py::array& shift_array,
               const py::array& filter_array) {
  const auto shift = as_span<const double>(shift_array);
  const Rows rows = with_matrix(values, [&](auto matrix) {
    return Rows{matrix, shift.data, as_span<const double>(filter_array)};
  });
  require(rows.count() > 0 && rows.width() > 0, "there are no rows, or no columns");
  require(shift.size == rows.width(), "the shift has the wrong length");
  return rows;
}

// A new matrix, written by fill(view) without the GIL.
template <class Fill>
py::array compute_matrix(Index rows, Index cols, int n_threads, const Fill& fill) {
  require_threads(n_threads);
  const auto result = new_matrix(rows, cols);
  const auto out = as_vectors<double>(result);
  {
    py::gil_scoped_release released;
    fill(out);
  }
  return result;
}

ConstVectors as_vectors_of_length(const py::array& array, Index length) {
  const auto vectors = as_vectors<const double>(array);
  require(vectors.cols == length, "the vectors have the wrong length");
  return vectors;
}

// One weight per row, or null for an empty array.
const double* as_weights(const py::array& array, Index n_rows) {
  const auto weights = as_span<const double>(array);
  require(weights.size == 0 || weights.size == n_rows, "the weights have the wrong length");
  return weights.size ? weights.data : nullptr;
}

void register_rows(py::module_ module) {
  module.def("estimate_column_means", [](const py::array& values) {
    const Rows rows = with_matrix(values, [](auto matrix) { return Rows{matrix, nullptr, {}}; });
    require(rows.count() > 0, "there are no rows");
    py::array_t<double> result(rows.width());
    estimate_column_means(rows, result.mutable_data());
    return result;
  });
  py::class_<Rows>(module, "Rows")
      .def(py::init(&make_rows), py::keep_alive<1, 2>(), py::keep_alive<1, 3>(),
           py::keep_alive<1, 4>())
      .def_property_readonly("width", &Rows::width)
      .def("has_short_columns", has_short_columns)
      .def("multiply",
           [](const Rows& rows, const py::array& array, int n_threads) {
             const auto in = as_vectors_of_length(array, rows.width());
             return compute_matrix(in.rows, rows.count(), n_threads,
                                   [&](Vectors out) { multiply(rows, in, out, n_threads); });
           })
      .def(
          "multiply_transposed",
          [](const Rows& rows, const py::array& array, bool squares, int n_threads,
             const std::optional<py::array>& weight_array) {
            const double* weights =
                weight_array ? as_weights(*weight_array, rows.count()) : nullptr;
            const auto in = as_vectors_of_length(array, rows.count());
            return compute_matrix(in.rows + squares, rows.width(), n_threads, [&](Vectors out) {
              multiply_transposed(rows, in, out, squares ? out.row(in.rows) : nullptr, weights,
                                  n_threads);
            });
          },
          py::arg("vectors"), py::arg("squares"), py::arg("n_threads"),
          py::arg("square_weights") = py::none())
      .def("compute_projection_norms",
           [](const Rows& rows, const py::array& mean_array, const py::array& rotation_array,
              const py::array& loading_array, int n_threads) {
             const auto rotations = as_vectors_of_length(rotation_array, rows.width());
             const auto loadings = as_vectors_of_length(loading_array, rows.width());
             const auto means = as_span<const double>(mean_array);
             require(means.size == rows.width(), "the means have the wrong length");
             require(rotations.rows == loadings.rows, "rotations and loadings differ in shape");
             return compute_matrix(2, rows.count(), n_threads, [&](Vectors out) {
               compute_projection_norms(rows, means.data, rotations, loadings, out, n_threads);
             });
           })
      .def("compute_cross_products",
           [](const Rows& rows, const py::array& response_array, const py::array& weight_array,
              const py::array& edge_array, int n_threads) {
             const auto responses = as_vectors_of_length(response_array, rows.count());
             const double* weights = as_weights(weight_array, rows.count());
             const auto edges = as_span<const std::int64_t>(edge_array);
             require(
                 edges.size % 2 == 0 && std::is_sorted(edges.begin(), edges.end()) &&
                     (edges.size == 0 || (edges[0] >= 0 && edges[edges.size - 1] <= rows.count())),
                 "edges must be ordered pairs within the rows");
             const Index size = rows.width() + responses.rows + 1;
             return compute_matrix(size, size, n_threads, [&](Vectors out) {
               compute_cross_products(rows, responses, weights, edges, out, n_threads);
             });
           })
      .def("compute_gram_matrix", [](const Rows& rows, int n_threads) {
        require(rows.filter.size == 0, "filtered rows have no Gram matrix");
        return compute_matrix(rows.count(), rows.count(), n_threads,
                              [&](Vectors out) { compute_gram_matrix(rows, out, n_threads); });
      });
}

// An operator, and the length of what it writes to each row of `held_out`.
struct BoundOperator {
  std::unique_ptr<Operator> op;
  Index held_out_length;

  ConstVectors validate_vectors(const py::array& array) const {
    const auto vectors = as_vectors_of_length(array, op->size());
    require(vectors.rows > 0 && vectors.rows % op->n_folds() == 0,
            "every fold needs the same number of vectors");
    return vectors;
  }
};

std::pair<FoldAssignments, Index> as_assignments(const py::array& array, Index n_rows) {
  const auto values = as_span<const std::int32_t>(array);
  const auto assignments = as_vectors<const std::int32_t>(array);
  require(assignments.rows > 0 && assignments.cols == n_rows,
          "the fold assignments have the wrong shape");
  const Index max_index = *std::max_element(values.begin(), values.end());
  require(max_index < n_rows, "a fold assignment is out of range");
  return {assignments, std::max<Index>(max_index, -1) + 2};
}

py::array make_zeros(std::vector<Index> shape) {
  return py::module_::import("numpy").attr("zeros")(py::tuple(py::cast(shape)));
}

// The array's last axis as columns, and all the others as rows.
Vectors flatten_array(const py::array& array) {
  const Index cols = array.shape(array.ndim() - 1);
  return {as_span<double>(array).data, array.size() / cols, cols, cols};
}

py::tuple apply(BoundOperator& bound, const py::array& array, int n_threads) {
  const auto in = bound.validate_vectors(array);
  const py::array held_out_array = make_zeros({in.rows, bound.held_out_length});
  const Vectors held_out = flatten_array(held_out_array);
  const auto fill = [&](Vectors out) {
    project_and_apply(*bound.op, in, out, held_out, n_threads);
  };
  return py::make_tuple(compute_matrix(in.rows, in.cols, n_threads, fill), held_out_array);
}

py::tuple solve_krylov(BoundOperator& bound, const py::array& start_array, Index n_components,
                       Index n_products, bool is_dual, bool is_conjugate_gradient,
                       double kernel_error, const py::array& square_array,
                       const py::array& norm_array, int n_threads,
                       const std::function<void()>& on_step) {
  require_threads(n_threads);
  const auto starts = bound.validate_vectors(start_array);
  const auto squares = as_span<const double>(square_array);
  const auto norms = as_span<const double>(norm_array);
  require(0 < n_components && n_components <= n_products && n_products < (1 << 16),
          "the numbers of components and products are out of range");
  require(is_dual || (squares.size == starts.cols && norms.size == starts.rows),
          "column squares or response norms have the wrong shape");
  const Index n = starts.rows, depth = n_products + 1;
  const py::array arrays[] = {make_zeros({n, depth, starts.cols}),
                              make_zeros({n, depth, bound.held_out_length}),
                              make_zeros({n, n_components, n_components}),
                              make_zeros({n, n_components, depth}),
                              make_zeros({n, n_components}),
                              make_zeros({n, n_components + 1})};
  const Vectors basis = flatten_array(arrays[0]), held_out = flatten_array(arrays[1]),
                directions = flatten_array(arrays[2]), images = flatten_array(arrays[3]),
                steps = flatten_array(arrays[4]), residuals = flatten_array(arrays[5]);
  std::vector<Index> counts(n);
  {
    py::gil_scoped_release released;
    const auto matrices = run_lanczos(*bound.op, starts, basis, held_out, n_threads, on_step);
    const double work = 4.0 * n * n_components * (starts.cols + 4 * n_components);
    parallel_for(n, choose_thread_count(work, n_threads), [&](Index c, int) {
      if (!std::isfinite(matrices[c].off_diagonal.back()))
        throw std::domain_error(
            "the fit overflowed: the data or the kernel's values are too large");
      counts[c] = solve_path(
          matrices[c], read_only(basis.row_range(c * depth, depth)),
          {is_dual, is_conjugate_gradient}, {kernel_error, squares.data, is_dual ? 0 : norms[c]},
          {directions.row_range(c * n_components, n_components),
           images.row_range(c * n_components, n_components), steps.row(c), residuals.row(c)});
    });
  }
  return py::make_tuple(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4], arrays[5], counts);
}

// The basis, its held-out values, and each start's diagonal and off-diagonal (zero past its end).
py::tuple tridiagonalize(BoundOperator& bound, const py::array& start_array, Index n_steps,
                         int n_threads) {
  require_threads(n_threads);
  const auto starts = bound.validate_vectors(start_array);
  require(0 < n_steps && n_steps <= starts.cols, "the number of steps is out of range");
  const Index n = starts.rows;
  const py::array arrays[] = {make_zeros({n, n_steps + 1, starts.cols}),
                              make_zeros({n, n_steps + 1, bound.held_out_length}),
                              make_zeros({n, n_steps}), make_zeros({n, n_steps})};
  const Vectors basis = flatten_array(arrays[0]), held_out = flatten_array(arrays[1]),
                diagonals = flatten_array(arrays[2]), off_diagonals = flatten_array(arrays[3]);
  {
    py::gil_scoped_release released;
    const auto matrices = run_lanczos(*bound.op, starts, basis, held_out, n_threads, {});
    for (Index c = 0; c < n; ++c) {
      std::copy(matrices[c].diagonal.begin(), matrices[c].diagonal.end(), diagonals.row(c));
      std::copy(matrices[c].off_diagonal.begin() + 1, matrices[c].off_diagonal.end(),
                off_diagonals.row(c));
    }
  }
  return py::make_tuple(arrays[0], arrays[1], arrays[2], arrays[3]);
}

// For each fold, subtract_projection() of its block onto the first `basis_size` of its vectors.
py::array subtract_projections(const py::array& basis_array, Index basis_size,
                               const py::array& block_array, int n_threads) {
  require_threads(n_threads);
  require(basis_array.ndim() == 3 && block_array.ndim() == 3 && block_array.size() > 0 &&
              basis_array.shape(0) == block_array.shape(0) &&
              basis_array.shape(2) == block_array.shape(2),
          "the bases and blocks differ in shape");
  const Index n_folds = basis_array.shape(0), capacity = basis_array.shape(1),
              block_size = block_array.shape(1);
  require(0 < basis_size && basis_size <= capacity, "basis_size is out of range");
  const py::array result = make_zeros({n_folds, block_size, basis_size});
  const Vectors bases = flatten_array(basis_array), blocks = flatten_array(block_array),
                overlaps = flatten_array(result);
  {
    py::gil_scoped_release released;
    n_threads = choose_thread_count(1.0 * n_folds * basis_size * bases.cols, n_threads);
    parallel_for(n_folds, n_threads, [&](Index fold, int) {
      subtract_projection(read_only(bases.row_range(fold * capacity, basis_size)),
                          blocks.row_range(fold * block_size, block_size),
                          overlaps.row_range(fold * block_size, block_size));
    });
  }
  return result;
}

py::tuple run_joint_pls(BoundOperator& bound, const py::array& scale_array,
                        const py::array& square_array, const py::array& cross_array,
                        const py::array& response_array, Index count, Index max_iterations,
                        double tolerance, int n_threads) {
  require_threads(n_threads);
  const auto scales = as_span<const double>(scale_array);
  const auto squares = as_span<const double>(square_array);
  const auto response_squares = as_span<const double>(response_array);
  const auto cross = as_vectors<double>(cross_array);
  const Index size = bound.op->size();
  require(bound.op->n_folds() == 1 && bound.held_out_length == 1, "the operator has held-out rows");
  require(scales.size == size && squares.size == size && cross.cols == size && cross.rows > 0 &&
              response_squares.size == cross.rows && 0 < count && count <= size,
          "the arrays differ in shape");
  const py::array arrays[] = {make_zeros({count, size}), make_zeros({count, size}),
                              make_zeros({count, size}), make_zeros({count, cross.rows})};
  const JointComponents out{flatten_array(arrays[0]), flatten_array(arrays[1]),
                            flatten_array(arrays[2]), flatten_array(arrays[3])};
  JointOutcome outcome;
  {
    py::gil_scoped_release released;
    outcome = fit_joint_pls({*bound.op, scales.data, squares.data, cross, response_squares.data,
                             max_iterations, tolerance},
                            out, n_threads);
  }
  return py::make_tuple(arrays[0], arrays[1], arrays[2], arrays[3], outcome.iterations,
                        outcome.responses_exhausted);
}

py::array run_deflated_scores(const py::array& response_array, const py::array& score_array,
                              const py::array& loading_array, const py::array& projection_array,
                              int n_threads) {
  const auto responses = as_vectors<const double>(response_array);
  const auto scores = as_vectors_of_length(score_array, responses.cols);
  const auto loadings = as_vectors_of_length(loading_array, responses.rows);
  const auto projections = as_vectors_of_length(projection_array, responses.rows);
  require(loadings.rows == scores.rows && projections.rows == scores.rows,
          "the arrays differ in shape");
  return compute_matrix(scores.rows, scores.cols, n_threads, [&](Vectors out) {
    compute_deflated_scores(responses, scores, loadings, projections, out, n_threads);
  });
}

}  // namespace

void register_regression(py::module_ module) {
  register_kernels(module);
  register_rows(module);
  module.attr("TRAINING") = kTraining;
  module.attr("UNUSED") = kUnused;
  py::class_<BoundOperator>(module, "Operator")
      .def("apply", apply)
      .def("solve_krylov", solve_krylov)
      .def("tridiagonalize", tridiagonalize)
      .def("fit_joint_pls", run_joint_pls);
  module.def("subtract_projections", subtract_projections);
  module.def("compute_deflated_scores", run_deflated_scores);
  module.def(
      "build_matrix_operator",
      [](SymmetricMatrix& matrix, const py::array& assignment_array, bool center,
         const py::array& root_array) {
        const auto [assignments, held_out_length] = as_assignments(assignment_array, matrix.size());
        return BoundOperator{std::make_unique<FoldedMatrix>(matrix, assignments, center,
                                                            as_weights(root_array, matrix.size())),
                             held_out_length};
      },
      py::keep_alive<0, 1>(), py::keep_alive<0, 2>(), py::keep_alive<0, 4>());
  module.def(
      "build_per_fold_operator",
      [](const py::tuple& matrix_tuple) {
        std::vector<SymmetricMatrix*> matrices;
        for (const auto& item : matrix_tuple) {
          require(py::isinstance<SymmetricMatrix>(item), "every item must be a SymmetricMatrix");
          matrices.push_back(item.cast<SymmetricMatrix*>());
          require(matrices.back()->size() == matrices[0]->size(), "the matrices differ in size");
        }
        require(!matrices.empty(), "there are no matrices");
        return BoundOperator{std::make_unique<PerFoldMatrices>(matrices), 1};
      },
      py::keep_alive<0, 1>());
  module.def(
      "build_row_operator",
      [](const Rows& rows, const py::array& assignment_array, const py::array& mean_array,
         const py::array& weight_array) {
        const auto [assignments, held_out_length] = as_assignments(assignment_array, rows.count());
        const auto means = as_vectors_of_length(mean_array, rows.width());
        require(means.rows == assignments.rows, "every fold needs its means");
        return BoundOperator{std::make_unique<FoldedRows>(rows, assignments, means,
                                                          as_weights(weight_array, rows.count())),
                             held_out_length};
      },
      py::keep_alive<0, 1>(), py::keep_alive<0, 2>(), py::keep_alive<0, 3>(),
      py::keep_alive<0, 4>());
  module.def(
      "build_look_ahead_operator",
      [](const Rows& rows, const py::array& mean_array, const py::array& square_array,
         const py::array& weight_array) {
        const auto means = as_span<const double>(mean_array),
                   squares = as_span<const double>(square_array);
        require(has_short_columns(rows), "the columns are not contiguous, or too long");
        require(means.size == rows.width() && squares.size == rows.width(),
                "every column needs its mean and its sum of squares");
        return BoundOperator{
            std::make_unique<LookAheadColumns>(rows, means.data, squares.data,
                                               as_weights(weight_array, rows.count())),
            1};
      },
      py::keep_alive<0, 1>(), py::keep_alive<0, 2>(), py::keep_alive<0, 3>(),
      py::keep_alive<0, 4>());
}

}  // namespace specfast::bindings
