// The inner loop of every matrix product and table of distances: kRows by kVectors vectors of sums
// that stay in registers. A SIMD body includes this file.

// Three vectors by this many rows fill the registers.
constexpr int kTileRows = kVectorRegisters == 32 ? 8 : 4;

template <Term kTerm, class T>
SPECFAST_INLINE Vec<T> add_term(Vec<T> sum, T a, Vec<T> b) {
  if constexpr (kTerm == Term::kProduct) return sum + a * b;
  const Vec<T> difference = b - a;
  if constexpr (kTerm == Term::kSquaredDifference) return sum + difference * difference;
  using Word = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  return sum + (Vec<T>)((Vec<Word>)difference & (~Word{0} >> 1));
}

// For each row r and vector v, sums over k < depth the term of the number left(k, r) and the vector
// right(k, v), and calls finish(r, v, sum).
template <Term kTerm, int kRows, int kVectors, class T, class Left, class Right, class Finish>
SPECFAST_INLINE void register_tile(Index depth, Left left, Right right, Finish finish) {
  Vec<T> sums[kRows][kVectors] = {};
  for (Index k = 0; k < depth; ++k) {
    Vec<T> vectors[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) vectors[v] = right(k, v);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const T number = left(k, r);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = add_term<kTerm, T>(sums[r][v], number, vectors[v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) finish(r, v, sums[r][v]);
  }
}
