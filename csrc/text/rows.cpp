#include "text/rows.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#ifndef __cpp_lib_to_chars
#include <locale.h>
#include <stdlib.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif
#endif

namespace specfast::text {
namespace {

// A decimal integer of up to this many digits, and a power of ten up to this one, are exact
// doubles.
constexpr Index kMaxExactDigits = 15;
constexpr double kPowersOfTen[kMaxExactDigits + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

bool is_digit(char character) { return static_cast<unsigned char>(character - '0') < 10; }

const char* convert_with_library(const char* begin, const char* end, double& value) {
#ifdef __cpp_lib_to_chars
  const auto result = std::from_chars(begin, end, value);
  return result.ec == std::errc() ? result.ptr : nullptr;
#else
  // libc++ has no floating-point from_chars before LLVM 20. strtod skips leading whitespace.
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  if (begin == end || *begin <= ' ') return nullptr;
  char* stop;
  value = strtod_l(begin, &stop, c_locale);
  return stop == begin ? nullptr : stop;
#endif
}

// Returns the end of the number at `begin`, or null. The text ends with a newline before `end`.
const char* parse_number(const char* begin, const char* end, char decimal_mark, double& value) {
  const bool is_negative = *begin == '-';
  const char* const digits = begin + (is_negative || *begin == '+');
  const char* cursor = digits;
  std::uint64_t mantissa = 0;
  for (; is_digit(*cursor); ++cursor) mantissa = 10 * mantissa + (*cursor - '0');
  const Index integer_digits = cursor - digits;
  Index decimals = 0;
  if (*cursor == decimal_mark) {
    const char* const fraction = ++cursor;
    for (; is_digit(*cursor); ++cursor) mantissa = 10 * mantissa + (*cursor - '0');
    decimals = cursor - fraction;
  }
  const Index digit_count = integer_digits + decimals;
  if (digit_count > 0 && digit_count <= kMaxExactDigits && (*cursor | 0x20) != 'e') {
    // Fixed-point output, for which one division of exact operands is correctly rounded.
    value = static_cast<double>(static_cast<std::int64_t>(mantissa)) / kPowersOfTen[decimals];
  } else if (*digits == '-' || *digits == '+') {
    return nullptr;
  } else if (decimal_mark == '.') {
    cursor = convert_with_library(digits, end, value);
  } else {
    while (is_digit(*cursor) || (*cursor | 0x20) == 'e' || *cursor == '+' || *cursor == '-')
      ++cursor;
    std::string copy(digits, cursor);
    std::replace(copy.begin(), copy.end(), decimal_mark, '.');
    const char* const copy_end = copy.data() + copy.size();
    if (convert_with_library(copy.data(), copy_end, value) != copy_end) return nullptr;
  }
  value = std::copysign(value, is_negative ? -1.0 : 1.0);
  return cursor;
}

}  // namespace

RowParser::RowParser(RowFormat format)
    : format_(std::move(format)), cell_uses_(format_.cell_count) {
  for (const Index cell : format_.feature_cells) cell_uses_[cell] |= kNumber;
  if (format_.time_cell >= 0) cell_uses_[format_.time_cell] |= kNumber;
  for (const Index cell : format_.key_cells) cell_uses_[cell] |= kKey;
}

// Stores each numeric cell in `values`. Returns the line's newline, or null if it is malformed.
const char* RowParser::parse_line(const char* cursor, const char* end, double* values,
                                  std::uint64_t& key) const {
  const char separator = format_.separator;
  const char decimal_mark = format_.has_decimal_comma ? ',' : '.';
  const char padding = separator == '\t' ? ' ' : '\t';
  const auto skip_padding = [&] {
    while (*cursor == ' ' || *cursor == padding) ++cursor;
  };
  for (Index cell = 0; cell < format_.cell_count; ++cell) {
    const char* const previous_end = cursor;
    skip_padding();
    if (separator == ' ') {
      if (*cursor == '\n' || (cell > 0 && cursor == previous_end)) return nullptr;
    } else if (cell > 0) {
      if (*cursor++ != separator) return nullptr;
      skip_padding();
    }
    const bool is_quoted = *cursor == '"';
    cursor += is_quoted;
    const char* const begin = cursor;
    if (cell_uses_[cell] & kNumber) {
      cursor = parse_number(cursor, end, decimal_mark, values[cell]);
      if (!cursor) return nullptr;
    } else {
      const char delimiter = is_quoted ? '"' : separator;
      const char other_delimiter = delimiter == ' ' ? '\t' : delimiter;
      while (*cursor != delimiter && *cursor != other_delimiter && *cursor != '\n') ++cursor;
    }
    if (cell_uses_[cell] & kKey) {
      for (const char* byte = begin; byte < cursor; ++byte) {
        const auto code = static_cast<std::uint8_t>(*byte);
        if (code > ' ') key = (key << 8 | code) % kKeyModulus;
      }
      key = (key << 8) % kKeyModulus;
    }
    if (is_quoted && *cursor++ != '"') return nullptr;
  }
  skip_padding();
  if (*cursor == '#' && cursor[-1] == ' ') cursor = std::find(cursor, end, '\n');
  return *cursor == '\n' ? cursor : nullptr;
}

ParseResult RowParser::parse(std::string_view text, const RowBuffers& output) const {
  const char* const end = text.data() + text.size();
  std::vector<double> values(format_.cell_count);
  double* frame_value = output.frames;
  Index row = 0;
  bool is_finite = true;
  Index line = 0;
  for (const char* cursor = text.data(); cursor < end; ++cursor, ++line) {
    const char* first = cursor;
    while (*first == ' ' || *first == '\t') ++first;
    if (*first == '\n') {
      cursor = first;
      continue;
    }
    std::uint64_t key = 0;
    cursor = parse_line(cursor, end, values.data(), key);
    if (!cursor || row == output.capacity) return {-1, false};
    for (const Index cell : format_.feature_cells) {
      is_finite &= std::isfinite(*frame_value++ = values[cell]);
    }
    if (format_.time_cell >= 0) output.times[row] = values[format_.time_cell];
    if (!format_.key_cells.empty()) output.keys[row] = static_cast<std::int64_t>(key);
    output.line_offsets[row++] = line;
  }
  return {row, is_finite};
}

}  // namespace specfast::text
