// Register tiles for the product of a matrix with interleaved vectors.

using regression::ConstVectors;
using regression::kInterleavedTileRows;
using regression::kInterleavedTileVectors;
using regression::PrefetchCursor;
using regression::Vectors;

constexpr int kWidth = kLanes<double>;

inline Index get_lane_count() { return kWidth; }

// kRows rows of the output from `first`, and kCount SIMD vectors of each.
template <int kRows, int kCount>
SPECFAST_INLINE void add_interleaved_tile(const ConstVectors& matrix, Index first,
                                          const ConstVectors& in, const Vectors& out,
                                          PrefetchCursor& cursor) {
  Vec<double> sums[kRows][kCount];
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kCount; ++i)
    sums[i / kCount][i % kCount] = load(out.row(first + i / kCount) + i % kCount * kWidth);
  const double *factors = matrix.row(first), *vectors = in.data;
  for (Index k = 0; k < matrix.cols; ++k, factors += matrix.col_stride, vectors += in.row_stride) {
    __builtin_prefetch(reinterpret_cast<const void*>(cursor.address += cursor.step), 0, 2);
    Vec<double> values[kCount];
#pragma GCC unroll 3
    for (int c = 0; c < kCount; ++c) values[c] = load(vectors + c * kWidth);
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const double factor = factors[r * matrix.row_stride];
#pragma GCC unroll 3
      for (int c = 0; c < kCount; ++c) sums[r][c] += values[c] * factor;
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kCount; ++i)
    store(out.row(first + i / kCount) + i % kCount * kWidth, sums[i / kCount][i % kCount]);
}

// Requires at most kCount SIMD vectors in each row of `in`.
template <int kCount = kInterleavedTileVectors>
void add_interleaved_group(const ConstVectors matrix, const ConstVectors in, const Vectors out,
                           PrefetchCursor& shared_cursor) {
  if constexpr (kCount > 1) {
    if (in.cols < kCount * kWidth)
      return add_interleaved_group<kCount - 1>(matrix, in, out, shared_cursor);
  }
  PrefetchCursor cursor = shared_cursor;
  Index first = 0;
  for (; first + kInterleavedTileRows <= matrix.rows; first += kInterleavedTileRows)
    add_interleaved_tile<kInterleavedTileRows, kCount>(matrix, first, in, out, cursor);
  for (; first < matrix.rows; ++first)
    add_interleaved_tile<1, kCount>(matrix, first, in, out, cursor);
  shared_cursor = cursor;
}
