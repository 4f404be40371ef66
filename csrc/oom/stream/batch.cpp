#include "oom/stream/batch.hpp"

#include <cmath>
#include <cstring>

#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

// Written on the bits so that it vectorizes: adding one to a full exponent carries into the sign.
template <class T>
bool all_finite(const T* values, Index count, Index stride) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  constexpr Bits kExponentOne = Bits{1} << (sizeof(T) == 8 ? 52 : 23);
  Bits carries = 0;
  const auto look = [&](const T* value) {
    Bits bits;
    std::memcpy(&bits, value, sizeof bits);
    carries |= (bits & ~kSign) + kExponentOne;
  };
  if (stride == 1) {
    for (Index i = 0; i < count; ++i) look(values + i);
  } else {
    for (Index i = 0; i < count; ++i) look(values + i * stride);
  }
  return !(carries & kSign);
}

template <class T>
bool all_finite(const T* first, const Piece& piece, Index count, Index width) {
  if (piece.col_stride == 1 && piece.row_stride == width)
    return all_finite(first, count * width, 1);
  bool finite = true;
  if (std::abs(piece.row_stride) < std::abs(piece.col_stride) || width < 8) {
    for (Index j = 0; j < width; ++j) {
      finite &= all_finite(first + j * piece.col_stride, count, piece.row_stride);
    }
  } else {
    for (Index i = 0; i < count; ++i) {
      finite &= all_finite(first + i * piece.row_stride, width, piece.col_stride);
    }
  }
  return finite;
}

}  // namespace

std::optional<Index> find_nonfinite_row(const Batch& batch, int n_threads) {
  const Index task_rows = ceil_div(1 << 18, batch.width);
  std::vector<Index> found(ceil_div(batch.rows, task_rows), batch.rows);
  parallel_for(found.size(), n_threads, [&](Index task, int) {
    batch.for_rows(task * task_rows, (task + 1) * task_rows,
                   [&](const Piece& piece, Index first, Index count) {
                     with_frames(piece, [&](auto data) {
                       if (all_finite(data + first * piece.row_stride, piece, count, batch.width))
                         return;
                       Index row = first;
                       while (row + 1 < first + count && all_finite(data + row * piece.row_stride,
                                                                    batch.width, piece.col_stride))
                         ++row;
                       found[task] = std::min(found[task], piece.offset + row);
                     });
                   });
  });
  for (const Index row : found) {
    if (row < batch.rows) return row;
  }
  return std::nullopt;
}

template <class T>
void copy_frames(const Batch& batch, T* out) {
  for (const Piece& piece : batch.pieces) {
    with_frames(piece, [&](auto data) {
      if (piece.col_stride == 1 && piece.row_stride == batch.width) {
        out = std::copy_n(data, piece.length * batch.width, out);
        return;
      }
      for (Index i = 0; i < piece.length; ++i) {
        for (Index j = 0; j < batch.width; ++j)
          *out++ = data[i * piece.row_stride + j * piece.col_stride];
      }
    });
  }
}

template void copy_frames(const Batch&, float*);
template void copy_frames(const Batch&, double*);

}  // namespace specfast::oom
