// Parses lines of delimited numbers. The caller has removed headers and comment lines.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::text {

// The key of a row is its run cells, read as one base-256 integer, modulo this prime.
constexpr std::uint64_t kKeyModulus = (std::uint64_t{1} << 55) - 55;

struct RowFormat {
  char separator;  // A space means any sequence of spaces and tabs.
  bool has_decimal_comma;
  Index cell_count;
  // Indices of cells, each below `cell_count`.
  std::vector<Index> feature_cells;
  Index time_cell;  // Negative if there is none.
  std::vector<Index> key_cells;
};

// Outputs with one entry per row, and `feature_cells.size()` entries per row in `frames`.
struct RowBuffers {
  Index capacity;
  double* frames;
  double* times;
  std::int64_t* keys;
  std::int64_t* line_offsets;
};

struct ParseResult {
  Index row_count;  // Negative if a line is neither blank nor a well-formed row.
  bool is_finite;   // Whether every feature is finite.
};

class RowParser {
 public:
  explicit RowParser(RowFormat format);

  const RowFormat& get_format() const { return format_; }

  // `text` must end with a newline. Thread-safe.
  ParseResult parse(std::string_view text, const RowBuffers& output) const;

 private:
  enum CellUse : std::uint8_t { kNumber = 1, kKey = 2 };

  const char* parse_line(const char* cursor, const char* end, double* values,
                         std::uint64_t& key) const;

  RowFormat format_;
  std::vector<std::uint8_t> cell_uses_;
};

}  // namespace specfast::text
