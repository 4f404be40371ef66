// Inner products by Winograd's identity a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) - a₀a₁ - b₀b₁, whose last
// two terms (the corrections) depend on one item each. It is applied to two of every three
// coordinates, which balances the load on the adders and the multipliers.

// 18 accumulators leave enough of 32 registers for the operands.
constexpr int kWinogradRows = 6;
constexpr Index kWinogradStep = regression::kWinogradDepthStep;

// Each item's Σ a₀a₁ over `depth` coordinates, starting at `first`.
template <class T>
void compute_corrections(Panels<const T> panels, Index first, Index depth, T* out) {
  constexpr Index kWidth = kPanelWidth<T>, kVectors = kWidth / kLanes<T>;
  for (Index i = 0; i < panels.item_count; i += kWidth) {
    const T* coordinates = panels.item(i) + first * kWidth;
    Vec<T> sums[kVectors] = {};
    for (Index k = 0; k + 3 <= depth; k += 3, coordinates += 3 * kWidth) {
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v)
        sums[v] += load(coordinates + v * kLanes<T>) * load(coordinates + kWidth + v * kLanes<T>);
    }
    for (int v = 0; v < kVectors; ++v) store(out + i + v * kLanes<T>, sums[v]);
  }
}

template <class T>
SPECFAST_INLINE void compute_winograd_tile(const T* a, const T* b, const T* corrections_a,
                                           const T* corrections_b, Index depth, T* out,
                                           bool accumulate, std::uintptr_t prefetch_address) {
  constexpr Index kWidth = kPanelWidth<T>;
  Vec<T> sums[kWinogradRows][3];
  const auto for_each_sum = [&](const auto& use) __attribute__((always_inline)) {
#pragma GCC unroll 6
    for (int r = 0; r < kWinogradRows; ++r) {
#pragma GCC unroll 3
      for (int v = 0; v < 3; ++v) use(sums[r][v], r, v * kLanes<T>);
    }
  };
  const auto advance = [&](int count) __attribute__((always_inline)) {
    __builtin_prefetch(reinterpret_cast<const void*>(prefetch_address), 0, 2);
    a += count * kWidth, b += count * kWidth, prefetch_address += count * kPrefetchBytes,
        depth -= count;
  };
  const auto add_plain_product = [&]() __attribute__((always_inline)) {
    for_each_sum([&](Vec<T>& sum, int r, int j)
                     __attribute__((always_inline)) { sum += a[r] * load(b + j); });
    advance(1);
  };
  for_each_sum([&](Vec<T>& sum, int r, int j) __attribute__((always_inline)) {
    sum = -corrections_a[r] - load(corrections_b + j);
  });
  while (depth >= 3) {
    for_each_sum([&](Vec<T>& sum, int r, int j) __attribute__((always_inline)) {
      sum += (a[r] + load(b + kWidth + j)) * (a[kWidth + r] + load(b + j));
    });
    advance(2);
    // Prevents the compiler from hoisting the loads of the third coordinate, which would spill.
    asm volatile("" ::: "memory");
    add_plain_product();
  }
  while (depth > 0) add_plain_product();
  for_each_sum([&](Vec<T>& sum, int r, int j) __attribute__((always_inline)) {
    T* to = out + r * regression::kTileSide + j;
    store(to, accumulate ? load(to) + sum : sum);
  });
}

template <class T>
void compute_winograd_products(Panels<const T> a, Panels<const T> b, T* out) {
  using regression::kTileSide;
  for (Index first = 0; first < a.depth; first += kWinogradStep) {
    const Index depth = min_index(kWinogradStep, a.depth - first), offset = first * kPanelWidth<T>;
    T corrections_a[kTileSide], corrections_b[kTileSide];
    compute_corrections(a, first, depth, corrections_a);
    compute_corrections(b, first, depth, corrections_b);
    PrefetchSchedule<T, kWinogradStep> schedule(a, b, first + kWinogradStep);
    for (Index j = 0; j < b.item_count; j += 3 * kLanes<T>) {
      for (Index i = 0; i < a.item_count; i += kWinogradRows) {
        compute_winograd_tile(a.item(i) + offset, b.item(j) + offset, corrections_a + i,
                              corrections_b + j, depth, out + i * kTileSide + j, first > 0,
                              schedule.next());
      }
    }
    check_interrupt_if_deep(first);
  }
}
