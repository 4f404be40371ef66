#include "bindings/arrays.hpp"

#include <algorithm>
#include <optional>

#include "text/rows.hpp"

namespace specfast::bindings {
namespace {

using text::RowParser;

// Below this size, handing the GIL to another thread costs more than parsing.
constexpr std::size_t kMinGilReleaseBytes = 1 << 14;

RowParser create_parser(char separator, bool has_decimal_comma, Index cell_count,
                        std::vector<Index> feature_cells, Index time_cell,
                        std::vector<Index> key_cells) {
  const auto is_cell = [&](Index cell) { return 0 <= cell && cell < cell_count; };
  require(cell_count > 0 && time_cell < cell_count &&
              std::all_of(feature_cells.begin(), feature_cells.end(), is_cell) &&
              std::all_of(key_cells.begin(), key_cells.end(), is_cell),
          "a cell index is out of range");
  require(separator != '\n', "the separator is a newline");
  return RowParser({separator, has_decimal_comma, cell_count, std::move(feature_cells), time_cell,
                    std::move(key_cells)});
}

std::pair<Index, bool> parse_rows(const RowParser& parser, const py::bytes& data,
                                  const py::array& frame_array, const py::array& time_array,
                                  const py::array& key_array, const py::array& offset_array) {
  const std::string_view lines = data;
  const auto frames = as_span<double>(frame_array);
  const auto times = as_span<double>(time_array);
  const auto keys = as_span<std::int64_t>(key_array);
  const auto offsets = as_span<std::int64_t>(offset_array);
  const auto& format = parser.get_format();
  require(lines.empty() || lines.back() == '\n', "the text does not end with a newline");
  require(frames.size == offsets.size * static_cast<Index>(format.feature_cells.size()) &&
              (format.time_cell < 0 || times.size == offsets.size) &&
              (format.key_cells.empty() || keys.size == offsets.size),
          "the output arrays have different row counts");
  std::optional<py::gil_scoped_release> released;
  if (lines.size() >= kMinGilReleaseBytes) released.emplace();
  const auto result =
      parser.parse(lines, {offsets.size, frames.data, times.data, keys.data, offsets.data});
  return {result.row_count, result.is_finite};
}

}  // namespace

void register_text(py::module_ module) {
  module.attr("KEY_MODULUS") = text::kKeyModulus;
  py::class_<RowParser>(module, "RowParser")
      .def(py::init(&create_parser))
      .def("parse", &parse_rows);
}

}  // namespace specfast::bindings
