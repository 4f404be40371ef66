// A batch is a range of the stream of all frames: consecutive trajectories, borrowed in place.
// Its first piece may continue a trajectory of the batch before, repeating a few frames of it.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::oom {

enum class Element { kI8, kI16, kI32, kI64, kU8, kU16, kU32, kF32, kF64 };

struct Piece {
  const void* data;
  Index length;
  Index row_stride, col_stride;  // in elements
  Index offset;                  // of its first row among the batch's rows
  Element element;
};

// Where a batch lies in the stream.
struct StreamPosition {
  Index ordinal = 0;      // of the first piece's trajectory
  Index first_frame = 0;  // of the first piece, within its trajectory
  Index overlap = 0;      // leading rows that the batch before held too
  Index position = 0;     // of the first row, among all frames
};

struct Batch {
  std::vector<Piece> pieces;
  Index rows = 0, width = 0;
  StreamPosition start;

  // Calls visit(piece, first, count) for the parts of the batch's rows [begin, end).
  template <class Visit>
  void for_rows(Index begin, Index end, Visit visit) const {
    auto piece = std::partition_point(pieces.begin(), pieces.end(), [begin](const Piece& p) {
      return p.offset + p.length <= begin;
    });
    for (; piece != pieces.end() && piece->offset < end; ++piece) {
      const Index first = std::max<Index>(begin - piece->offset, 0);
      visit(*piece, first, std::min(end - piece->offset, piece->length) - first);
    }
  }
};

// These call visit with the piece's data as a typed pointer.
template <class Visit>
auto with_frames(const Piece& piece, Visit visit) {
  if (piece.element == Element::kF32) return visit(static_cast<const float*>(piece.data));
  if (piece.element == Element::kF64) return visit(static_cast<const double*>(piece.data));
  throw std::invalid_argument("frames must be float32 or float64");
}

template <class Visit>
auto with_labels(const Piece& piece, Visit visit) {
  switch (piece.element) {
    case Element::kI8:
      return visit(static_cast<const std::int8_t*>(piece.data));
    case Element::kI16:
      return visit(static_cast<const std::int16_t*>(piece.data));
    case Element::kI32:
      return visit(static_cast<const std::int32_t*>(piece.data));
    case Element::kI64:
      return visit(static_cast<const std::int64_t*>(piece.data));
    case Element::kU8:
      return visit(static_cast<const std::uint8_t*>(piece.data));
    case Element::kU16:
      return visit(static_cast<const std::uint16_t*>(piece.data));
    case Element::kU32:
      return visit(static_cast<const std::uint32_t*>(piece.data));
    default:
      throw std::invalid_argument("labels must be integers");
  }
}

// The first of the batch's rows that holds NaN or infinity.
std::optional<Index> find_nonfinite_row(const Batch& batch, int n_threads);

// Copies all rows into `out` (rows, width).
template <class T>
void copy_frames(const Batch& batch, T* out);

}  // namespace specfast::oom
