#include "runtime/register_tile.inc"

using regression::kPanelWidth;
using regression::Panels;
using regression::PrefetchRange;
using regression::Shift;

constexpr bool kHasLargeCaches = kVectorRegisters == 32;
constexpr Index kDepthStep =
    kHasLargeCaches ? regression::kLongDepthStep : regression::kShortDepthStep;

SPECFAST_INLINE Index min_index(Index a, Index b) { return a < b ? a : b; }

SPECFAST_INLINE void check_interrupt_if_deep(Index coordinate) {
  if (coordinate >= regression::kMinInterruptibleDepth) check_interrupt();
}

template <class T, class From>
void pack_panels(MatrixView<const From> source, Shift shift, double scale, Panels<T> panels,
                 Index first_item) {
  constexpr Index kWidth = kPanelWidth<T>;
  // Short blocks of coordinates keep both the reads and the writes in the L1 cache.
  const Index block_depth = source.row_stride == 1 && source.rows <= 512 ? 16 : 128;
  for (Index first = 0; first < source.cols; first += block_depth) {
    check_interrupt_if_deep(first);
    const Index end = min_index(first + block_depth, source.cols);
    for (Index i = 0, count; i < source.rows; i += count) {
      count = min_index(kWidth - (first_item + i) % kWidth, source.rows - i);
      T* __restrict to = panels.item(first_item + i) + first * kWidth;
      for (Index k = first; k < end; ++k, to += kWidth) {
        const From* __restrict from = &source(i, k);
        const double column_shift = shift.kind == Shift::kPerColumn ? shift.values[k] : 0.0;
        const auto copy = [&](auto stride, auto n) __attribute__((always_inline)) {
          if (shift.kind == Shift::kPerRow) {
            for (Index r = 0; r < n; ++r) to[r] = (from[r * stride] - shift.values[i + r]) * scale;
          } else {
            for (Index r = 0; r < n; ++r) to[r] = (from[r * stride] - column_shift) * scale;
          }
        };
        if (source.row_stride == 1 && count == kWidth) {
          copy(std::integral_constant<Index, 1>{}, std::integral_constant<Index, kWidth>{});
        } else {
          copy(source.row_stride, count);
        }
      }
    }
  }
}

// A register tile prefetches this many bytes per coordinate, starting at `prefetch_address`.
constexpr Index kPrefetchBytes = kVectorRegisters;

template <Term kTerm, int kVectors, class T>
SPECFAST_INLINE void compute_register_tile(const T* a, const T* b, Index depth, T* out, Index pitch,
                                           bool accumulate, std::uintptr_t prefetch_address) {
  const auto left = [&](Index k, int r)
                        __attribute__((always_inline)) { return a[k * kPanelWidth<T> + r]; };
  const auto right = [&](Index k, int v) __attribute__((always_inline)) {
    if (v == 0)
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch_address + k * kPrefetchBytes), 0,
                         2);
    return load(b + k * kPanelWidth<T> + v * kLanes<T>);
  };
  const auto finish = [&](int r, int v, Vec<T> sum) __attribute__((always_inline)) {
    T* to = out + r * pitch + v * kLanes<T>;
    store(to, accumulate ? load(to) + sum : sum);
  };
  register_tile<kTerm, kTileRows, kVectors, T>(depth, left, right, finish);
}

// Yields, one segment per register tile, the addresses that the next depth step reads.
template <class T, Index kStep>
class PrefetchSchedule {
 public:
  PrefetchSchedule(Panels<const T> a, Panels<const T> b, Index first)
      : a_(a), b_(b), first_(first) {}

  std::uintptr_t next() {
    constexpr Index kSegmentsPerPanel = kPanelWidth<T> * sizeof(T) / kPrefetchBytes;
    Index item = segment_ / kSegmentsPerPanel * kPanelWidth<T>;
    const Index offset = segment_++ % kSegmentsPerPanel * kStep * kPrefetchBytes;
    const Index b_items = round_up(b_.item_count, kPanelWidth<T>);
    if (first_ >= a_.depth || item >= b_items + a_.item_count)
      return reinterpret_cast<std::uintptr_t>(b_.data);
    const T* panel = item < b_items ? b_.item(item) : a_.item(item - b_items);
    return reinterpret_cast<std::uintptr_t>(panel + first_ * kPanelWidth<T>) + offset;
  }

 private:
  Panels<const T> a_, b_;
  Index first_, segment_ = 0;
};

template <Term kTerm, class T>
void compute_pair_sums(Panels<const T> a, Panels<const T> b, T* out, Index pitch, bool accumulate,
                       bool lower, PrefetchRange prefetch) {
  for (Index first = 0; first < a.depth; first += kDepthStep, accumulate = true) {
    const Index depth = min_index(kDepthStep, a.depth - first), offset = first * kPanelWidth<T>;
    check_interrupt_if_deep(first);
    PrefetchSchedule<T, kDepthStep> schedule(a, b, first + kDepthStep);
    const auto compute_at = [&](Index i, Index j) SPECFAST_LAMBDA {
      const Index width = (lower ? min_index(b.item_count, i + kTileRows) : b.item_count) - j;
      if (width <= 0) return;
      const T *left = a.item(i) + offset, *right = b.item(j) + offset;
      T* to = out + i * pitch + j;
      std::uintptr_t address = schedule.next();
      if (prefetch.first < prefetch.end)
        address = prefetch.first, prefetch.first += depth * kPrefetchBytes;
      if (width > 2 * kLanes<T>) {
        compute_register_tile<kTerm, 3>(left, right, depth, to, pitch, accumulate, address);
      } else if (width > kLanes<T>) {
        compute_register_tile<kTerm, 2>(left, right, depth, to, pitch, accumulate, address);
      } else {
        compute_register_tile<kTerm, 1>(left, right, depth, to, pitch, accumulate, address);
      }
    };
    // The operand of the outer loop stays in the L1 cache while the other streams from L2.
    if constexpr (kHasLargeCaches) {
      for (Index i = 0; i < a.item_count; i += kTileRows) {
        for (Index j = 0; j < b.item_count; j += 3 * kLanes<T>) compute_at(i, j);
      }
    } else {
      for (Index j = 0; j < b.item_count; j += 3 * kLanes<T>) {
        for (Index i = 0; i < a.item_count; i += kTileRows) compute_at(i, j);
      }
    }
  }
}

#include "regression/linalg/winograd.inc"

template <class T>
void compute_squared_norms(Panels<const T> panels, T* out) {
  for (Index i = 0; i < panels.item_count; i += kPanelWidth<T>) {
    double sums[kPanelWidth<T>] = {};
    const T* from = panels.item(i);
    for (Index k = 0; k < panels.depth; ++k, from += kPanelWidth<T>) {
      for (Index r = 0; r < kPanelWidth<T>; ++r) sums[r] += double{from[r]} * from[r];
    }
    for (Index r = 0; r < kPanelWidth<T>; ++r) out[i + r] = sums[r];
  }
}

template <class T>
void apply_exponential(MatrixView<T> tile, T gamma, const T* row_norms, const T* column_norms) {
  for (Index i = 0; i < tile.rows; ++i) {
    T* row = tile.row(i);
#pragma GCC unroll 2
    for (Index j = 0; j < tile.cols; j += kLanes<T>) {
      Vec<T> distance = load(row + j);
      if (row_norms)
        distance = lane_max(Vec<T>{}, row_norms[i] + load(column_norms + j) - 2 * distance);
      store(row + j, exp_nonpositive<T>(-gamma * distance));
    }
  }
}

template <class T>
void apply_polynomial(MatrixView<T> tile, T gamma, T offset, int degree) {
  for (Index i = 0; i < tile.rows; ++i) {
    for (T* at = tile.row(i); at < tile.row(i) + tile.cols; at += kLanes<T>) {
      const Vec<T> base = gamma * load(at) + offset;
      Vec<T> power = base;
      for (int k = 1; k < degree; ++k) power *= base;
      store(at, power);
    }
  }
}
