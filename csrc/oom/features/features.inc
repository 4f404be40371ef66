// Feature vectors for a tile of frames.

// cos and sin of 2π turns, for turns in [-1/2, 1/2], from the series at half the angle.
template <class T>
SPECFAST_INLINE void cos_sin(Vec<T> turns, Vec<T>& cos, Vec<T>& sin) {
  constexpr int kTerms = sizeof(T) == 8 ? 11 : 6;
  const Vec<T> half = turns * T(3.14159265358979323846), square = half * half;
  Vec<T> c = splat<T>(1), s = c;
#pragma GCC unroll 11
  for (int k = kTerms; k > 0; --k) {
    c = T(1) - c * (square * T(1.0 / ((2 * k - 1) * (2 * k))));
    s = T(1) - s * (square * T(1.0 / ((2 * k) * (2 * k + 1))));
  }
  s *= half;
  cos = (c - s) * (c + s);
  sin = T(2) * s * c;
}

template <class T, int kBytes = kVectorBytes>
SPECFAST_INLINE T min_lane(typename VectorOf<T, kBytes>::type v) {
  if constexpr (kBytes == 2 * sizeof(T)) {
    return v[0] < v[1] ? v[0] : v[1];
  } else {
    typename VectorOf<T, kBytes / 2>::type halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return min_lane<T, kBytes / 2>(lane_min(halves[0], halves[1]));
  }
}

// Rows are appended as raw frames; evaluate() then fills row i with the features of rows
// i .. i + map.frames - 1. Padding columns are zero.
template <class T>
class FeatureTile {
 public:
  // Kernels work on whole blocks of rows, and may read this many zeros before and after them.
  static constexpr Index kSlack = 8;

  FeatureTile(const oom::FeatureMap& map, Index capacity)
      : map_(map),
        width_(map.columns.size()),
        n_coordinates_(map.n_coordinates()),
        n_directions_(map.n_directions()),
        n_features_(map.n_features()),
        pitch_(round_up(n_features_, kLanes<T>)),
        // Where the columns are the features, they are written straight to their final place.
        is_direct_(map.kind == oom::FeatureMap::Kind::kCoordinates && map.frames == 1 &&
                   !has_angles()),
        origins_(width_),
        factors_(width_),
        features_(Buffer<T>::zeros((capacity + 2 * kSlack) * pitch_)) {
    for (Index j = 0; j < width_; ++j) {
      const auto& column = map.columns[j];
      origins_[j] = column.origin;
      factors_[j] = column.period > 0 ? 1 / column.period : column.scale;
    }
    if (!is_direct_)
      coordinates_ = Buffer<T>::zeros((capacity + kSlack + map.frames) * n_coordinates_);
    if (has_angles()) columns_ = Buffer<double>::zeros((capacity + kLanes<double>)*width_);
    if (map.kind != oom::FeatureMap::Kind::kCoordinates) transpose_centers();
    if (is_projected()) prepare_projection(capacity);
  }

  Index n_rows() const { return n_rows_; }
  Index n_features() const { return n_features_; }
  Index pitch() const { return pitch_; }
  T* row(Index i) const { return features_.data() + (kSlack + i) * pitch_; }
  void clear() { n_rows_ = 0; }

  void append(const oom::Piece& piece, Index first, Index step, Index count) {
    if (piece.element == oom::Element::kF32) {
      append(static_cast<const float*>(piece.data), piece, first, step, count);
    } else {
      append(static_cast<const double*>(piece.data), piece, first, step, count);
    }
    n_rows_ += count;
  }

  void evaluate() {
    fill_rows();
    // What an earlier tile left past the end is masked, but would still change the rounding.
    const Index n_whole = n_rows_ - (map_.frames - 1);
    __builtin_memset(row(n_whole), 0, (n_rows_ + kSlack - n_whole) * pitch_ * sizeof(T));
  }

 private:
  static constexpr int kBlockRows = 4, kRowsAhead = 16;
  // Rows that stay in the first-level cache between the steps of fill_rows().
  static constexpr Index kChunkRows = 16;
  // Outliers are clamped here, so that squared distances stay finite and below the padding's.
  static constexpr double kFarthest = sizeof(T) == 8 ? 1e100 : 1e12;

  void fill_rows() {
    if (has_angles()) expand_angles();
    if (map_.kind == oom::FeatureMap::Kind::kCoordinates) {
      for (Index i = 0; !is_direct_ && i < n_rows_; ++i) {
        __builtin_memcpy(row(i), &coordinates_[i * n_coordinates_], n_features_ * sizeof(T));
      }
      return;
    }
    if (is_projected()) project();
    constexpr int kWide = kVectorRegisters / 8;
    for (Index first = 0; first < n_rows_; first += kChunkRows) {
      const Index end = first + kChunkRows < n_rows_ ? first + kChunkRows : n_rows_;
      for (Index i = first; i < end; i += kBlockRows) {
        Index column = 0;
        for (; column + kWide * kLanes<T> <= pitch_; column += kWide * kLanes<T>)
          square_distances<kWide>(i, column);
        const Index left = (pitch_ - column) / kLanes<T>;
        if (left == 1) square_distances<1>(i, column);
        if (left == 2) square_distances<2>(i, column);
        if (left == 3) square_distances<3>(i, column);
      }
      if (map_.kind == oom::FeatureMap::Kind::kPartition) {
        exponentiate_normalized(first, end);
      } else {
        for (T *z = row(first), *last = row(end); z < last; z += kLanes<T>) {
          store(z, exp_nonpositive<T>(-load(z)));
        }
      }
    }
  }

  bool has_angles() const { return n_coordinates_ > width_; }

  bool is_projected() const { return !map_.projection.empty(); }

  static SPECFAST_INLINE double clamp(double x) {
    x = x < kFarthest ? x : kFarthest;
    return x > -kFarthest ? x : -kFarthest;
  }

  void prepare_projection(Index capacity) {
    const Index pitch = round_up(n_directions_, kLanes<T>);
    projection_ = Buffer<T>::zeros(n_coordinates_ * pitch);
    for (Index k = 0; k < n_coordinates_; ++k) {
      for (Index j = 0; j < n_directions_; ++j)
        projection_[k * pitch + j] = clamp(map_.projection[k * n_directions_ + j]);
    }
    projected_ = Buffer<T>::zeros((capacity + kSlack + map_.frames) * n_directions_ + pitch);
  }

  // Rows are packed, so a row's last vector spills into later rows. It is therefore written first.
  void project() {
    static_assert(kTileRows <= kSlack);
    const Index depth = n_coordinates_, length = n_directions_;
    const Index pitch = round_up(length, kLanes<T>);
    const Vec<T> farthest = splat<T>(kFarthest);
    for (Index i = 0; i < n_rows_; i += kTileRows) {
      for (Index column = pitch - kLanes<T>; column >= 0; column -= kLanes<T>) {
        const T *x = &coordinates_[i * depth], *directions = &projection_[column];
        T* const out = &projected_[i * length + column];
        register_tile<Term::kProduct, kTileRows, 1, T>(
            depth, [&](Index k, int r) SPECFAST_LAMBDA { return x[r * depth + k]; },
            [&](Index k, int) SPECFAST_LAMBDA { return load(directions + k * pitch); },
            [&](int r, int, Vec<T> sum) SPECFAST_LAMBDA {
              store(out + r * length, lane_max(lane_min(sum, farthest), -farthest));
            });
      }
    }
  }

  void transpose_centers() {
    const Index length = map_.frames * n_directions_;
    centers_ = Buffer<T>::zeros(length * pitch_);
    for (Index j = 0; j < n_features_; ++j) {
      for (Index k = 0; k < length; ++k)
        centers_[k * pitch_ + j] = clamp(map_.centers[j * length + k]);
    }
    for (Index j = n_features_; j < pitch_; ++j) centers_[j] = 1e6 * kFarthest;
  }

  template <class From>
  void append(const From* data, const oom::Piece& piece, Index first, Index step, Index count) {
    const MatrixView<const From> frames{data + first * piece.row_stride, count, width_,
                                        step * piece.row_stride, piece.col_stride};
    if (has_angles()) {
      const Index column_pitch = columns_.size() / width_;
      convert(frames, MatrixView<double>{&columns_[n_rows_], count, width_, 1, column_pitch});
    } else {
      const Index pitch = is_direct_ ? pitch_ : width_;
      T* out = is_direct_ ? row(n_rows_) : &coordinates_[n_rows_ * pitch];
      convert(frames, MatrixView<T>{out, count, width_, pitch, 1});
    }
  }

  template <class From, class To>
  void convert(MatrixView<const From> frames, MatrixView<To> out) const {
    shift_and_scale(frames, out);
    constexpr int kAtOnce = 8;
    for (const oom::Warp& warp : map_.warps) {
      Index i = 0;
      for (; i + kAtOnce <= frames.rows; i += kAtOnce) redo_warped<kAtOnce>(warp, i, frames, out);
      for (; i < frames.rows; ++i) redo_warped<1>(warp, i, frames, out);
    }
  }

  template <int kCount, class From, class To>
  SPECFAST_INLINE void redo_warped(const oom::Warp& warp, Index first,
                                   MatrixView<const From> frames, MatrixView<To> out) const {
    const Index j = warp.column;
    const double origin = origins_[j], factor = factors_[j];
    double x[kCount];
    for (int i = 0; i < kCount; ++i) x[i] = frames(first + i, j);
    warp.apply(x);
    for (int i = 0; i < kCount; ++i) out(first + i, j) = clamp((x[i] - origin) * factor);
  }

  // In the widest vectors that fit a row. A row's last vector may overlap the one before.
  template <int kCount = kLanes<double>, class From, class To>
  void shift_and_scale(MatrixView<const From> frames, MatrixView<To> out) const {
    const Index width = width_, last = width - kCount;
    const double *origins = origins_.data(), *factors = factors_.data();
    if constexpr (kCount == 1) {
      for (Index j = 0; j < width; ++j) {
        const double origin = origins[j], factor = factors[j];
        for (Index i = 0; i < frames.rows; ++i) out(i, j) = clamp((frames(i, j) - origin) * factor);
      }
    } else if (last < 0 || frames.col_stride != 1 || out.col_stride != 1) {
      shift_and_scale<kCount / 2>(frames, out);
    } else {
      using Wide = typename VectorOf<double, kCount * sizeof(double)>::type;
      using Narrow = typename VectorOf<To, kCount * sizeof(To)>::type;
      const Wide farthest = kFarthest - Wide{};
      for (Index i = 0; i < frames.rows; ++i) {
        // Rows a lag apart are too far apart for the processor to foresee.
        const From* upcoming = frames.row(i + kRowsAhead < frames.rows ? i + kRowsAhead : i);
        for (Index next = 0; next < width; next += kCount) {
          const Index j = next < last ? next : last;
          __builtin_prefetch(upcoming + j);
          typename VectorOf<From, kCount * sizeof(From)>::type raw;
          Wide origin, factor;
          __builtin_memcpy(&raw, frames.row(i) + j, sizeof raw);
          __builtin_memcpy(&origin, origins + j, sizeof origin);
          __builtin_memcpy(&factor, factors + j, sizeof factor);
          const Wide x = (__builtin_convertvector(raw, Wide) - origin) * factor;
          const auto narrow =
              __builtin_convertvector(lane_max(lane_min(x, farthest), -farthest), Narrow);
          __builtin_memcpy(out.row(i) + j, &narrow, sizeof narrow);
        }
      }
    }
  }

  void expand_angles() {
    constexpr double kRounder = 6755399441055744.0;
    const Index column_pitch = columns_.size() / width_, pitch = n_coordinates_;
    T* out = coordinates_.data();
    for (Index j = 0; j < width_; ++j, ++out) {
      const double* column = &columns_[j * column_pitch];
      if (map_.columns[j].period <= 0) {
        for (Index i = 0; i < n_rows_; ++i) out[i * pitch] = column[i];
        continue;
      }
      const double radius = clamp(map_.columns[j].scale);
      for (Index i = 0; i < n_rows_; i += kLanes<double>) {
        Vec<double> turns = load(column + i), cos, sin;
        turns -= (turns + kRounder) - kRounder;
        cos_sin<double>(lane_max(lane_min(turns, splat(0.5)), splat(-0.5)), cos, sin);
        cos *= radius;
        sin *= radius;
        for (int lane = 0; lane < kLanes<double>; ++lane) {
          out[(i + lane) * pitch] = cos[lane];
          out[(i + lane) * pitch + 1] = sin[lane];
        }
      }
      ++out;
    }
  }

  // Differences are taken first: expanding the square would cancel digits in float32.
  template <int kVectors>
  SPECFAST_INLINE void square_distances(Index first_row, Index column) {
    const Index row_length = n_directions_, pitch = pitch_;
    const Buffer<T>& points = is_projected() ? projected_ : coordinates_;
    const T *x = &points[first_row * row_length], *centers = &centers_[column];
    T* const out = row(first_row) + column;
    register_tile<Term::kSquaredDifference, kBlockRows, kVectors, T>(
        map_.frames * row_length,
        [&](Index k, int r) SPECFAST_LAMBDA { return x[r * row_length + k]; },
        [&](Index k, int v) SPECFAST_LAMBDA { return load(centers + k * pitch + v * kLanes<T>); },
        [&](int r, int v, Vec<T> sum)
            SPECFAST_LAMBDA { store(out + r * pitch + v * kLanes<T>, sum); });
  }

  // Measured from the nearest center, so that the sum is at least 1 however far the frame lies.
  // Each step runs over all rows, which keeps its slow reductions off the next step's path.
  void exponentiate_normalized(Index first, Index end) {
    const Index pitch = pitch_, count = end - first;
    T* const rows = row(first);
    T nearest[kChunkRows], totals[kChunkRows];
    for (Index i = 0; i < count; ++i) {
      Vec<T> least = load(rows + i * pitch);
      for (Index j = kLanes<T>; j < pitch; j += kLanes<T>)
        least = lane_min(least, load(rows + i * pitch + j));
      nearest[i] = min_lane<T>(least);
    }
    for (Index i = 0; i < count; ++i) {
      Vec<T> sum{};
      for (T* z = rows + i * pitch; z < rows + (i + 1) * pitch; z += kLanes<T>) {
        const Vec<T> value = exp_nonpositive<T>(nearest[i] - load(z));
        store(z, value);
        sum += value;
      }
      totals[i] = sum_lanes<T>(sum);
    }
    for (Index i = 0; i < count; ++i) {
      const T factor = 1 / totals[i];
      for (T* z = rows + i * pitch; z < rows + (i + 1) * pitch; z += kLanes<T>)
        store(z, load(z) * factor);
    }
  }

  const oom::FeatureMap& map_;
  Index width_, n_coordinates_, n_directions_, n_features_, pitch_;
  bool is_direct_;
  Index n_rows_ = 0;
  Buffer<double> origins_, factors_, columns_;
  Buffer<T> coordinates_, projection_, projected_, centers_, features_;
};
