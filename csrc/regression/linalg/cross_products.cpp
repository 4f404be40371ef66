#include "regression/linalg/cross_products.hpp"

#include <cmath>
#include <vector>

#include "regression/linalg/row_blocks.hpp"
#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

namespace specfast::regression {
namespace {

// Symmetric sums of products, of which only the lower triangle is written. `pitch` is the item
// count rounded up to whole panels.
struct LowerTriangle {
  double* data;
  Index pitch;

  // Sums the products of the `side` items from `top` with those from `left`.
  void sum_tile(Panels<double> panels, Index top, Index left, Index side, bool accumulate,
                PrefetchRange prefetch = {}) const {
    const auto get_items = [&](Index first) {
      return Panels<const double>{panels.item(first), std::min(side, panels.item_count - first),
                                  panels.depth};
    };
    compute_pair_sums(Term::kProduct, get_items(top), get_items(left), data + top * pitch + left,
                      pitch, accumulate, top == left, prefetch);
  }
};

// For few items: each task packs and multiplies a range of the coordinates.
template <class Fill>
void sum_by_coordinates(Index item_count, Index depth, LowerTriangle total, int n_threads,
                        const Fill& fill) {
  const Index pitch = total.pitch, depth_step = item_count <= 72 ? 64 : 192;
  const Index depth_per_task = std::clamp(round_up(depth / 8, 192), Index{384}, Index{24 * 192});
  const Index n_tasks = ceil_div(depth, depth_per_task);
  const Index scratch_size = (depth_step + pitch) * pitch;
  n_threads = std::min<Index>(n_threads, n_tasks);
  Buffer<double> scratch(n_threads * scratch_size);
  const auto compute = [&](Index task, int worker) {
    const LowerTriangle sums{&scratch[worker * scratch_size], pitch};
    std::fill_n(sums.data, scratch_size, 0.0);
    const Index end = std::min(depth, (task + 1) * depth_per_task);
    for (Index first = task * depth_per_task; first < end; first += depth_step) {
      const Panels<double> panels{sums.data + pitch * pitch, item_count,
                                  std::min(depth_step, end - first)};
      const PrefetchRange prefetch = fill(first, panels, Index{0}, panels.depth);
      for (Index top = 0; top < item_count; top += kTileSide) {
        for (Index left = 0; left <= top; left += kTileSide)
          sums.sum_tile(panels, top, left, kTileSide, true, top == 0 ? prefetch : PrefetchRange{});
      }
    }
  };
  parallel_reduce(n_tasks, n_threads, compute, [&](Index task, int worker) {
    const double* sums = &scratch[worker * scratch_size];
    if (task == 0) std::copy_n(sums, pitch * pitch, total.data);
    if (task > 0) add_multiple(1, sums, total.data, pitch * pitch);
  });
}

// For many items: the threads pack a range of the coordinates together, and then divide the tiles.
// The side of the tiles does not affect the order of any sum.
template <class Fill>
void sum_by_tiles(Index item_count, Index depth, LowerTriangle total, int n_threads,
                  const Fill& fill) {
  const Index tile_count = item_count * item_count / (2 * kTileSide * kTileSide);
  const Index side = tile_count < kMinTilesPerThread * n_threads ? kTileSide / 2 : kTileSide;
  const Index tiles_per_side = ceil_div(item_count, side);
  Buffer<double> scratch(std::min(kSharedDepth, depth) * total.pitch);
  prefer_huge_pages(scratch.data(), scratch.size() * sizeof(double));
  for (Index first = 0; first < depth; first += kSharedDepth) {
    const Panels<double> panels{scratch.data(), item_count, std::min(kSharedDepth, depth - first)};
    zero_padding(panels);
    parallel_for(ceil_div(panels.depth, kPackingDepth), n_threads, [&](Index chunk, int) {
      fill(first, panels, chunk * kPackingDepth,
           std::min(kPackingDepth, panels.depth - chunk * kPackingDepth));
    });
    parallel_for(tiles_per_side * tiles_per_side, n_threads, [&](Index task, int) {
      const Index top = task / tiles_per_side * side, left = task % tiles_per_side * side;
      if (left <= top) total.sum_tile(panels, top, left, side, first > 0);
    });
  }
}

// out = the inner products of items with `depth` coordinates. fill(origin, panels, offset, count)
// packs `count` coordinates from `origin + offset` on, and returns the addresses that it reads
// next.
template <class Fill>
void sum_products(Index depth, Vectors out, int n_threads, const Fill& fill) {
  if (depth == 0) return set_to_zero(out);
  const Index item_count = out.rows, pitch = round_up(item_count, kPanelWidth<double>);
  n_threads = choose_thread_count(depth * (item_count + 16.0) * item_count / 8, n_threads);
  const KeepThreads keep_threads;
  Buffer<double> total(pitch * pitch);
  prefer_huge_pages(total.data(), total.size() * sizeof(double));
  if (item_count <= 3 * kTileSide) {
    sum_by_coordinates(item_count, depth, {total.data(), pitch}, n_threads, fill);
  } else {
    sum_by_tiles(item_count, depth, {total.data(), pitch}, n_threads, fill);
  }
  n_threads = choose_thread_count(1.0 * total.size(), n_threads);
  parallel_for(ceil_div(item_count, 16), n_threads, [&](Index band, int) {
    const Index top = 16 * band;
    for (Index j = 0; j < std::min(item_count, top + 16); ++j) {
      for (Index i = std::max(top, j); i < std::min(item_count, top + 16); ++i)
        out(i, j) = out(j, i) = total[i * pitch + j];
    }
  });
}

// The addresses of up to `count` rows from `first`, if they are contiguous. Rows narrower than a
// panel are packed sequentially, which the hardware prefetcher detects.
PrefetchRange get_prefetch_range(const Rows& rows, Index first, Index count) {
  const auto visit = [&](auto m) {
    if (m.col_stride != 1 || m.row_stride != m.cols || m.cols < kPanelWidth<double>)
      return PrefetchRange{};
    return PrefetchRange{reinterpret_cast<std::uintptr_t>(m.row(first)),
                         reinterpret_cast<std::uintptr_t>(m.row(std::min(first + count, m.rows)))};
  };
  return std::visit(visit, rows.values);
}

// The same panels, from coordinate `first` on.
Panels<double> skip_coordinates(Panels<double> panels, Index first) {
  return {panels.data + first * kPanelWidth<double>, panels.item_count, panels.depth};
}

// Multiplies coordinate k of every item by the root of weights[k], for the first `count`.
void scale_coordinates(Panels<double> panels, const double* weights, Index count) {
  double roots[kPackingDepth];
  for (Index first = 0; first < count; first += kPackingDepth) {
    const Index length = std::min(kPackingDepth, count - first);
    for (Index k = 0; k < length; ++k) roots[k] = std::sqrt(weights[first + k]);
    for (Index item = 0; item < panels.item_count; item += kPanelWidth<double>) {
      double* values = panels.item(item) + first * kPanelWidth<double>;
      for (Index k = 0; k < length; ++k, values += kPanelWidth<double>) {
        for (Index lane = 0; lane < kPanelWidth<double>; ++lane) values[lane] *= roots[k];
      }
    }
  }
}

}  // namespace

void compute_cross_products(const Rows& rows, ConstVectors responses, const double* weights,
                            Span<const std::int64_t> edges, Vectors out, int n_threads) {
  // The number of selected rows before each range.
  std::vector<Index> row_offsets{0};
  for (Index i = 0; i < edges.size; i += 2)
    row_offsets.push_back(row_offsets.back() + edges[i + 1] - edges[i]);
  const Index width = rows.width();
  const auto fill = [&](Index origin, Panels<double> panels, Index offset, Index depth) {
    std::vector<double> scratch;
    PrefetchRange prefetch;
    Index range = std::upper_bound(row_offsets.begin(), row_offsets.end(), origin + offset) -
                  row_offsets.begin() - 1;
    for (const Index end = offset + depth; offset < end; ++range) {
      const Index first = edges[2 * range] + origin + offset - row_offsets[range];
      const Index count = std::min<Index>(end - offset, edges[2 * range + 1] - first);
      const auto target = skip_coordinates(panels, offset);
      visit_block(rows, first, count, scratch, [&](const auto& block) {
        pack_panels(transposed(block.values), block.shift.transposed(), 1.0, target);
      });
      pack_panels(column_range(responses, first, count), Shift{}, 1.0, target, width);
      double* ones = target.item(width + responses.rows);
      for (Index k = 0; k < count; ++k) ones[k * kPanelWidth<double>] = 1;
      if (weights) scale_coordinates(target, weights + first, count);
      offset += count;
      prefetch = get_prefetch_range(rows, first + count, depth);
    }
    return prefetch;
  };
  sum_products(row_offsets.back(), out, n_threads, fill);
}

void compute_gram_matrix(const Rows& rows, Vectors out, int n_threads) {
  const auto fill = [&](Index origin, Panels<double> panels, Index offset, Index count) {
    const auto visit = [&](auto values) {
      pack_panels(column_range(values, origin + offset, count),
                  Shift{Shift::kPerColumn, rows.shift + origin + offset}, 1.0,
                  skip_coordinates(panels, offset));
    };
    std::visit(visit, rows.values);
    return PrefetchRange{};
  };
  sum_products(rows.width(), out, n_threads, fill);
}

}  // namespace specfast::regression
