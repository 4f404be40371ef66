#include "bindings/arrays.hpp"

#include <system_error>

#include "molecules/assembly.hpp"
#include "molecules/distances.hpp"
#include "molecules/gromacs.hpp"
#include "molecules/superpose.hpp"
#include "molecules/torsions.hpp"
#include "molecules/whole.hpp"

namespace specfast::bindings {
namespace {

using namespace molecules;
using Indices = Span<const std::int32_t>;

template <class T>
MatrixView<T> as_rows(const py::array& array) {
  const auto view = as_matrix<T>(array);
  require(view.col_stride == 1 || view.rows == 0, "an array's rows are not contiguous");
  return view;
}

template <class T>
MatrixView<T> as_output(const py::array& array, Index rows, Index cols) {
  const auto view = as_rows<T>(array);
  require(view.rows == rows && view.cols == cols, "an output has the wrong shape");
  return view;
}

MatrixView<const float> as_boxes(const py::array& array, Index frame_count) {
  const auto boxes = as_rows<const float>(array);
  require(boxes.cols == 9 && (boxes.rows == 0 || boxes.rows == frame_count),
          "boxes must have one box per frame, or none");
  return boxes;
}

// Indices in [0, limit), in a positive number of tuples.
Indices as_indices(const py::array& array, Index limit, Index tuple_size = 1) {
  const auto indices = as_span<const std::int32_t>(array);
  require(indices.size > 0 && indices.size % tuple_size == 0, "an index array has the wrong size");
  for (const Index index : indices) require(index >= 0 && index < limit, "index out of range");
  return indices;
}

template <class Record>
std::vector<Record> to_records(Indices fields) {
  std::vector<Record> records;
  for (Index i = 0; i < fields.size; i += 3) {
    records.push_back({fields[i], fields[i + 1], fields[i + 2]});
  }
  return records;
}

bool is_increasing(Indices indices) {
  return std::adjacent_find(indices.begin(), indices.end(), std::greater_equal()) == indices.end();
}

using GroupArrays = std::tuple<py::array, py::array, py::array>;

AtomGroups as_groups(const GroupArrays& arrays, Index atom_count) {
  const auto atoms = as_indices(std::get<0>(arrays), atom_count);
  const auto starts = as_indices(std::get<1>(arrays), atoms.size + 1);
  const auto bodies = as_span<const std::int32_t>(std::get<2>(arrays));
  require(is_increasing(starts) && starts.size == bodies.size + 1, "invalid group boundaries");
  return {atoms, starts, bodies};
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

using FileFields = std::tuple<std::string, bool, int>;

GromacsFile as_file(const FileFields& fields) {
  const auto& [path, is_trr, atom_count] = fields;
  require(atom_count > 0, "atom_count must be positive");
  return {path, is_trr, atom_count};
}

// Calls `read` without the GIL, and raises a failed system call as OSError.
template <class Read>
auto run_file_read(const GromacsFile& file, const Read& read) {
  try {
    py::gil_scoped_release released;
    return read();
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, file.path.c_str());
    throw py::error_already_set();
  }
}

void require_threads(int n_threads) { require(n_threads > 0, "n_threads must be positive"); }

py::tuple bind_scan_frames(const FileFields& fields, Index begin, Index end, bool should_search) {
  const GromacsFile file = as_file(fields);
  require(begin >= 0 && end >> 62 == 0, "invalid byte range");
  const FrameScan scan =
      run_file_read(file, [&] { return scan_frames(file, begin, end, should_search); });
  const py::array times =
      scan.has_double_times
          ? py::array(to_array(scan.times))
          : py::array(to_array(std::vector<float>(scan.times.begin(), scan.times.end())));
  return py::make_tuple(to_array(scan.offsets), times, scan.first_offset, scan.next_offset,
                        static_cast<int>(scan.status), scan.atom_count);
}

Index bind_decode_frames(const FileFields& fields, const py::array& offset_array,
                         const py::array& atom_array, const py::array& xyz_array,
                         const py::array& box_array) {
  const GromacsFile file = as_file(fields);
  const auto offsets = as_span<const std::int64_t>(offset_array);
  for (const auto offset : offsets) require(offset >= 0 && offset >> 62 == 0, "invalid offset");
  const auto atoms = as_indices(atom_array, file.atom_count);
  require(is_increasing(atoms), "atoms must be increasing");
  const auto xyz = as_output<float>(xyz_array, offsets.size, 3 * atoms.size);
  const auto boxes = as_output<float>(box_array, offsets.size, 9);
  return run_file_read(file, [&] { return decode_frames(file, offsets, atoms, xyz, boxes); });
}

std::pair<Index, Index> bind_make_whole(const py::array& xyz_array, const py::array& box_array,
                                        const py::array& edge_array, float max_bond_length) {
  const auto xyz = as_rows<float>(xyz_array);
  const auto boxes = as_boxes(box_array, xyz.rows);
  const auto edges = to_records<TreeEdge>(as_indices(edge_array, xyz.cols / 3, 3));
  py::gil_scoped_release released;
  const auto broken = make_whole(xyz, boxes, {edges.data(), Index(edges.size())}, max_bond_length);
  return {broken.frame, broken.edge};
}

void bind_assemble_complexes(const py::array& xyz_array, const py::array& box_array,
                             const py::array& atom_array, const py::array& range_array,
                             Index chain_count) {
  const auto xyz = as_rows<float>(xyz_array);
  const auto boxes = as_boxes(box_array, xyz.rows);
  const auto atoms = as_indices(atom_array, xyz.cols / 3);
  const auto ranges = to_records<MoleculeRange>(as_indices(range_array, atoms.size + 1, 3));
  for (const auto& range : ranges) {
    require(range.begin < range.heavy_end && range.heavy_end <= range.end, "invalid atom range");
  }
  const Index count = ranges.size();
  require(chain_count > 0 && chain_count <= count, "chain_count out of range");
  py::gil_scoped_release released;
  assemble_complexes(xyz, boxes, atoms, {ranges.data(), count}, chain_count);
}

void bind_compute_torsions(const py::array& xyz_array, const py::array& atom_array,
                           const py::array& angle_array, int n_threads) {
  const auto xyz = as_rows<const float>(xyz_array);
  const auto atoms = as_indices(atom_array, xyz.cols / 3, 4);
  const auto angles = as_output<float>(angle_array, xyz.rows, atoms.size / 4);
  require_threads(n_threads);
  py::gil_scoped_release released;
  compute_torsions(xyz, atoms, angles, n_threads);
}

void bind_compute_distances(const py::array& xyz_array, const py::array& box_array,
                            const GroupArrays& group_arrays, const py::array& pair_array,
                            float contact_radius, const py::array& out_array, int n_threads) {
  const auto xyz = as_rows<const float>(xyz_array);
  const auto boxes = as_boxes(box_array, xyz.rows);
  const auto groups = as_groups(group_arrays, xyz.cols / 3);
  const auto pairs = as_indices(pair_array, groups.bodies.size, 2);
  const auto out = as_output<float>(out_array, xyz.rows, pairs.size / 2);
  require_threads(n_threads);
  py::gil_scoped_release released;
  compute_distances(xyz, boxes, groups, pairs, contact_radius, out, n_threads);
}

py::array bind_find_close_pairs(const py::array& xyz_array, const py::array& box_array,
                                const GroupArrays& group_arrays, Index source_count, float cutoff,
                                int n_threads) {
  const auto xyz = as_rows<const float>(xyz_array);
  const auto boxes = as_boxes(box_array, xyz.rows);
  const auto groups = as_groups(group_arrays, xyz.cols / 3);
  require_threads(n_threads);
  return to_array([&] {
    py::gil_scoped_release released;
    return find_close_pairs(xyz, boxes, groups, source_count, cutoff, n_threads);
  }());
}

template <class T>
void bind_superpose_frames(const py::array& frame_array, const py::array& reference_array,
                           const py::array& weight_array, const py::array& aligned_array,
                           const py::array& deviation_array, int n_threads) {
  const auto frames = as_rows<const T>(frame_array);
  const auto reference = as_span<const double>(reference_array);
  const auto weights = as_span<const double>(weight_array);
  require(weights.size > 0 && reference.size == 3 * weights.size && frames.cols == reference.size,
          "frames, reference and weights differ in their atoms");
  const auto aligned = as_output<T>(aligned_array, frames.rows, frames.cols);
  const auto deviations = as_span<double>(deviation_array);
  require(deviations.size == frames.rows, "an output has the wrong shape");
  require_threads(n_threads);
  py::gil_scoped_release released;
  superpose_frames(frames, reference, weights, aligned, deviations, n_threads);
}

}  // namespace

void register_molecules(py::module_ module) {
  module.def("scan_frames", bind_scan_frames);
  module.def("decode_frames", bind_decode_frames);
  module.def("make_whole", bind_make_whole);
  module.def("assemble_complexes", bind_assemble_complexes);
  module.def("compute_torsions", bind_compute_torsions);
  module.def("compute_distances", bind_compute_distances);
  module.def("find_close_pairs", bind_find_close_pairs);
  module.def("superpose_frames", [](const py::array& frames, const py::array& reference,
                                    const py::array& weights, const py::array& aligned,
                                    const py::array& deviations, int n_threads) {
    const auto run =
        holds<float>(frames) ? bind_superpose_frames<float> : bind_superpose_frames<double>;
    run(frames, reference, weights, aligned, deviations, n_threads);
  });
}

}  // namespace specfast::bindings
