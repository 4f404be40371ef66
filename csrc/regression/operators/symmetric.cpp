#include "regression/operators/symmetric.hpp"

#include <atomic>
#include <cmath>
#include <cstdint>
#include <limits>
#include <thread>

#include "regression/linalg/interleaved.hpp"
#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

namespace specfast::regression {
namespace {

constexpr Index kTileSize = kTileSide * kTileSide;

// The position of a tile in the lower triangle, whose tiles are numbered in row-major order.
struct TilePosition {
  Index row, column;

  static TilePosition from_number(Index number) {
    const auto row = static_cast<Index>((std::sqrt(8.0 * number + 1) - 1) / 2);
    return {row, number - row * (row + 1) / 2};
  }
  Index number() const { return row * (row + 1) / 2 + column; }
};

Index count_tiles(Index size) {
  const Index side = ceil_div(size, kTileSide);
  return side * (side + 1) / 2;
}

// An off-diagonal tile also represents its transpose, whose product is added to `column_sums`.
template <class T>
void multiply_tile(MatrixView<const T> tile, TilePosition position, ConstVectors in,
                   Vectors row_sums, Vectors column_sums) {
  // A band of this many rows stays in cache between its two products.
  constexpr Index kBand = kPanelWidth<T>;
  const Index top = position.row * kTileSide, left = position.column * kTileSide;
  const Block<T> block{tile, {}, kBand * tile.row_stride};
  if (position.row == position.column)
    return add_products(block, column_range(in, left, tile.cols), row_sums);
  if (in.rows == 1)
    return add_symmetric_products(block,
                                  {in.data + top, in.data + left, row_sums.data, column_sums.data});
  for (Index i = 0; i < tile.rows; i += kBand) {
    const Index count = std::min(kBand, tile.rows - i);
    const Block<T> band = block.row_range(i, count);
    add_products(band.halve_prefetch_distance(), column_range(in, left, tile.cols),
                 column_range(row_sums, i, count));
    add_products(band.transposed(), column_range(in, top + i, count), column_sums);
  }
}

// The same for interleaved vectors, which are the columns of `in` and of the sums. Prefetching the
// next band is spread over both products, which keeps them from waiting for memory.
void multiply_interleaved_tile(ConstVectors tile, TilePosition position, ConstVectors in,
                               Vectors row_sums, Vectors column_sums) {
  const Index top = position.row * kTileSide, left = position.column * kTileSide;
  for (Index i = 0; i < tile.rows; i += kInterleavedBandRows) {
    const ConstVectors band = tile.row_range(i, std::min(kInterleavedBandRows, tile.rows - i));
    const Index band_bytes = band.rows * kTileSide * sizeof(double);
    PrefetchCursor cursor{reinterpret_cast<std::uintptr_t>(band.data) + band_bytes};
    if (tile.row_stride == kTileSide)
      cursor.step =
          ceil_div(band_bytes, 2 * count_interleaved_steps(band.rows, band.cols, in.cols));
    add_interleaved_products(band, in.row_range(left, band.cols), row_sums.row_range(i, band.rows),
                             cursor);
    if (position.row != position.column)
      add_interleaved_products(transposed(band), in.row_range(top + i, band.rows), column_sums,
                               cursor);
  }
}

// `get_tile(position, worker)` returns a tile. A task is one row of tiles, longest first. Each
// segment of `out` receives its partial sums in task order, so the result does not depend on the
// thread count. The tasks form a wavefront: different segments are merged concurrently, and threads
// read the same column of points at about the same time.
template <class T, class GetTile>
void multiply_tiles(ConstVectors in, Vectors out, int n_threads, const GetTile& get_tile) {
  struct alignas(64) Segment {
    std::atomic<Index> next_task{0};
  };
  const Index side = ceil_div(in.cols, kTileSide);
  std::vector<Segment> segments(side);
  // Single precision halves the memory traffic, and would have to be converted for interleaving.
  const Index width = std::is_same_v<T, double> ? choose_interleaved_width(in.rows) : 0;
  Buffer<double> interleaved_buffer(in.cols * width);
  const Vectors interleaved{interleaved_buffer.data(), in.cols, width, width};
  parallel_for(width ? side : 0, n_threads, [&](Index segment, int) {
    const Index first = segment * kTileSide, count = std::min(kTileSide, in.cols - first);
    std::fill_n(interleaved.row(first), count * width, 0.0);
    copy_transposed(column_range(in, first, count), interleaved.row_range(first, count));
  });

  const auto merge = [&](Index task, Index segment, Vectors sums) {
    while (segments[segment].next_task.load(std::memory_order_acquire) != task) {
      check_interrupt();
      std::this_thread::yield();
    }
    const Index first = segment * kTileSide, count = std::min(kTileSide, in.cols - first);
    for (Index c = 0; c < in.rows; ++c) {
      double* to = out.row(c) + first;
      if (task == 0) std::fill_n(to, count, 0.0);
      if (!width) add_multiple(1, sums.row(c), to, count);
      for (Index i = 0; width && i < count; ++i) to[i] += sums.row(i)[c];
    }
    segments[segment].next_task.store(task + 1, std::memory_order_release);
  };
  const Index sum_rows = width ? kTileSide : in.rows, sum_columns = width ? width : kTileSide;
  const Index sum_size = sum_rows * sum_columns;
  Buffer<double> scratch(n_threads * 2 * sum_size);
  parallel_for(side, n_threads, [&](Index task, int worker) {
    const Index row = side - 1 - task;
    const Vectors row_sums{&scratch[2 * worker * sum_size], sum_rows, sum_columns, sum_columns};
    const Vectors column_sums{row_sums.data + sum_size, sum_rows, sum_columns, sum_columns};
    std::fill_n(row_sums.data, sum_size, 0.0);
    for (Index column = 0; column <= row; ++column) {
      const TilePosition position{row, column};
      const MatrixView<const T> tile = get_tile(position, worker);
      std::fill_n(column_sums.data, sum_size, 0.0);
      if (!width) {
        multiply_tile(tile, position, in, row_sums, column_sums);
      } else if constexpr (std::is_same_v<T, double>) {
        multiply_interleaved_tile(tile, position, read_only(interleaved), row_sums, column_sums);
      }
      merge(task, column, column < row ? column_sums : row_sums);
      if (column % 16 == 15) check_interrupt();
    }
  });
}

double estimate_product_work(Index size, Index n_vectors) {
  return size * (0.5 + n_vectors / 4.0) * size;
}

template <class T>
class KernelOperator final : public SymmetricMatrix {
 public:
  KernelOperator(const Kernel& kernel, Points<T> points, Index memory)
      : kernel_(kernel),
        points_(points),
        cached_tile_count_(std::min<Index>(count_tiles(size()), memory / (kTileSize * sizeof(T)))),
        cache_(cached_tile_count_ * kTileSize) {
    prefer_huge_pages(cache_.data(), cache_.size() * sizeof(T));
  }

  Index size() const override { return points_.panels.item_count; }

  void multiply(ConstVectors in, Vectors out, int n_threads) override {
    // Expensive tiles are computed in any order, which balances the threads better than a product
    // does. Cheap ones are computed within the first product, which saves a pass over the cache.
    if (!is_cache_filled_ && points_.panels.depth >= kTileSide) fill_cache(n_threads);
    const bool is_fully_cached = cached_tile_count_ == count_tiles(size());
    const Index kernel_work =
        is_cache_filled_ && is_fully_cached ? 0 : 8 + points_.panels.depth / 4;
    n_threads =
        choose_thread_count(estimate_product_work(size(), in.rows + kernel_work), n_threads);
    Buffer<T> scratch(is_fully_cached ? 0 : n_threads * kTileSize);
    multiply_tiles<T>(in, out, n_threads, [&](TilePosition position, int worker) {
      const Index number = position.number();
      const auto a = points_.tile(position.row), b = points_.tile(position.column);
      T* data =
          number < cached_tile_count_ ? &cache_[number * kTileSize] : &scratch[worker * kTileSize];
      if (is_cache_filled_ && number < cached_tile_count_)
        return MatrixView<const T>{data, a.panels.item_count, b.panels.item_count, kTileSide};
      check_interrupt();
      return compute_kernel_tile(kernel_, a, b, data);
    });
    is_cache_filled_ = true;
  }

 private:
  void fill_cache(int n_threads) {
    const double work = points_.panels.depth / kPackedSpeedup * cache_.size();
    parallel_for(cached_tile_count_, choose_thread_count(work, n_threads), [&](Index number, int) {
      const auto [row, column] = TilePosition::from_number(number);
      compute_kernel_tile(kernel_, points_.tile(row), points_.tile(column),
                          &cache_[number * kTileSize]);
    });
    is_cache_filled_ = true;
  }

  Kernel kernel_;
  Points<T> points_;
  Index cached_tile_count_;
  Buffer<T> cache_;
  bool is_cache_filled_ = false;
};

template <class T>
MatrixView<const T> get_tile_view(MatrixView<const T> matrix, Index row, Index column) {
  const Index top = row * kTileSide, left = column * kTileSide;
  return column_range(matrix.row_range(top, std::min(kTileSide, matrix.rows - top)), left,
                      std::min(kTileSide, matrix.cols - left));
}

template <class T>
class StoredOperator final : public SymmetricMatrix {
 public:
  explicit StoredOperator(MatrixView<const T> matrix) : matrix_(matrix) {}

  Index size() const override { return matrix_.rows; }

  void multiply(ConstVectors in, Vectors out, int n_threads) override {
    n_threads = choose_thread_count(estimate_product_work(size(), in.rows), n_threads);
    multiply_tiles<T>(in, out, n_threads, [&](TilePosition position, int) {
      return get_tile_view(matrix_, position.row, position.column);
    });
  }

 private:
  MatrixView<const T> matrix_;
};

}  // namespace

template <class T>
std::unique_ptr<SymmetricMatrix> build_kernel_operator(const Kernel& kernel, Points<T> points,
                                                       Index memory) {
  return std::make_unique<KernelOperator<T>>(kernel, points, memory);
}

template <class T>
std::unique_ptr<SymmetricMatrix> build_stored_operator(MatrixView<const T> matrix) {
  return std::make_unique<StoredOperator<T>>(matrix);
}

template <class T>
Asymmetry measure_asymmetry(MatrixView<const T> matrix, int n_threads) {
  n_threads = choose_thread_count(1.0 * matrix.rows * matrix.rows, n_threads);
  std::vector<Asymmetry> tile_asymmetries(count_tiles(matrix.rows));
  parallel_for(tile_asymmetries.size(), n_threads, [&](Index number, int) {
    const auto position = TilePosition::from_number(number);
    const auto lower = get_tile_view(matrix, position.row, position.column);
    const auto upper = get_tile_view(matrix, position.column, position.row);
    // Copy the tile first: strided reads of a large matrix would miss the cache.
    Buffer<T> upper_copy(upper.rows * upper.cols);
    for (Index j = 0; j < upper.rows; ++j)
      std::copy_n(upper.row(j), upper.cols, &upper_copy[j * upper.cols]);
    Asymmetry asymmetry;
    for (Index i = 0; i < lower.rows; ++i) {
      for (Index j = 0; j < lower.cols; ++j) {
        const double entry = lower.row(i)[j],
                     difference = std::abs(entry - upper_copy[j * upper.cols + i]);
        if (std::abs(entry) <= asymmetry.max_entry && difference <= asymmetry.max_difference)
          continue;
        asymmetry.max_entry = std::max(asymmetry.max_entry, std::abs(entry));
        if (difference <= asymmetry.max_difference) continue;
        asymmetry = {asymmetry.max_entry,
                     std::isnan(difference) ? std::numeric_limits<double>::infinity() : difference,
                     position.row * kTileSide + i, position.column * kTileSide + j};
      }
    }
    tile_asymmetries[number] = asymmetry;
  });
  Asymmetry worst;
  for (const Asymmetry& asymmetry : tile_asymmetries) {
    const double max_entry = std::max(worst.max_entry, asymmetry.max_entry);
    if (asymmetry.max_difference > worst.max_difference) worst = asymmetry;
    worst.max_entry = max_entry;
  }
  return worst;
}

#define SPECFAST_INSTANTIATE(T)                                                             \
  template std::unique_ptr<SymmetricMatrix> build_kernel_operator(const Kernel&, Points<T>, \
                                                                  Index);                   \
  template std::unique_ptr<SymmetricMatrix> build_stored_operator(MatrixView<const T>);     \
  template Asymmetry measure_asymmetry(MatrixView<const T>, int);
SPECFAST_INSTANTIATE(float)
SPECFAST_INSTANTIATE(double)

}  // namespace specfast::regression
