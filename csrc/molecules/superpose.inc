// Coordinates stay interleaved as x, y, z. Three vectors hold a whole number of atoms, so within
// such a group every lane keeps its axis, and lanes are sorted by axis only at the end.

// sums[3 t + a] = the sum, over the coordinates j of axis a, of frame[j] tables[t][j], for t < 4.
template <class T>
void compute_weighted_sums(const T* frame, const double* tables, Index size, double* sums) {
  constexpr int kWidth = kLanes<double>;
  Vec<double> totals[4][3] = {};
  Index j = 0;
  for (; j + 3 * kWidth <= size; j += 3 * kWidth) {
#pragma GCC unroll 3
    for (int v = 0; v < 3; ++v) {
      const Vec<double> x = load_as<double>(frame + j + v * kWidth);
#pragma GCC unroll 4
      for (int t = 0; t < 4; ++t) totals[t][v] += x * load(tables + t * size + j + v * kWidth);
    }
  }
  for (int t = 0; t < 4; ++t) {
    double lanes[3 * kWidth];
    for (int v = 0; v < 3; ++v) store(lanes + v * kWidth, totals[t][v]);
    for (int a = 0; a < 3; ++a) {
      double sum = 0;
      for (int lane = a; lane < 3 * kWidth; lane += 3) sum += lanes[lane];
      for (Index k = j + a; k < size; k += 3) sum += frame[k] * tables[t * size + k];
      sums[3 * t + a] = sum;
    }
  }
}

// out = rotation (frame - from) + to, atom by atom.
template <class T>
void apply_rigid_transform(const T* __restrict frame, Index size, const RigidTransform& transform,
                           T* __restrict out) {
  T r[9], from[3], to[3];
  for (int k = 0; k < 9; ++k) r[k] = transform.rotation[k];
  for (int k = 0; k < 3; ++k) from[k] = transform.from[k], to[k] = transform.to[k];
  for (Index atom = 0; atom < size / 3; ++atom) {
    const Index j = 3 * atom;
    const T x = frame[j] - from[0], y = frame[j + 1] - from[1], z = frame[j + 2] - from[2];
    out[j] = r[0] * x + r[1] * y + r[2] * z + to[0];
    out[j + 1] = r[3] * x + r[4] * y + r[5] * z + to[1];
    out[j + 2] = r[6] * x + r[7] * y + r[8] * z + to[2];
  }
}

template <class T>
T compute_max_difference(const T* a, const T* b, Index size) {
  Vec<T> lanes{};
  Index j = 0;
  for (; j + kLanes<T> <= size; j += kLanes<T>) {
    const Vec<T> difference = load(a + j) - load(b + j);
    lanes = lane_max(lanes, lane_max(difference, -difference));
  }
  T maximum = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) maximum = lane_max<T>(maximum, lanes[lane]);
  for (; j < size; ++j) maximum = lane_max(maximum, lane_max(a[j] - b[j], b[j] - a[j]));
  return maximum;
}
