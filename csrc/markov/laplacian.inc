// Sparse kernels on blocks of kWidth vectors, stored as (state_count, kWidth).

// The kWidth values of one state, as one or more machine vectors.
template <int kWidth>
struct StateValues {
  static constexpr int kStep = kWidth == 1 ? 1 : kLanes<double>, kPartCount = kWidth / kStep;
  using Part = std::conditional_t<kWidth == 1, double, Vec<double>>;

  static SPECFAST_INLINE Part load_part(const double* block, Index state, int part) {
    Part values;
    __builtin_memcpy(&values, block + state * kWidth + part * kStep, sizeof values);
    return values;
  }
  static SPECFAST_INLINE void store_part(double* block, Index state, int part, Part values) {
    __builtin_memcpy(block + state * kWidth + part * kStep, &values, sizeof values);
  }
};

template <int kWidth>
void multiply_laplacian(const markov::Adjacency& adjacency, const double* weights,
                        const double* shifts, const double* vectors, double* products) {
  using V = StateValues<kWidth>;
  const markov::State* neighbors = adjacency.neighbors.data();
  // In descending order, each row is stored before other rows subtract from it.
  for (Index i = adjacency.get_state_count(); i-- > 0;) {
    typename V::Part values[V::kPartCount], sums[V::kPartCount];
    for (int p = 0; p < V::kPartCount; ++p) {
      values[p] = V::load_part(vectors, i, p);
      sums[p] = shifts[i] * values[p];
    }
    for (Index edge = adjacency.offsets[i], end = adjacency.offsets[i + 1]; edge < end; ++edge) {
      const Index j = neighbors[edge];
      const double weight = weights[edge];
      for (int p = 0; p < V::kPartCount; ++p) {
        const auto current = weight * (values[p] - V::load_part(vectors, j, p));
        sums[p] += current;
        V::store_part(products, j, p, V::load_part(products, j, p) - current);
      }
    }
    for (int p = 0; p < V::kPartCount; ++p) V::store_part(products, i, p, sums[p]);
  }
}

// Forward and back substitution, in place.
template <int kWidth>
void solve_factor(const markov::LaplacianFactor& factor, double* block) {
  using V = StateValues<kWidth>;
  const Index state_count = factor.order.size();
  const markov::State* neighbors = factor.neighbors.data();
  const double* fractions = factor.fractions.data();
  typename V::Part values[V::kPartCount];
  for (Index k = 0; k < state_count; ++k) {
    for (int p = 0; p < V::kPartCount; ++p) values[p] = V::load_part(block, factor.order[k], p);
    for (Index entry = factor.offsets[k], end = factor.offsets[k + 1]; entry < end; ++entry) {
      const Index j = neighbors[entry];
      const double fraction = fractions[entry];
      for (int p = 0; p < V::kPartCount; ++p)
        V::store_part(block, j, p, V::load_part(block, j, p) + fraction * values[p]);
    }
  }
  for (Index k = state_count; k-- > 0;) {
    for (int p = 0; p < V::kPartCount; ++p)
      values[p] = V::load_part(block, factor.order[k], p) * factor.inverse_pivots[k];
    for (Index entry = factor.offsets[k], end = factor.offsets[k + 1]; entry < end; ++entry) {
      for (int p = 0; p < V::kPartCount; ++p)
        values[p] += fractions[entry] * V::load_part(block, neighbors[entry], p);
    }
    for (int p = 0; p < V::kPartCount; ++p) V::store_part(block, factor.order[k], p, values[p]);
  }
}
