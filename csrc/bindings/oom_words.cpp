#include "bindings/oom_words.hpp"

#include <mutex>

#include "bindings/oom_arguments.hpp"
#include "bindings/oom_batch.hpp"
#include "oom/counting/pair_matrix.hpp"
#include "oom/counting/word_counter.hpp"
#include "oom/counting/word_index.hpp"
#include "oom/reductions/word_weights.hpp"

namespace specfast::bindings {
namespace {

using oom::Code;
using oom::PairMatrix;

template <class Call>
auto without_gil(Call call) {
  py::gil_scoped_release unlocked;
  return call();
}

py::tuple to_arrays(oom::CountTable&& table) {
  const Index size = table.size();
  return py::make_tuple(to_array(std::move(table.rows), {size, table.width}),
                        to_array(std::move(table.counts), {size}));
}

void write_word_weights(const HeldBatch& batch, const py::array& states, const py::array& ngrams,
                        const WindowTuple& tuple, const py::array& left, const OptionalArray& right,
                        const py::array& weights, int n_threads) {
  const auto windows = as_windows(tuple);
  const auto table = as_contiguous_matrix<Code>(ngrams);
  require(table.cols == windows.order, "the n-grams are for another order");
  const oom::NgramCoefficients coefficients{as_span<const std::int64_t>(states), table,
                                            sized<const double>(left, table.rows + 1),
                                            sized<const double>(right, table.rows + 1)};
  double* out = sized<double>(weights, batch.rows);
  py::gil_scoped_release unlocked;
  oom::write_word_weights(batch, coefficients, windows, out, std::max(n_threads, 1));
}

py::tuple merge_equal_rows(const py::array& rows, const py::array& counts) {
  const auto table = as_contiguous_matrix<Code>(rows);
  require(1 <= table.cols && table.cols <= oom::WordTable::kMaxLength, "rows are too long");
  const double* first = sized<const double>(counts, table.rows);
  require(std::all_of(first, first + table.rows,
                      [](double count) { return count >= 0 && count <= 0x1p53; }),
          "a count is impossible");
  return to_arrays(without_gil([&] { return oom::merge_equal_rows(table, first); }));
}

py::tuple sort_words(const py::array& rows) {
  const auto table = as_contiguous_matrix<Code>(rows);
  require(table.cols > 0 && table.rows <= UINT32_MAX, "the words are empty, or too many");
  std::vector<Code> words(table.data, table.data + table.rows * table.cols);
  auto positions = without_gil([&] { return oom::sort_words(words, table.cols); });
  return py::make_tuple(to_array(std::move(words), {table.rows, table.cols}),
                        to_array(std::move(positions), {table.rows}));
}

py::object index_words(const std::vector<py::array>& arrays, Index n_states, Index max_words) {
  require(!arrays.empty() && 0 < n_states && n_states <= oom::kMaxStates && max_words < 1 << 30,
          "the lists or limits are out of range");
  std::vector<MatrixView<const Code>> lists;
  std::vector<py::array_t<std::uint32_t>> positions;
  std::vector<std::uint32_t*> outputs;
  for (const py::array& array : arrays) {
    const Index width = lists.emplace_back(as_matrix<const Code>(array)).cols;
    require(width == lists[0].cols && 1 <= width && width <= oom::kMaxOrder,
            "a list has the wrong width");
    outputs.push_back(positions.emplace_back(lists.back().rows).mutable_data());
  }
  auto words = without_gil([&] { return oom::index_words(lists, outputs, n_states, max_words); });
  if (!words) return py::none();
  const Index size = words->size() / lists[0].cols;
  return py::make_tuple(to_array(std::move(*words), {size, lists[0].cols}), positions);
}

// Its methods run without the GIL, so they need a mutex.
struct LockedCounter {
  LockedCounter(const std::vector<oom::Windows>& geometries, int n_threads)
      : counter(geometries, n_threads) {}

  template <class Call>
  auto run(Call call) {
    py::gil_scoped_release unlocked;
    const std::lock_guard lock(mutex);
    return call(counter);
  }

  oom::WordCounter counter;
  std::mutex mutex;
};

py::list take_counts(LockedCounter& self) {
  py::list all_counts;
  for (oom::LagCounts& lag_counts : self.run([](auto& counter) { return counter.take(); })) {
    const Index size = lag_counts.hashed.n_rows();
    py::array_t<Code> rows({size, Index{lag_counts.hashed.width()}});
    py::array_t<double> counts(size);
    const auto [first_row, first_count] = std::pair(rows.mutable_data(), counts.mutable_data());
    if (size > 0) {
      py::gil_scoped_release unlocked;
      lag_counts.hashed.take(first_row, first_count, self.counter.n_threads());
    }
    all_counts.append(py::make_tuple(py::make_tuple(rows, counts), std::move(lag_counts.dense)));
  }
  return all_counts;
}

py::array get_pairs(const py::object& owner) {
  const auto& counts = owner.cast<const oom::DenseCounts&>();
  const Index n = counts.n_ngrams() + 1;
  py::array_t<double> pairs({Index{2}, Index{oom::kJackknifeBlockCount}, n, n}, counts.pairs(),
                            owner);
  pairs.attr("setflags")(false);
  return pairs;
}

std::vector<PairMatrix> build_pair_matrices(const py::array& jackknife_blocks,
                                            const py::array& rows, const py::array& columns,
                                            const py::array& counts, Index side, int n_threads) {
  const auto values = as_span<const double>(counts);
  require(0 < side && side < 1 << 30 && values.size < Index{1} << 31, "a matrix is too large");
  const auto indices = [&](const py::array& array, Index bound) {
    const auto* first = sized<const std::uint32_t>(array, values.size);
    std::uint32_t highest = 0;
    for (Index i = 0; i < values.size; ++i) highest = std::max(highest, first[i]);
    require(highest < bound, "an index is out of range");
    return first;
  };
  const PairMatrix::Entries entries{values.size,
                                    indices(jackknife_blocks, oom::kJackknifeBlockCount),
                                    indices(rows, side), indices(columns, side), values.data};
  return without_gil([&] {
    return PairMatrix::build_per_block(entries, oom::kJackknifeBlockCount, side,
                                       std::max(n_threads, 1));
  });
}

// The tuple keeps them alive.
std::vector<const PairMatrix*> as_pair_matrices(const py::tuple& items) {
  require(0 < items.size() && items.size() <= oom::kJackknifeBlockCount,
          "there must be a matrix for each block");
  std::vector<const PairMatrix*> matrices;
  for (const py::handle item : items) {
    require(py::isinstance<PairMatrix>(item), "an item is not a matrix");
    matrices.push_back(item.cast<const PairMatrix*>());
    require(matrices.back()->side() == matrices[0]->side(), "the matrices differ in size");
  }
  return matrices;
}

// The arguments of a SciPy matrix, without the border.
py::tuple copy_compressed_rows(const PairMatrix& matrix) {
  const auto [starts, columns, counts] = matrix.rows();
  const Index size = starts[matrix.side()];
  using Indices = py::array_t<std::uint32_t>;
  return py::make_tuple(py::array_t<double>(size, counts), Indices(size, columns),
                        Indices(matrix.side() + 1, starts));
}

py::array multiply(const PairMatrix& matrix, const py::array& block, int n_threads) {
  const auto factor = as_matrix<const double>(block);
  require(factor.rows == matrix.side() + 1, "the block has the wrong number of rows");
  py::array_t<double> product({factor.rows, factor.cols});
  double* out = product.mutable_data();
  without_gil([&] { matrix.multiply(factor, out, std::clamp(n_threads, 1, 256)); });
  return product;
}

py::array multiply_left(const PairMatrix& matrix, const py::array& vector) {
  const double* factor = sized<const double>(vector, matrix.side() + 1);
  py::array_t<double> product(matrix.side() + 1);
  double* out = product.mutable_data();
  without_gil([&] { matrix.multiply_left(factor, out); });
  return product;
}

py::array project(const py::tuple& items, const py::array& left, const py::array& right,
                  int n_threads) {
  const auto matrices = as_pair_matrices(items);
  const auto first = as_matrix<const double>(left), second = as_matrix<const double>(right);
  require(first.rows == matrices[0]->side() + 1 && first.rows == second.rows,
          "a block has the wrong number of rows");
  py::array_t<double> products({static_cast<Index>(matrices.size()), first.cols, second.cols});
  double* out = products.mutable_data();
  without_gil([&] { PairMatrix::project(matrices, first, second, out, std::max(n_threads, 1)); });
  return products;
}

}  // namespace

void register_words(py::module_ module) {
  module.attr("MAX_STATES") = oom::kMaxStates;

  py::class_<LockedCounter>(module, "WordCounter")
      .def(py::init([](const std::vector<WindowTuple>& tuples, int n_threads) {
        std::vector<oom::Windows> geometries;
        for (const auto& tuple : tuples) geometries.push_back(as_windows(tuple));
        return std::make_unique<LockedCounter>(geometries, n_threads);
      }))
      .def("add",
           [](LockedCounter& self, const HeldBatch& batch) {
             self.run([&](auto& counter) { counter.add(batch); });
           })
      .def("labels",
           [](LockedCounter& self) {
             auto labels = self.run([](auto& counter) { return counter.encoder().labels(); });
             const Index n = labels.size();
             return to_array(std::move(labels), {n});
           })
      .def("take", take_counts);
  py::class_<oom::DenseCounts>(module, "DenseCounts")
      .def_property_readonly("n_states", &oom::DenseCounts::n_states)
      .def_property_readonly("order", &oom::DenseCounts::order)
      .def_property_readonly("pairs", get_pairs)
      .def("__add__",
           [](const oom::DenseCounts& first, const oom::DenseCounts& second) {
             require(first.n_states() == second.n_states() && first.order() == second.order(),
                     "the tables differ in size");
             return without_gil([&] { return std::make_unique<oom::DenseCounts>(first, second); });
           })
      .def("words", [](const oom::DenseCounts& counts) {
        return to_arrays(without_gil([&] { return counts.words(); }));
      });
  module.def("sort_words", sort_words);
  module.def("index_words", index_words);
  module.def("merge_equal_rows", merge_equal_rows);
  module.def("write_word_weights", write_word_weights);

  py::class_<PairMatrix>(module, "PairMatrix")
      .def_property_readonly("side", &PairMatrix::side)
      .def("transpose", &PairMatrix::transpose, py::call_guard<py::gil_scoped_release>())
      .def("copy_compressed_rows", copy_compressed_rows)
      .def("multiply_left", multiply_left)
      .def("multiply", multiply);
  module.def("build_pair_matrices", build_pair_matrices);
  module.def("sum_matrices", [](const py::tuple& items) {
    const auto matrices = as_pair_matrices(items);
    return without_gil([&] { return PairMatrix::sum(matrices); });
  });
  module.def("project_matrices", project);
}

}  // namespace specfast::bindings
