#include "regression/linalg/rows.hpp"

#include <optional>
#include <vector>

#include "regression/linalg/interleaved.hpp"
#include "regression/linalg/row_blocks.hpp"
#include "runtime/threads.hpp"

namespace specfast::regression {
namespace {

// The partition of a pass into tasks, and of each task into blocks that stay in cache.
struct RowPartition {
  Index block_rows, task_rows, n_tasks;
  int n_threads;

  RowPartition(const Rows& rows, Index n_vectors, int thread_limit) {
    const Index width = rows.width(), count = rows.count();
    if (is_column_major(rows)) {
      block_rows = std::clamp<Index>((1 << 20) / width / 32 * 32, 32, kMaxBlockRows);
    } else {
      // Each block reads all the vectors and updates all their sums, which more rows amortize.
      const Index min_block_rows = n_vectors > 12 ? 32 : (n_vectors > 2 ? 16 : 8);
      block_rows = std::clamp<Index>(4096 / width / 8 * 8, min_block_rows, 256);
    }
    // Enough rows to amortize merging the sums, and enough tasks to balance the load.
    const Index min_rows = std::clamp<Index>(count * width / 8, 1 << 15, 1 << 20) / width;
    task_rows = round_up(std::max<Index>(min_rows + 1, 32), block_rows);
    n_tasks = ceil_div(count, task_rows);
    n_threads = choose_thread_count(count * (1 + n_vectors / 4.0) * width, thread_limit);
    n_threads = std::max<Index>(1, std::min<Index>(n_threads, n_tasks));
  }

  // Calls callback(first, block) for each block of the task.
  template <class Callback>
  void visit_blocks(const Rows& rows, Index task, const Callback& callback) const {
    std::vector<double> scratch;
    const Index end = std::min(rows.count(), (task + 1) * task_rows);
    for (Index first = task * task_rows; first < end; first += block_rows) {
      visit_block(rows, first, std::min(block_rows, end - first), scratch,
                  [&](const auto& block) { callback(first, block); });
    }
  }
};

// out = the sum of what add(first, block, sums, worker) adds to `sums` for every block.
template <class Add>
void sum_over_blocks(const Rows& rows, const RowPartition& partition, Vectors out, const Add& add) {
  const Index pitch = round_up(out.cols, 8);
  Buffer<double> parts(partition.n_threads * out.rows * pitch);
  const auto part = [&](int worker) {
    return Vectors{&parts[worker * out.rows * pitch], out.rows, out.cols, pitch};
  };
  set_to_zero(out);
  parallel_reduce(
      partition.n_tasks, partition.n_threads,
      [&](Index task, int worker) {
        set_to_zero(part(worker));
        partition.visit_blocks(rows, task, [&](Index first, const auto& block) {
          add(first, block, part(worker), worker);
        });
      },
      [&](Index, int worker) {
        for (Index c = 0; c < out.rows; ++c)
          add_multiple(1, part(worker).row(c), out.row(c), out.cols);
      });
}

// Prefetching helps only if X exceeds the cache, and if it does not evict the current rows.
template <class T>
Block<T> tune_prefetching(Block<T> block, const Rows& rows) {
  if (rows.count() * rows.width() * Index{sizeof(T)} <= kLastLevelCacheBytes ||
      block.values.cols * Index{sizeof(T)} > kMaxPrefetchedRowBytes)
    block.prefetch_distance = 0;
  return block;
}

// out[j] += Σᵢ weights[i] block(i, j)².
template <class T>
void add_weighted_squares(const Block<T>& block, const double* weights, double* out) {
  const bool is_transposed = block.is_column_major();
  const Block<T> lines = is_transposed ? block.transposed() : block;
  const Index length = lines.values.cols;
  std::vector<double> squares(length);
  for (Index i = 0; i < lines.values.rows; ++i) {
    const double one = 1;
    copy_filtered(lines.row_range(i, 1), {&one, 1}, 0, {squares.data(), 1, length, length});
    for (double& value : squares) value *= value;
    if (is_transposed) {
      out[i] += dot(squares.data(), weights, length);
    } else {
      add_multiple(weights[i], squares.data(), out, length);
    }
  }
}

// The interleaved width for `n_vectors`, or 0 if a pass over `rows` should use add_products().
Index choose_interleaved_width(const Rows& rows, Index n_vectors) {
  if (is_column_major(rows) || rows.width() < kMinInterleavedColumns) return 0;
  return regression::choose_interleaved_width(n_vectors);
}

// Products of the blocks of a row-major X with interleaved vectors. Each worker copies its block,
// shifted and in double precision, and prefetches the next block during the products.
class InterleavedPass {
 public:
  // `n_products` is the number of products with each block, over which prefetching is spread.
  InterleavedPass(const RowPartition& partition, ConstVectors in, Index width, Index n_products)
      : width_(width),
        n_products_(n_products),
        block_rows_(partition.block_rows),
        scratch_size_(round_up(block_rows_ * (in.cols + width), 16)),
        vector_buffer_(Buffer<double>::zeros(in.cols * width)),
        scratch_(partition.n_threads * scratch_size_),
        vectors_{vector_buffer_.data(), in.cols, width, width} {
    copy_transposed(in, vectors_);
  }

  struct LoadedBlock {
    Vectors values, scores;
    PrefetchCursor cursor;
  };

  // Copies the block, and writes its products with the vectors to `out` and to `scores`.
  template <class T>
  LoadedBlock multiply(Block<T> block, Vectors out, int worker) {
    const Index count = block.values.rows, length = block.values.cols;
    double* scratch = &scratch_[worker * scratch_size_];
    LoadedBlock loaded{{scratch + block_rows_ * width_, count, length, length},
                       {scratch, count, width_, width_},
                       {reinterpret_cast<std::uintptr_t>(block.values.data), 0}};
    if (block.prefetch_distance == count * length) {
      const Index n_bytes = block.prefetch_distance * sizeof(T);
      loaded.cursor.address += n_bytes;
      loaded.cursor.step =
          ceil_div(n_bytes, n_products_ * count_interleaved_steps(count, length, width_));
      block.prefetch_distance = 0;
    }
    const double one = 1;
    copy_filtered(block, {&one, 1}, 0, loaded.values);
    set_to_zero(loaded.scores);
    add_interleaved_products(read_only(loaded.values), read_only(vectors_), loaded.scores,
                             loaded.cursor);
    copy_transposed(read_only(column_range(loaded.scores, 0, out.rows)), out);
    return loaded;
  }

 private:
  Index width_, n_products_, block_rows_, scratch_size_;
  Buffer<double> vector_buffer_, scratch_;
  Vectors vectors_;
};

}  // namespace

void estimate_column_means(const Rows& rows, double* out) {
  const auto visit = [&](auto values) {
    const Index count = std::min<Index>(values.rows, 32), step = values.rows / count;
    std::fill_n(out, values.cols, 0.0);
    for (Index i = 1; i < count; ++i) {
      for (Index j = 0; j < values.cols; ++j) out[j] += double{values(i * step, j)} - values(0, j);
    }
    for (Index j = 0; j < values.cols; ++j) out[j] = values(0, j) + out[j] / count;
  };
  std::visit(visit, rows.values);
}

void multiply(const Rows& rows, ConstVectors in, Vectors out, int n_threads) {
  const RowPartition partition(rows, in.rows, n_threads);
  std::optional<InterleavedPass> pass;
  if (const Index width = choose_interleaved_width(rows, in.rows))
    pass.emplace(partition, in, width, 1);
  parallel_for(partition.n_tasks, partition.n_threads, [&](Index task, int worker) {
    partition.visit_blocks(rows, task, [&](Index first, const auto& block) {
      const Vectors scores = column_range(out, first, block.values.rows);
      if (pass) return void(pass->multiply(block, scores, worker));
      set_to_zero(scores);
      add_products(block, in, scores);
    });
  });
}

void multiply_transposed(const Rows& rows, ConstVectors in, Vectors out, double* squares,
                         const double* weights, int n_threads) {
  const Index width = rows.width();
  const auto add_block = [&](Index first, const auto& block, Vectors sums, double* block_squares) {
    add_products(block.transposed(), column_range(in, first, block.values.rows), sums);
    if (squares && weights) add_weighted_squares(block, weights + first, block_squares);
    if (squares && !weights) add_column_squares(block, block_squares);
  };
  // If per-thread partial sums would be large, the threads divide the columns instead of the rows.
  const Index strip_width = in.rows > 2 ? kNarrowStripWidth : kColumnStripWidth;
  if (width > 4 * kColumnStripWidth ||
      (in.rows > 2 && width > 4 * strip_width && width > rows.count())) {
    n_threads = choose_thread_count((1 + in.rows / 4.0) * width * rows.count(), n_threads);
    return parallel_for(ceil_div(width, strip_width), n_threads, [&](Index strip, int) {
      const Index left = strip * strip_width, count = std::min(strip_width, width - left);
      Rows part{rows.values, rows.shift + left, rows.filter};
      std::visit([&](auto& values) { values = column_range(values, left, count); }, part.values);
      const Vectors sums = column_range(out.row_range(0, in.rows), left, count);
      double* strip_squares = squares ? squares + left : nullptr;
      set_to_zero(sums);
      if (squares) std::fill_n(strip_squares, count, 0.0);
      const RowPartition partition(part, in.rows, 1);
      for (Index task = 0; task < partition.n_tasks; ++task) {
        check_interrupt();
        partition.visit_blocks(part, task, [&](Index first, const auto& block) {
          add_block(first, block, sums, strip_squares);
        });
      }
    });
  }
  Buffer<double> totals((in.rows + 1) * width);
  const auto add = [&](Index first, const auto& block, Vectors sums, int) {
    add_block(first, block, sums.row_range(0, in.rows), sums.row(in.rows));
  };
  sum_over_blocks(rows, RowPartition(rows, in.rows, n_threads),
                  {totals.data(), in.rows + 1, width, width}, add);
  for (Index c = 0; c < in.rows; ++c) std::copy_n(&totals[c * width], width, out.row(c));
  if (squares) std::copy_n(&totals[in.rows * width], width, squares);
}

void apply_normal_operator(const Rows& rows, ConstVectors in, Vectors out,
                           const std::function<void(Index, Vectors)>& transform, int n_threads) {
  const RowPartition partition(rows, 2 * in.rows, n_threads);
  const Index pitch = round_up(partition.block_rows, 8), scratch_size = in.rows * pitch + 64;
  Buffer<double> scratch(partition.n_threads * scratch_size);
  if (const Index width = choose_interleaved_width(rows, in.rows)) {
    InterleavedPass pass(partition, in, width, 2);
    const Index size = rows.width() * width;
    const auto add = [&](Index first, const auto& block, Vectors sums, int worker) {
      const Vectors scores{&scratch[worker * scratch_size], in.rows, block.values.rows, pitch};
      auto loaded = pass.multiply(block, scores, worker);
      transform(first, scores);
      copy_transposed(read_only(scores), loaded.scores);
      add_interleaved_products(read_only(transposed(loaded.values)), read_only(loaded.scores),
                               {sums.data, rows.width(), width, width}, loaded.cursor);
    };
    Buffer<double> total(size);
    sum_over_blocks(rows, partition, {total.data(), 1, size, size}, add);
    return copy_transposed({total.data(), rows.width(), in.rows, width}, out);
  }
  sum_over_blocks(
      rows, partition, out, [&](Index first, const auto& block, Vectors sums, int worker) {
        const Vectors scores{&scratch[worker * scratch_size], in.rows, block.values.rows, pitch};
        set_to_zero(scores);
        add_products(block.is_column_major() ? block : block.halve_prefetch_distance(), in, scores);
        transform(first, scores);
        add_products(block.transposed(), read_only(scores), sums);
      });
}

bool try_fused_normal_product(const Rows& rows, const double* in, double mean,
                              const double* weights, double* out, int n_threads) {
  const Index width = rows.width();
  if (width < kMinFusedRowLength || is_column_major(rows)) return false;
  const RowPartition partition(rows, 2, n_threads);
  sum_over_blocks(rows, partition, {out, 1, width, width},
                  [&](Index first, auto block, Vectors sums, int) {
                    double scores[kMaxBlockRows];
                    std::fill_n(scores, block.values.rows, -mean);
                    add_normal_product(tune_prefetching(block, rows), in, scores, sums.data,
                                       weights ? weights + first : nullptr);
                  });
  return true;
}

bool has_short_columns(const Rows& rows) {
  const auto is_short = [](auto m) {
    return m.row_stride == 1 && m.rows >= kMinFusedRowLength &&
           m.rows * Index{sizeof(*m.data)} <= kMaxShortColumnBytes;
  };
  return rows.filter.size == 0 && is_column_major(rows) && std::visit(is_short, rows.values);
}

void multiply_by_columns(const Rows& rows, const double* in, double* sums, double* out,
                         int n_threads) {
  Rows columns = rows;
  std::visit([](auto& values) { values = transposed(values); }, columns.values);
  const auto add = [&](Index first, auto block, Vectors part, int) {
    block.shift = {Shift::kPerRow, rows.shift + first};
    add_normal_product(tune_prefetching(block, rows), in, sums + first, part.data);
  };
  sum_over_blocks(columns, RowPartition(columns, 2, n_threads),
                  {out, 1, rows.count(), rows.count()}, add);
}

void compute_projection_norms(const Rows& rows, const double* means, ConstVectors rotations,
                              ConstVectors loadings, Vectors out, int n_threads) {
  const Index width = rows.width(), rank = rotations.rows;
  const RowPartition partition(rows, 2 * rank, n_threads);
  parallel_for(partition.n_tasks, partition.n_threads, [&](Index task, int) {
    Buffer<double> buffer(partition.block_rows * (width + rank));
    partition.visit_blocks(rows, task, [&](Index first, const auto& block) {
      const Index count = block.values.rows;
      const Vectors residuals{buffer.data(), count, width, width};
      const Vectors scores{buffer.data() + count * width, count, rank, rank};
      const double minus_one = -1;
      // The residuals start negated, so that adding the reconstruction gives their negative.
      copy_filtered(block, {&minus_one, 1}, 0, residuals);
      for (Index i = 0; i < count; ++i) {
        for (Index j = 0; j < width; ++j) residuals.row(i)[j] += means[j];
      }
      if (rank > 0) {
        set_to_zero(scores);
        add_products(Block<double>{rotations}, read_only(residuals), scores);
        for (Index i = 0; i < count * rank; ++i) scores.data[i] = -scores.data[i];
        add_products(Block<double>{transposed(loadings)}, read_only(scores), residuals);
      }
      for (Index i = 0; i < count; ++i) {
        out(0, first + i) = dot(scores.row(i), scores.row(i), rank);
        out(1, first + i) = dot(residuals.row(i), residuals.row(i), width);
      }
    });
  });
}

}  // namespace specfast::regression
