// Register tiles for the product of a row-major block with up to kMaxVectors vectors.

using regression::Block;
using regression::ConstVectors;
using regression::Shift;
using regression::Vectors;

constexpr int kWidth = kLanes<double>;
constexpr int kMaxVectors = kVectorRegisters == 32 ? 6 : 4;

template <class T>
SPECFAST_INLINE void prefetch_at(const T* at, Index prefetch_distance) {
  // The address may lie outside the array, so it is formed as an integer.
  const auto address = reinterpret_cast<std::uintptr_t>(at) + prefetch_distance * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

template <Shift::Kind kShift>
SPECFAST_INLINE Vec<double> subtract_shift(Vec<double> values, const double* shift, Index i,
                                           Index j) {
  if constexpr (kShift == Shift::kPerColumn) return values - load(shift + j);
  if constexpr (kShift == Shift::kPerRow) return values - shift[i];
  return values;
}

// One prefetch per cache line suffices, so callers with adjacent loads pass `should_prefetch`.
template <Shift::Kind kShift, class T>
SPECFAST_INLINE Vec<double> load_shifted(const T* at, Index prefetch_distance, const double* shift,
                                         Index i, Index j, bool should_prefetch = true) {
  if (should_prefetch) prefetch_at(at, prefetch_distance);
  return subtract_shift<kShift>(load_as<double>(at), shift, i, j);
}

// A row's last SIMD vector is aligned to the end of the row, so it may overlap the previous one.
// This zeroes the overlapping lanes.
SPECFAST_INLINE Vec<double> mask_overlap(Vec<double> values, Index length) {
  constexpr double kLaneIndices[] = {0, 1, 2, 3, 4, 5, 6, 7};
  return load(kLaneIndices) < static_cast<double>(kWidth - length % kWidth) ? Vec<double>{}
                                                                            : values;
}

// out[c][i] += Σⱼ block(i, j) in[c][j], for kRows rows from `first`.
template <int kRows, int kCount, Shift::Kind kShift, class T>
SPECFAST_INLINE void add_dot_tile(const Block<T>& block, Index first, ConstVectors in,
                                  Vectors out) {
  const T* rows = block.values.row(first);
  const Index pitch = block.values.row_stride, length = block.values.cols;
  Vec<double> sums[kRows][kCount] = {};
  const auto add_simd_vector = [&](Index j, bool is_last) __attribute__((always_inline)) {
    Vec<double> values[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r)
      values[r] = load_shifted<kShift>(rows + r * pitch + j, block.prefetch_distance,
                                       block.shift.values, first + r, j);
#pragma GCC unroll 6
    for (int c = 0; c < kCount; ++c) {
      const Vec<double> unmasked = load(in.row(c) + j),
                        factor = is_last ? mask_overlap(unmasked, length) : unmasked;
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r][c] += values[r] * factor;
    }
  };
  for (Index j = 0; j + kWidth <= length; j += kWidth) add_simd_vector(j, false);
  if (length % kWidth) add_simd_vector(length - kWidth, true);
#pragma GCC unroll 6
  for (int c = 0; c < kCount; ++c) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) out.row(c)[first + r] += sum_lanes<double>(sums[r][c]);
  }
}

// out[c][j] += Σᵢ block(i, j) in[c][i], for kSimdVectors SIMD vectors starting at column `first`.
template <int kSimdVectors, int kCount, Shift::Kind kShift, class T>
SPECFAST_INLINE void add_transposed_tile(const Block<T>& block, Index first, ConstVectors in,
                                         Vectors out, bool is_last = false) {
  const T* row = block.values.data + first;
  Vec<double> sums[kSimdVectors][kCount] = {};
  for (Index i = 0; i < block.values.rows; ++i, row += block.values.row_stride) {
    Vec<double> values[kSimdVectors];
#pragma GCC unroll 8
    for (int r = 0; r < kSimdVectors; ++r)
      values[r] =
          load_shifted<kShift>(row + r * kWidth, block.prefetch_distance, block.shift.values, i,
                               first + r * kWidth, r * kWidth * sizeof(T) % 64 == 0);
#pragma GCC unroll 6
    for (int c = 0; c < kCount; ++c) {
      const double factor = in.row(c)[i];
#pragma GCC unroll 8
      for (int r = 0; r < kSimdVectors; ++r) sums[r][c] += values[r] * factor;
    }
  }
#pragma GCC unroll 6
  for (int c = 0; c < kCount; ++c) {
#pragma GCC unroll 8
    for (int r = 0; r < kSimdVectors; ++r) {
      double* to = out.row(c) + first + r * kWidth;
      store(to, load(to) + (is_last ? mask_overlap(sums[r][c], block.values.cols) : sums[r][c]));
    }
  }
}

// Requires rows of at least kWidth elements and at most kCount vectors.
template <int kCount, Shift::Kind kShift, class T>
void add_vector_group(const Block<T> block, bool transpose, const ConstVectors in,
                      const Vectors out) {
  if constexpr (kCount > 1) {
    if (in.rows < kCount) return add_vector_group<kCount - 1, kShift>(block, transpose, in, out);
  }
  constexpr int kTile = kVectorRegisters == 32 || kCount <= 2 ? 4 : 3;
  // A single vector leaves registers for a taller tile, which keeps more loads in flight.
  constexpr int kTallTile = kCount == 1 ? 8 : kTile;
  const Index rows = block.values.rows, cols = block.values.cols;
  Index at = 0;
  if (transpose) {
    for (; kCount == 1 && at + kTallTile * kWidth <= cols; at += kTallTile * kWidth)
      add_transposed_tile<kTallTile, kCount, kShift>(block, at, in, out);
    for (; at + kTile * kWidth <= cols; at += kTile * kWidth)
      add_transposed_tile<kTile, kCount, kShift>(block, at, in, out);
    for (; at < cols; at += kWidth) {
      const bool is_last = at + kWidth > cols;
      add_transposed_tile<1, kCount, kShift>(block, is_last ? cols - kWidth : at, in, out, is_last);
    }
  } else {
    for (; kCount == 1 && at + kTallTile <= rows; at += kTallTile)
      add_dot_tile<kTallTile, kCount, kShift>(block, at, in, out);
    for (; at + kTile <= rows; at += kTile) add_dot_tile<kTile, kCount, kShift>(block, at, in, out);
    for (; at < rows; ++at) add_dot_tile<1, kCount, kShift>(block, at, in, out);
  }
}

template <class T>
void add_short_rows(const Block<T>& block, bool transpose, ConstVectors in, Vectors out) {
  constexpr Index kBatch = 64;
  for (Index j = 0; j < block.values.cols; ++j) {
    for (Index first = 0; first < block.values.rows; first += kBatch) {
      const Index remaining = block.values.rows - first,
                  count = remaining < kBatch ? remaining : kBatch;
      double column[kBatch];
      for (Index i = 0; i < count; ++i)
        column[i] = block.values.row(first + i)[j] - block.shift.at(first + i, j);
      for (Index c = 0; c < in.rows; ++c) {
        if (transpose) {
          out.row(c)[j] += regression::dot(column, in.row(c) + first, count);
        } else {
          const double factor = in.row(c)[j];
          for (Index i = 0; i < count; ++i) out.row(c)[first + i] += column[i] * factor;
        }
      }
    }
  }
}

template <class T>
void add_products(const Block<T>& block, bool transpose, ConstVectors in, Vectors out) {
  if (block.values.cols < kWidth) return add_short_rows(block, transpose, in, out);
  const auto add = regression::dispatch_shift_kind(
      block.shift, [](auto kind) { return &add_vector_group<kMaxVectors, kind, T>; });
  for (Index first = 0, groups = ceil_div(in.rows, kMaxVectors); groups > 0; --groups) {
    const Index count = ceil_div(in.rows - first, groups);
    add(block, transpose, in.row_range(first, count), out.row_range(first, count));
    first += count;
  }
}

// Requires a row length that is a multiple of kWidth.
template <int kRows, class T>
SPECFAST_INLINE void add_symmetric_tile(const Block<T>& block, Index first,
                                        const regression::SymmetricOperands& operands) {
  const T* rows = block.values.row(first);
  Vec<double> sums[kRows] = {}, factors[kRows];
  for (int r = 0; r < kRows; ++r) factors[r] = splat(operands.in_rows[first + r]);
  for (Index j = 0; j < block.values.cols; j += kWidth) {
    const Vec<double> factor = load(operands.in_columns + j);
    Vec<double> totals[2] = {load(operands.out_columns + j)};
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vec<double> values = load_shifted<Shift::kNone>(rows + r * block.values.row_stride + j,
                                                            block.prefetch_distance, nullptr, r, j);
      sums[r] += values * factor;
      totals[r % 2] += values * factors[r];
    }
    store(operands.out_columns + j, totals[0] + totals[1]);
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) operands.out_rows[first + r] += sum_lanes<double>(sums[r]);
}

template <class T>
void add_symmetric_products(const Block<T> block, const regression::SymmetricOperands operands) {
  constexpr int kRows = kVectorRegisters / 4;
  Index first = 0;
  for (; first + kRows <= block.values.rows; first += kRows)
    add_symmetric_tile<kRows>(block, first, operands);
  for (; first < block.values.rows; ++first) add_symmetric_tile<1>(block, first, operands);
}

// The second pass over the rows runs backwards, to start with the data still in the L1 cache. With
// kPrefetch, each pass prefetches half of the next kRows rows.
template <int kRows, bool kPrefetch, Shift::Kind kShift, class T>
SPECFAST_INLINE void add_normal_tile(const Block<T>& block, Index first, const double* in,
                                     double* scores, double* out, const double* row_weights) {
  const T* rows = block.values.row(first);
  const Index pitch = block.values.row_stride, length = block.values.cols;
  const auto value = [&](int r, Index j) __attribute__((always_inline)) {
    return subtract_shift<kShift>(load_as<double>(rows + r * pitch + j), block.shift.values,
                                  first + r, j);
  };
  const auto prefetch_half = [&](int from_row, Index j) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int r = 0; kPrefetch && r < kRows / 2; ++r)
      prefetch_at(rows + r * pitch, from_row * pitch + j);
  };
  Vec<double> sums[kRows] = {};
  const auto add_dots = [&](Index j, Vec<double> factor) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) sums[r] += value(r, j) * factor;
    prefetch_half(kRows, j);
  };
  const auto combine_rows = [&](Index j) __attribute__((always_inline)) {
    Vec<double> total = value(0, j) * sums[0];
#pragma GCC unroll 8
    for (int r = 1; r < kRows; ++r) total += value(r, j) * sums[r];
    prefetch_half(kRows + kRows / 2, length - j);
    return total;
  };
  const Index last = length - kWidth;
  Index j = 0;
  for (; j <= last; j += kWidth) add_dots(j, load(in + j));
  if (j < length) add_dots(last, mask_overlap(load(in + last), length));
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    const double score = scores[first + r] += sum_lanes<double>(sums[r]);
    sums[r] = splat(row_weights ? score * row_weights[first + r] : score);
  }
  if (j < length) store(out + last, load(out + last) + mask_overlap(combine_rows(last), length));
  while ((j -= kWidth) >= 0) store(out + j, load(out + j) + combine_rows(j));
}

template <Shift::Kind kShift, class T>
void add_normal_product(const Block<T> block, const double* in, double* scores, double* out,
                        const double* row_weights) {
  const Index rows = block.values.rows;
  Index first = 0;
  for (; block.prefetch_distance && first + 8 <= rows; first += 8)
    add_normal_tile<8, true, kShift>(block, first, in, scores, out, row_weights);
  for (; first + 8 <= rows; first += 8)
    add_normal_tile<8, false, kShift>(block, first, in, scores, out, row_weights);
  for (; first < rows; ++first)
    add_normal_tile<1, false, kShift>(block, first, in, scores, out, row_weights);
}

// Requires rows of at least kWidth elements.
template <int kRows, bool kContiguous, Shift::Kind kShift, class T>
SPECFAST_INLINE void copy_filtered_tile(const Block<T>& block, Index first, Span<const double> taps,
                                        Index tap_stride, Vectors to) {
  const T* rows = block.values.row(first);
  const Index pitch = block.values.row_stride, stride = block.values.col_stride;
  for (Index start = 0; start < to.cols; start += kWidth) {
    const Index j = start + kWidth <= to.cols ? start : to.cols - kWidth;
    Vec<double> sums[kRows] = {};
    for (Index k = 0; k < taps.size; ++k) {
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const T* at = rows + r * pitch + j * stride + k * tap_stride;
        Vec<double> values = {};
        if constexpr (kContiguous) {
          values = load_as<double>(at);
        } else {
#pragma GCC unroll 8
          for (int lane = 0; lane < kWidth; ++lane) values[lane] = at[lane * stride];
        }
        sums[r] += taps[k] * subtract_shift<kShift>(values, block.shift.values, first + r, j);
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      prefetch_at(rows + r * pitch + j * stride, block.prefetch_distance);
      store(to.row(first + r) + j, sums[r]);
    }
  }
}

template <Shift::Kind kShift, class T>
void copy_filtered(const Block<T> block, Span<const double> taps, Index tap_stride, Vectors to) {
  Index first = 0;
  for (; to.cols < kWidth && first < to.rows; ++first) {
    for (Index j = 0; j < to.cols; ++j) {
      double sum = 0;
      for (Index k = 0; k < taps.size; ++k)
        sum += taps[k] * ((&block.values(first, j))[k * tap_stride] - block.shift.at(first, j));
      to(first, j) = sum;
    }
  }
  if (block.values.col_stride == 1) {
    // The usual tap counts are passed as constants, so that their loop is unrolled.
    for (; taps.size == 1 && first + 4 <= to.rows; first += 4)
      copy_filtered_tile<4, true, kShift>(block, first, {taps.data, 1}, tap_stride, to);
    for (; taps.size == 2 && first + 4 <= to.rows; first += 4)
      copy_filtered_tile<4, true, kShift>(block, first, {taps.data, 2}, tap_stride, to);
    for (; first + 8 <= to.rows; first += 8)
      copy_filtered_tile<8, true, kShift>(block, first, taps, tap_stride, to);
    for (; first < to.rows; ++first)
      copy_filtered_tile<1, true, kShift>(block, first, taps, tap_stride, to);
  }
  for (; first < to.rows; ++first)
    copy_filtered_tile<1, false, kShift>(block, first, taps, tap_stride, to);
}

// Accumulates the squares of kRows rows: per row if `per_row`, otherwise per column.
template <int kRows, Shift::Kind kShift, class T>
SPECFAST_INLINE void add_square_tile(const Block<T>& block, Index first, bool per_row,
                                     double* out) {
  const T* rows = block.values.row(first);
  const Index pitch = block.values.row_stride, length = block.values.cols;
  Vec<double> sums[kRows] = {};
  Index j = 0;
  for (; j + kWidth <= length; j += kWidth) {
    Vec<double> total = {};
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto values = subtract_shift<kShift>(load_as<double>(rows + r * pitch + j),
                                                 block.shift.values, first + r, j);
      if (per_row) {
        sums[r] += values * values;
      } else {
        total += values * values;
      }
    }
    if (!per_row) store(out + j, load(out + j) + total);
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    if (per_row) out[first + r] += sum_lanes<double>(sums[r]);
    for (Index k = j; k < length; ++k) {
      const double value = rows[r * pitch + k] - block.shift.at(first + r, k);
      out[per_row ? first + r : k] += value * value;
    }
  }
}

template <Shift::Kind kShift, class T>
void add_squares(const Block<T> block, bool per_row, double* out) {
  Index first = 0;
  for (; first + 8 <= block.values.rows; first += 8)
    add_square_tile<8, kShift>(block, first, per_row, out);
  for (; first < block.values.rows; ++first) add_square_tile<1, kShift>(block, first, per_row, out);
}

double dot(const double* a, const double* b, Index size) {
  Vec<double> sums[4] = {};
  Index i = 0;
  for (; i + 4 * kWidth <= size; i += 4 * kWidth) {
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) sums[r] += load(a + i + r * kWidth) * load(b + i + r * kWidth);
  }
  for (; i + kWidth <= size; i += kWidth) sums[0] += load(a + i) * load(b + i);
  double total = sum_lanes<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < size; ++i) total += a[i] * b[i];
  return total;
}

void add_multiple(double factor, const double* from, double* to, Index size) {
  Index i = 0;
  for (; i + kWidth <= size; i += kWidth) store(to + i, load(to + i) + factor * load(from + i));
  for (; i < size; ++i) to[i] += factor * from[i];
}
