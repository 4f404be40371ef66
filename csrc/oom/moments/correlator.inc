// The correlations R[s] = Σᵢ mask[i] p[i] z[i + s]ᵀ for 2, 3 or 5 shifts s, by Winograd's minimal
// filtering. A block of rows of p is read as a polynomial, and evaluated at 0, ∞, ±1, ±2 and ±1/2.
// Eight outer products then do the work of 14, 18 or 20. The sums stay at those points until
// finish() interpolates.
template <class T>
class Correlator {
 public:
  static constexpr int kPoints = 8;

  Correlator(Index n_features, Index pitch, Index capacity, int n_shifts, Part part)
      : n_features_(n_features), pitch_(pitch), n_shifts_(n_shifts) {
    for (int point = 0; point < kPoints; ++point) sums_.emplace_back(n_features, pitch, part);
    for (int i = 0; i < 4; ++i) streams_.emplace_back(ceil_div(capacity, block_rows()), pitch);
  }

  void clear() {
    for (auto& sum : sums_) sum.clear();
  }

  // Reads up to kPoints rows past `count`, where mask must be 0 and the rest finite.
  void add(const T* p, const T* mask, const T* z, Index count) {
    const Index n_blocks = ceil_div(count, block_rows());
    // Two points at a time, so that their streams are still in the cache when they are multiplied.
    for (int pair = 0; pair < kPoints / 2; ++pair) {
      if (block_rows() == 4) transform<4>(pair, p, mask, z, n_blocks);
      if (block_rows() == 6) transform<6>(pair, p, mask, z, n_blocks);
      if (block_rows() == 7) transform<7>(pair, p, mask, z, n_blocks);
      for (int i = 0; i < 2; ++i)
        sums_[2 * pair + i].add(n_blocks, streams_[i].operand(), streams_[2 + i].operand());
      check_interrupt();
    }
  }

  // After this, correlation(s) is R[s].
  void finish() {
    for (Index i = 0; i < n_features_; ++i) {
      for (Index j = 0; j < sums_[0].row_length(i); j += kLanes<double>) {
        Vec<double> shifts[kMaxShifts] = {-load(sums_[0].row(i) + j)};
#pragma GCC unroll 3
        for (int pair = 1; pair < kPoints / 2; ++pair) {
          const Root root = kRoots[pair - 1];
          const Vec<double> plus = load(sums_[2 * pair].row(i) + j),
                            minus = load(sums_[2 * pair + 1].row(i) + j);
          double weight = 1 / root.derivative();
#pragma GCC unroll 5
          for (int s = 0; s < kMaxShifts; ++s, weight *= root.x)
            shifts[s] += weight * (s % 2 ? plus - minus : plus + minus);
        }
        shifts[n_shifts_ - 1] += load(sums_[1].row(i) + j);
        for (int s = 0; s < n_shifts_; ++s) store(sums_[s].row(i) + j, shifts[s]);
      }
    }
  }

  const ProductSum<T>& correlation(int shift) const { return sums_[shift]; }

 private:
  static constexpr int kMaxShifts = 5;

  // The finite points are the roots of M(t) = t⁷ - 21/4 t⁵ + 21/4 t³ - t, which for each x is
  // t (t² - x²) (t⁴ + b t² + c). A point's combination of z has the coefficients of M(t) / (t - x).
  struct Root {
    double x, b, c;
    constexpr double derivative() const { return 2 * x * x * ((x * x + b) * x * x + c); }
  };
  static constexpr Root kRoots[] = {{1, -4.25, 1}, {2, -1.25, 0.25}, {0.5, -5, 4}};

  int block_rows() const { return kPoints + 1 - n_shifts_; }

  // Fills the streams with p at the pair's two points, and then with z for them.
  template <int kBlock>
  void transform(int pair, const T* p, const T* mask, const T* z, Index n_blocks) const {
    const Root root = kRoots[pair ? pair - 1 : 0];
    const T x = root.x, square = x * x, b = root.b, c = root.c;
    const Index pitch = pitch_;
    for (Index j = 0; j < pitch; j += kLanes<T>) {
      T* const out[] = {streams_[0].at(0, j), streams_[1].at(0, j), streams_[2].at(0, j),
                        streams_[3].at(0, j)};
      for (Index block = 0; block < n_blocks; ++block) {
        const Index first = block * kBlock, at = block * kLanes<T>;
        const auto left = [&](int i) SPECFAST_LAMBDA {
          return mask[first + i] * load(p + (first + i) * pitch + j);
        };
        const auto right = [&](int i) SPECFAST_LAMBDA { return load(z + (first + i) * pitch + j); };
        if (pair == 0) {
          store(out[0] + at, left(0));
          store(out[1] + at, left(kBlock - 1));
          store(out[2] + at, (right(6) - right(0)) + T(5.25) * (right(2) - right(4)));
          store(out[3] + at, (right(7) - right(1)) + T(5.25) * (right(3) - right(5)));
          continue;
        }
        Vec<T> halves[2];
#pragma GCC unroll 7
        for (int i = kBlock - 1; i >= 0; --i)
          halves[i % 2] = i + 2 < kBlock ? left(i) + square * halves[i % 2] : left(i);
        const Vec<T> even = right(6) + b * right(4) + c * right(2);
        const Vec<T> odd = right(5) + b * right(3) + c * right(1);
        store(out[0] + at, halves[0] + x * halves[1]);
        store(out[1] + at, halves[0] - x * halves[1]);
        store(out[2] + at, even + x * odd);
        store(out[3] + at, even - x * odd);
      }
    }
  }

  Index n_features_, pitch_;
  int n_shifts_;
  std::vector<Panels<T>> streams_;
  std::vector<ProductSum<T>> sums_;
};
