#include "markov/laplacian.hpp"

#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "markov/tuning.hpp"
#include "runtime/pages.hpp"
#include "runtime/threads.hpp"

#define SPECFAST_SIMD_BODY "markov/laplacian.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::markov {
namespace {

constexpr State kStatesPerPoll = 64;

// Ascending degree limits fill-in. A graph that is eliminated densely keeps its order.
std::vector<State> compute_elimination_order(const Adjacency& adjacency) {
  std::vector<State> order(adjacency.get_state_count());
  std::iota(order.begin(), order.end(), 0);
  if (adjacency.get_state_count() <= kDenseStateCount) return order;
  std::vector<Index> degrees(order.size());
  for (const State i : order) degrees[i] = adjacency.offsets[i + 1] - adjacency.offsets[i];
  for (const State j : adjacency.neighbors) ++degrees[j];
  std::stable_sort(order.begin(), order.end(),
                   [&](State a, State b) { return degrees[a] < degrees[b]; });
  return order;
}

struct Edge {
  double weight;
  State neighbor;
};

// A list of edges for each state, in blocks that are reused once the state is eliminated. Memory
// then follows the edges that remain, whose number does not grow.
class EdgeLists {
 public:
  EdgeLists(Index list_count, Index edge_count)
      : blocks_(list_count + edge_count / kBlockEdges + 1), lists_(list_count) {
    prefer_huge_pages(blocks_.data(), blocks_.size() * sizeof(Block));
  }

  void append(State state, State neighbor, double weight) {
    List& list = lists_[state];
    const Index slot = list.size++ % kBlockEdges;
    if (slot == 0) {
      Block* block = free_ ? std::exchange(free_, free_->next) : &blocks_[used_block_count_++];
      (list.last ? list.last->next : list.first) = block;
      list.last = block;
    }
    list.last->edges[slot].weight = weight;
    list.last->edges[slot].neighbor = neighbor;
  }

  // Calls visit(edge) in order of insertion, and releases the list.
  template <class Visit>
  void drain(State state, const Visit& visit) {
    const List& list = lists_[state];
    const Block* block = list.first;
    for (Index remaining = list.size; remaining > 0; remaining -= kBlockEdges) {
      if (remaining > kBlockEdges) __builtin_prefetch(block->next);
      std::for_each_n(block->edges, std::min(remaining, kBlockEdges), visit);
      if (remaining > kBlockEdges) block = block->next;
    }
    if (list.last) list.last->next = std::exchange(free_, list.first);
  }

 private:
  static constexpr Index kBlockEdges = 16;
  struct Block {
    Block* next;
    Edge edges[kBlockEdges];
  };
  struct List {
    Block *first = nullptr, *last = nullptr;
    Index size = 0;
  };

  Buffer<Block> blocks_;
  std::vector<List> lists_;
  Block* free_ = nullptr;
  Index used_block_count_ = 0;
};

// The graph that remains during elimination. States are numbered by their elimination rank, and an
// edge is stored at its endpoint of lower rank.
class Elimination {
 public:
  Elimination(const Adjacency& adjacency, const double* weights, const double* shifts)
      : state_count_(adjacency.get_state_count()),
        sparse_count_(std::max<Index>(state_count_ - kDenseStateCount, 0)),
        sparse_rows_(sparse_count_, sparse_count_ ? adjacency.neighbors.size() : 0),
        dense_rows_((state_count_ - sparse_count_) * (state_count_ - sparse_count_)),
        shifts_(state_count_),
        merged_weights_(state_count_),
        merged_neighbors_(state_count_ + 1) {
    // Untouched capacity costs nothing, unlike growing.
    const Index capacity =
        std::min(kExpectedFill * adjacency.offsets.back(), state_count_ * state_count_ / 2);
    factor_.neighbors.reserve(capacity);
    factor_.fractions.reserve(capacity);
    prefer_huge_pages(factor_.neighbors.data(), capacity * sizeof(State));
    prefer_huge_pages(factor_.fractions.data(), capacity * sizeof(double));
    factor_.order = compute_elimination_order(adjacency);
    factor_.offsets.push_back(0);
    std::vector<State> ranks(state_count_);
    for (State k = 0; k < state_count_; ++k) ranks[factor_.order[k]] = k;
    for (Index i = 0; i < state_count_; ++i) {
      shifts_[ranks[i]] = shifts[i];
      for (Index edge = adjacency.offsets[i]; edge < adjacency.offsets[i + 1]; ++edge)
        add_edge(ranks[i], ranks[adjacency.neighbors[edge]], weights[edge]);
    }
  }

  LaplacianFactor compute_factor() && {
    for (State k = 0; k < sparse_count_; ++k) eliminate_sparse(k);
    for (State k = sparse_count_; k < state_count_; ++k) eliminate_dense(k);
    return std::move(factor_);
  }

 private:
  double* get_dense_row(Index k) {
    return &dense_rows_[(k - sparse_count_) * (state_count_ - sparse_count_)];
  }

  void add_edge(State a, State b, double weight) {
    const State lower = std::min(a, b), upper = a ^ b ^ lower;
    if (lower >= sparse_count_) {
      get_dense_row(lower)[upper - sparse_count_] += weight;
    } else if (weight > 0) {
      sparse_rows_.append(lower, upper, weight);
    }
  }

  // Appends the column of state k, whose edges are in `edges_`, and returns its inverse pivot.
  double append_column(State k) {
    double pivot = shifts_[k];
    for (const Edge& edge : edges_) pivot += edge.weight;
    const double inverse_pivot = pivot >= std::numeric_limits<double>::min() ? 1 / pivot : 0;
    Index entry = factor_.neighbors.size();
    factor_.neighbors.resize(entry + edges_.size());
    factor_.fractions.resize(entry + edges_.size());
    for (const auto& [weight, neighbor] : edges_) {
      factor_.neighbors[entry] = factor_.order[neighbor];
      factor_.fractions[entry++] = weight * inverse_pivot;
      shifts_[neighbor] += weight * inverse_pivot * shifts_[k];
    }
    factor_.inverse_pivots.push_back(inverse_pivot);
    factor_.offsets.push_back(factor_.neighbors.size());
    return inverse_pivot;
  }

  // Fills `edges_` with the merged edges of state k. Any order gives an unbiased factor, and
  // ascending weights minimize its variance. Sorting by the leading bits alone is nearly as
  // accurate, and takes linear time.
  void collect_sorted_edges(State k) {
    Index degree = 0;
    sparse_rows_.drain(k, [&](const Edge& edge) {
      merged_neighbors_[degree] = edge.neighbor;
      degree += merged_weights_[edge.neighbor] == 0;
      merged_weights_[edge.neighbor] += edge.weight;
    });
    edges_.resize(degree);
    if (degree == 0) return;
    const Span<const State> neighbors{merged_neighbors_.data(), degree};
    const auto get_magnitude = [&](State neighbor) {
      std::int64_t bits;
      std::memcpy(&bits, &merged_weights_[neighbor], sizeof bits);
      return bits >> 51;  // the exponent and one bit of the mantissa
    };
    std::int64_t lowest = get_magnitude(neighbors[0]), highest = lowest;
    for (const State neighbor : neighbors) {
      lowest = std::min(lowest, get_magnitude(neighbor));
      highest = std::max(highest, get_magnitude(neighbor));
    }
    auto& offsets = magnitude_offsets_;
    offsets.assign(highest - lowest + 2, 0);
    for (const State neighbor : neighbors) ++offsets[get_magnitude(neighbor) - lowest + 1];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    for (const State neighbor : neighbors) {
      Edge& edge = edges_[offsets[get_magnitude(neighbor) - lowest]++];
      edge.weight = std::exchange(merged_weights_[neighbor], 0);
      edge.neighbor = neighbor;
    }
  }

  void eliminate_sparse(State k) {
    if (k % kStatesPerPoll == 0) check_interrupt();
    collect_sorted_edges(k);
    const double inverse_pivot = append_column(k);

    // Each neighbor is joined to one later neighbor, drawn in proportion to its weight.
    const Index degree = edges_.size(), draw_count = std::max<Index>(degree - 1, 0);
    tail_weights_.assign(degree + 1, 0);
    for (Index e = degree; e-- > 0;) tail_weights_[e] = tail_weights_[e + 1] + edges_[e].weight;
    targets_.resize(draw_count);
    for (Index e = 0; e < draw_count; ++e)
      targets_[e] = tail_weights_[e + 1] * (generator_() * (1.0 / generator_.max()));
    // The binary searches advance together, so that their loads overlap.
    drawn_.assign(draw_count, 0);
    for (State length = degree; length > 1; length -= length / 2) {
      for (Index e = 0; e < draw_count; ++e)
        drawn_[e] += (tail_weights_[drawn_[e] + length / 2] >= targets_[e]) * (length / 2);
    }
    for (Index e = 0; e < draw_count; ++e) {
      add_edge(edges_[e].neighbor, edges_[drawn_[e]].neighbor,
               edges_[e].weight * (tail_weights_[e + 1] * inverse_pivot));
    }
  }

  void eliminate_dense(State k) {
    const double* row = get_dense_row(k);
    edges_.clear();
    for (State j = k + 1; j < state_count_; ++j)
      if (row[j - sparse_count_] > 0) edges_.push_back({row[j - sparse_count_], j});
    const double inverse_pivot = append_column(k);
    for (const auto& [weight, neighbor] : edges_) {
      double* updated_row = get_dense_row(neighbor);
      const double fraction = weight * inverse_pivot;
      for (Index j = neighbor + 1 - sparse_count_; j < state_count_ - sparse_count_; ++j)
        updated_row[j] += fraction * row[j];
    }
  }

  Index state_count_, sparse_count_;
  EdgeLists sparse_rows_;
  std::vector<double> dense_rows_, shifts_, merged_weights_, tail_weights_, targets_;
  std::vector<State> merged_neighbors_, drawn_;
  std::vector<Index> magnitude_offsets_;
  std::vector<Edge> edges_;
  std::minstd_rand generator_;
  LaplacianFactor factor_;
};

// Calls apply(width, input, output) on zero-padded blocks of columns. It may overwrite `input`.
template <class Apply>
void apply_to_blocks(MatrixView<const double> inputs, MatrixView<double> outputs, int n_threads,
                     const Apply& apply) {
  const auto apply_with_width = [&](auto width) {
    parallel_for(ceil_div(inputs.cols, width), n_threads, [&](Index task, int) {
      const Buffer<double> input(inputs.rows * width), output(inputs.rows * width);
      const Index first = task * width, count = std::min<Index>(width, inputs.cols - first);
      for (Index i = 0; i < inputs.rows; ++i)
        for (Index j = 0; j < width; ++j)
          input[i * width + j] = j < count ? inputs(i, first + j) : 0;
      apply(width, input.data(), output.data());
      for (Index i = 0; i < inputs.rows; ++i)
        for (Index j = 0; j < count; ++j) outputs(i, first + j) = output[i * width + j];
    });
  };
  if (inputs.cols == 1) return apply_with_width(std::integral_constant<int, 1>{});
  apply_with_width(std::integral_constant<int, kBlockWidth>{});
}

template <int kWidth>
std::array<double, kWidth> compute_dot_products(const double* a, const double* b, Index size) {
  std::array<double, kWidth> sums{};
  for (Index i = 0; i < size; i += kWidth)
    for (int j = 0; j < kWidth; ++j) sums[j] += a[i + j] * b[i + j];
  return sums;
}

}  // namespace

Laplacian::Laplacian(Adjacency adjacency, int n_threads)
    : adjacency_(std::move(adjacency)),
      n_threads_(adjacency_.offsets.back() < kMinThreadedEdges ? 1 : n_threads) {}

void Laplacian::set_weights(Span<const double> weights) {
  weights_.assign(weights.begin(), weights.end());
  shifts_.assign(adjacency_.get_state_count(), 0);
  for (Index i = 0; i < adjacency_.get_state_count(); ++i) {
    double degree = shifts_[i];
    for (Index edge = adjacency_.offsets[i]; edge < adjacency_.offsets[i + 1]; ++edge) {
      degree += weights[edge];
      shifts_[adjacency_.neighbors[edge]] += weights[edge];
    }
    shifts_[i] = kDiagonalShift * degree;
  }
}

void Laplacian::factorize() {
  factor_ = Elimination(adjacency_, weights_.data(), shifts_.data()).compute_factor();
}

template <int kWidth>
void Laplacian::multiply_block(const double* vectors, double* products) const {
  check_interrupt();
  SPECFAST_DISPATCH(
      multiply_laplacian<kWidth>(adjacency_, weights_.data(), shifts_.data(), vectors, products));
}

template <int kWidth>
void Laplacian::precondition_block(const double* vectors, double* solutions) const {
  std::copy_n(vectors, adjacency_.get_state_count() * kWidth, solutions);
  SPECFAST_DISPATCH(solve_factor<kWidth>(factor_, solutions));
}

// Preconditioned conjugate gradients on each column. A converged column is no longer updated.
template <int kWidth>
void Laplacian::solve_block(double* residuals, double tolerance, double* solutions) const {
  const Index size = adjacency_.get_state_count() * kWidth;
  const auto directions = Buffer<double>::zeros(size);
  const Buffer<double> products(size);
  std::fill_n(solutions, size, 0.0);
  std::array<double, kWidth> limits{}, previous_norms{}, factors{};
  for (int iteration = 0; iteration < kMaxConjugateGradientIterations; ++iteration) {
    precondition_block<kWidth>(residuals, products.data());
    const auto norms = compute_dot_products<kWidth>(residuals, products.data(), size);
    bool is_converged = true;
    for (int j = 0; j < kWidth; ++j) {
      if (iteration == 0) limits[j] = tolerance * tolerance * norms[j];
      is_converged &= !(norms[j] > limits[j]);
      factors[j] = previous_norms[j] > 0 ? norms[j] / previous_norms[j] : 0;
    }
    if (is_converged) return;
    for (Index i = 0; i < size; i += kWidth)
      for (int j = 0; j < kWidth; ++j)
        directions[i + j] = products[i + j] + factors[j] * directions[i + j];

    multiply_block<kWidth>(directions.data(), products.data());
    const auto curvatures = compute_dot_products<kWidth>(directions.data(), products.data(), size);
    for (int j = 0; j < kWidth; ++j)
      factors[j] = norms[j] > limits[j] && curvatures[j] > 0 ? norms[j] / curvatures[j] : 0;
    for (Index i = 0; i < size; i += kWidth) {
      for (int j = 0; j < kWidth; ++j) {
        solutions[i + j] += factors[j] * directions[i + j];
        residuals[i + j] -= factors[j] * products[i + j];
      }
    }
    previous_norms = norms;
  }
}

void Laplacian::multiply(MatrixView<const double> vectors, MatrixView<double> products) const {
  apply_to_blocks(vectors, products, n_threads_, [&](auto width, double* input, double* output) {
    multiply_block<width>(input, output);
  });
}

void Laplacian::precondition(MatrixView<const double> vectors, MatrixView<double> solutions) const {
  apply_to_blocks(vectors, solutions, n_threads_, [&](auto width, double* input, double* output) {
    precondition_block<width>(input, output);
  });
}

void Laplacian::solve(MatrixView<const double> vectors, double tolerance,
                      MatrixView<double> solutions) const {
  apply_to_blocks(vectors, solutions, n_threads_, [&](auto width, double* input, double* output) {
    solve_block<width>(input, tolerance, output);
  });
}

}  // namespace specfast::markov
