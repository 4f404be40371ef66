// What the workers compute from a tile of windows, and how it enters outputs with a leading 1.

// out (n) += times * (leading, rest[0], ..., rest[n - 2])
inline void add_with_leading(double* out, Index n, double leading, const double* rest,
                             double weight) {
  out[0] += weight * leading;
  for (Index j = 1; j < n; ++j) out[j] += weight * rest[j - 1];
}

// coefficients · (1, features). Null coefficients stand for the function 1.
template <class T>
class LinearForm {
 public:
  LinearForm(const FeatureTile<T>& tile, const double* coefficients) {
    if (!coefficients) return;
    constant_ = coefficients[0];
    slopes_ = Buffer<double>::zeros(tile.pitch());
    __builtin_memcpy(slopes_.data(), coefficients + 1, tile.n_features() * sizeof(double));
  }

  SPECFAST_INLINE double operator()(const T* features) const {
    if (slopes_.size() == 0) return constant_;
    Vec<double> sum{};
    for (Index j = 0; j < slopes_.size(); j += kLanes<double>)
      sum += load(&slopes_[j]) * load_as<double>(features + j);
    return constant_ + sum_lanes<double>(sum);
  }

 private:
  double constant_ = 1;
  Buffer<double> slopes_;
};

// Some numbers for each row of a tile, in whole vectors.
class RowTable {
 public:
  RowTable(Index capacity, Index width)
      : pitch_(round_up(width, kLanes<double>)), values_(capacity * pitch_) {}

  Index pitch() const { return pitch_; }
  double* row(Index i) const { return values_.data() + i * pitch_; }
  void clear(Index n_rows) { __builtin_memset(row(0), 0, n_rows * pitch_ * sizeof(double)); }
  Operand<double, kLanes<double>> from_row(Index i) const {
    return {row(i), pitch_, kLanes<double>};
  }

 private:
  Index pitch_;
  Buffer<double> values_;
};

// Several sums over the windows, each of a factor times one of their vectors. They are in float64
// even for float32 features: a factor may sit on a large offset.
template <class T>
class LinearSums {
 public:
  LinearSums(const WindowTile<T>& tile, Index count)
      : tile_(tile),
        factors_(tile.capacity, count),
        totals_(factors_.pitch()),
        sums_(count, tile.features.pitch(), Part::kWhole) {}

  void clear() {
    __builtin_memset(totals_.data(), 0, totals_.size() * sizeof(double));
    sums_.clear();
  }

  // Calls set_factors(table, row, center) for each window. It writes a factor for each sum, in the
  // table's row of the vector that the sum takes.
  template <class SetFactors>
  SPECFAST_INLINE void fill(SetFactors set_factors) {
    factors_.clear(tile_.features.n_rows());
    tile_.for_windows([&](Index row, Index center)
                          SPECFAST_LAMBDA { set_factors(factors_, row, center); });
  }

  void add() {
    const FeatureTile<T>& features = tile_.features;
    const Index n = features.n_rows();
    for (Index j = 0; j < factors_.pitch(); j += kLanes<double>) {
      Vec<double> total{};
      for (Index i = 0; i < n; ++i) total += load(factors_.row(i) + j);
      store(&totals_[j], load(&totals_[j]) + total);
    }
    sums_.add(n, factors_.from_row(0),
              Operand<T, kLanes<double>>{features.row(0), features.pitch(), kLanes<double>});
  }

  const RowTable& factors() const { return factors_; }
  const double* without_leading(Index sum) const { return sums_.row(sum); }

  void add_to(double* out, Index sum, double weight) const {
    add_with_leading(out, tile_.features.n_features() + 1, totals_[sum], sums_.row(sum), weight);
  }

 private:
  const WindowTile<T>& tile_;
  RowTable factors_;
  Buffer<double> totals_;
  ProductSum<double> sums_;
};

// An output (n, n) for Σ (1, a)(1, b)ᵀ, to which everything is added `times` times.
struct Bordered {
  double* data;
  Index n;
  double weight;

  // Σ a and Σ b are two of the linear sums.
  template <class T>
  void add_border(const LinearSums<T>& sums, Index a, Index b) const {
    sums.add_to(data, b, weight);
    for (Index i = 0; i < n - 1; ++i) row(i)[-1] += weight * sums.without_leading(a)[i];
  }

  template <class T>
  void add_whole(const ProductSum<T>& sum) const {
    for (Index i = 0; i < n - 1; ++i) add_row(i, sum.row(i), n - 1);
  }

  // The matrix that has the first's lower triangle, and whose transpose has the second's.
  template <class T>
  void add_triangles(const ProductSum<T>& lower, const ProductSum<T>& transposed) const {
    for (Index i = 0; i < n - 1; ++i) add_row(i, lower.row(i), i + 1);
    constexpr Index kBand = 8;
    for (Index first = 0; first < n - 1; first += kBand) {
      const Index end = first + kBand < n - 1 ? first + kBand : n - 1;
      for (Index i = 0; i < end; ++i) {
        for (Index j = i < first ? first : i + 1; j < end; ++j)
          row(i)[j] += weight * transposed.row(j)[i];
      }
    }
  }

 private:
  double* row(Index i) const { return data + (1 + i) * n + 1; }

  void add_row(Index i, const double* __restrict from, Index length) const {
    double* __restrict to = row(i);
    const double factor = weight;
    for (Index j = 0; j < length; ++j) to[j] += factor * from[j];
  }
};

// Σ p fᵀ, Σ p f'ᵀ, Σ p pᵀ and Σ f fᵀ. A sum over the rows of chains, and the same sum a few rows
// on, differ only at the chains' ends. So Σ f fᵀ follows from Σ p pᵀ. At order 1 it also means that
// the upper triangle of the correlation at a shift follows from the lower one at the opposite
// shift, and lower triangles at five shifts cost two thirds of what whole matrices at three do.
template <class T>
class PairSums {
 public:
  explicit PairSums(const WindowTile<T>& tile)
      : tile_(tile),
        n_opposite_(tile.windows.order == 1 ? tile.reach : 0),
        mask_(tile.capacity + FeatureTile<T>::kSlack),
        means_(tile, 3),
        correlator_(tile.features.n_features(), tile.features.pitch(), tile.capacity,
                    n_opposite_ ? 2 * n_opposite_ + 1 : 2,
                    n_opposite_ ? Part::kLower : Part::kWhole) {
    for (Index i = 0; i < 1 + (n_opposite_ ? n_opposite_ : 1); ++i)
      queues_.emplace_back(tile.features.n_features(), tile.features.pitch(), Part::kLower);
  }

  void clear() {
    means_.clear();
    correlator_.clear();
    for (auto& queue : queues_) queue.clear();
  }

  void add() {
    const FeatureTile<T>& z = tile_.features;
    const Index present = tile_.shift(Vector::kPresent), last = tile_.reach;
    __builtin_memset(mask_.data(), 0, mask_.size() * sizeof(T));
    means_.fill([&](const RowTable& table, Index row, Index) SPECFAST_LAMBDA {
      table.row(row)[kPast] = table.row(row + present)[kPresent] = 1;
      table.row(row + last)[kFuture] = mask_[row] = 1;
    });
    means_.add();

    const Index first_shift = n_opposite_ ? -n_opposite_ : tile_.windows.order;
    correlator_.add(z.row(0), mask_.data(), z.row(first_shift), z.n_rows() - tile_.reach);

    queue_ends(queues_[kSquareEnds], tile_.windows.order, 0);
    for (Index shift = 1; shift <= n_opposite_; ++shift) queue_ends(queues_[shift], shift, shift);
    if (!n_opposite_) {
      tile_.for_windows(
          [&](Index row, Index) { queues_[kPastSquare].push(1, z.row(row), z.row(row)); });
    }
  }

  void finish() {
    correlator_.finish();
    for (auto& queue : queues_) queue.flush();
    for (Index shift = 1; shift <= n_opposite_; ++shift) queues_[shift].add(correlation(-shift));
    queues_[kSquareEnds].add(past_square());
  }

  void merge(const oom::MomentSums& out, Index jackknife_block, double weight) const {
    const Index n = tile_.features.n_features() + 1;
    const auto add_lagged = [&](double* jackknife_blocks, Index later) {
      const Bordered sum{jackknife_blocks + jackknife_block * n * n, n, weight};
      sum.add_border(means_, kPast, later);
      n_opposite_ ? sum.add_triangles(correlation(later), queues_[later].sum())
                  : sum.add_whole(correlator_.correlation(later - kPresent));
    };
    const auto add_square = [&](double* data, Index which, const ProductSum<T>& lower) {
      const Bordered sum{data, n, weight};
      sum.add_border(means_, which, which);
      sum.add_triangles(lower, lower);
    };
    add_lagged(out.past_present, kPresent);
    if (tile_.windows.has_future) add_lagged(out.past_future, kFuture);
    add_square(out.past_past + jackknife_block * n * n, kPast, past_square());
    add_square(out.present_present, kPresent, queues_[kSquareEnds].sum());
  }

 private:
  // At order 1 these are also the vectors' shifts.
  enum Mean { kPast, kPresent, kFuture };
  // At order 1 the first is followed by the ends for each opposite shift instead.
  enum Queue { kSquareEnds, kPastSquare };

  const ProductSum<T>& correlation(Index shift) const {
    return correlator_.correlation(n_opposite_ + shift);
  }
  const ProductSum<T>& past_square() const {
    return n_opposite_ ? correlation(0) : queues_[kPastSquare].sum();
  }

  // What Σ z[i] z[i - back]ᵀ over the chains gains when they move on by `shift` rows.
  void queue_ends(ProductQueue<T>& queue, Index shift, Index back) const {
    const FeatureTile<T>& z = tile_.features;
    for (const Chain chain : tile_.chains()) {
      for (Index i = 0; i < shift && i < chain.count; ++i) {
        const Index lost = chain.row + i, gained = chain.row + chain.count + shift - 1 - i;
        queue.push(-1, z.row(lost), z.row(lost - back));
        queue.push(1, z.row(gained), z.row(gained - back));
      }
    }
  }

  const WindowTile<T>& tile_;
  // The negative shifts among the correlator's: none above order 1.
  Index n_opposite_;
  Buffer<T> mask_;
  LinearSums<T> means_;
  Correlator<T> correlator_;
  std::vector<ProductQueue<T>> queues_;
};
