#include "oom/counting/word_lanes.inc"

using Key = std::uint32_t;

// Each word as past, middle and future in fields of kGramBits; the top bit is set if it has a gap.
template <int kOrder>  // 0 where the order is only known at run time
SPECFAST_INLINE void encode_words(const oom::WordSpan words, const oom::DenseShape shape,
                                  Key* keys) {
  const int order = kOrder ? kOrder : shape.order;
  for (int i = 0; i < words.count; i += kLanes<Key>) {
    const oom::Code* first = words.codes + i;
    const Vec<Key> middle = load_codes<Key>(first + order * words.lag) - 1;
    Vec<Key> past{}, future{}, gaps{};
    for (int j = 0; j < order; ++j) {
      const Vec<Key> early = load_codes<Key>(first + j * words.lag) - 1;
      const Vec<Key> late = load_codes<Key>(first + (order + 1 + j) * words.lag) - 1;
      past = past * shape.n_states + early;
      future = future * shape.n_states + late;
      gaps |= early | late;
    }
    const Vec<Key> key = past << 2 * oom::kNgramBits | middle << oom::kNgramBits | future;
    store<Key>(keys + i, kOrder == 1 ? key : key | (gaps & 1u << 31));
  }
}

// Keeps one key of each run of equal ones, writes where each run ends, and counts the runs.
SPECFAST_INLINE int find_runs(Key* keys, int count, Key* run_keys, Key* ends) {
  const Vec<Key> other = splat<Key>(~keys[count - 1]);
  store<Key>(keys + count, other);
  int n_runs = 0;
  for (int i = 0; i < count; i += kLanes<Key>) {
    const Vec<Key> key = load(keys + i), changes = key ^ load(keys + i + 1);
    compress<Key>(key, changes, run_keys + n_runs);
    n_runs += compress<Key>(count_from<Key>(i + 1), changes, ends + n_runs);
  }
  return n_runs;
}

// Exact for numbers below 2^kGramBits.
struct Divisor {
  explicit Divisor(Key divisor) : inverse(((1u << 2 * oom::kNgramBits) - 1) / divisor + 1) {}
  Key inverse;
};

SPECFAST_INLINE Vec<Key> divide(Vec<Key> ngram, Divisor divisor) {
  return ngram * divisor.inverse >> 2 * oom::kNgramBits;
}

// Adds the span to `recent` and `far`, a run of equal words at a time. Returns how many bytes
// overflowed; `carries` needs capacity for kMaxStretch.
template <int kOrder>
int count_dense(const oom::WordSpan words, const oom::DenseShape shape, Key* recent,
                std::uint8_t* far, oom::Carry* carries) {
  constexpr int kCapacity = oom::kMaxSpanWords + kLanes<Key>;
  alignas(64) Key keys[kCapacity], run_keys[kCapacity], ends[kCapacity + 1], lengths[kCapacity];
  alignas(64) Key far_words[kCapacity], far_pairs[kCapacity], far_lengths[kCapacity];
  encode_words<kOrder>(words, shape, keys);
  ends[0] = 0;
  const int n_runs = find_runs(keys, words.count, run_keys, ends + 1);
  store<Key>(run_keys + n_runs, ~Vec<Key>{});
  store<Key>(ends + 1 + n_runs, Vec<Key>{});

  const Key n_states = shape.n_states, n_ngrams = shape.n_ngrams, n_heads = n_ngrams / n_states;
  const Divisor by_states(n_states), by_heads(n_heads);
  Key* const positions = keys;
  int n_far = 0;
  for (int i = 0; i < n_runs; i += kLanes<Key>) {
    constexpr Key kField = (1 << oom::kNgramBits) - 1;
    const Vec<Key> key = load(run_keys + i), length = load(ends + i + 1) - load(ends + i);
    const Vec<Key> past = key >> 2 * oom::kNgramBits, future = key & kField;
    const Vec<Key> middle = key >> oom::kNgramBits & kField;
    Vec<Key> before = past, after = future, present = middle;
    if (kOrder != 1) {
      before = past - divide(past, by_states) * n_states;
      after = divide(future, by_heads);
      present = middle * n_heads + divide(future, by_states);
    }
    const Vec<Key> none{}, row = past * (oom::kLines * n_ngrams);
    Vec<Key> line = middle == before ? splat<Key>(oom::kNearPast * n_ngrams)
                                     : splat<Key>(oom::kFarFuture * n_ngrams);
    line = middle == after ? splat<Key>(oom::kNearFuture * n_ngrams) : line;
    const auto is_whole = key >> 31 == 0;
    store<Key>(positions + i,
               is_whole ? row + line + future : splat<Key>(oom::kLines * n_ngrams * n_ngrams));
    store<Key>(lengths + i, length);
    const Vec<Key> is_far = line == oom::kFarFuture * n_ngrams ? (Vec<Key>)is_whole : none;
    compress<Key>((past * n_states + middle) * n_ngrams + future, is_far, far_words + n_far);
    compress<Key>(row + oom::kFarPresent * n_ngrams + present, is_far, far_pairs + n_far);
    n_far += compress<Key>(length, is_far, far_lengths + n_far);
  }

  for (int i = 0; i < n_far; ++i) {
    __builtin_prefetch(far + far_words[i], 1, 2);
    recent[far_pairs[i]] += far_lengths[i];
  }
#pragma GCC unroll 4
  for (int i = 0; i < n_runs; ++i) recent[positions[i]] += lengths[i];
  int n_carries = 0;
  for (int i = 0; i < n_far; ++i) {
    const Key word = far_words[i], sum = far[word] + far_lengths[i];
    far[word] = static_cast<std::uint8_t>(sum);
    if (__builtin_expect(sum > 255, 0)) carries[n_carries++] = {word, sum & ~255u};
  }
  return n_carries;
}

// The alternative to count_dense at order 1: adds each word to its byte of `table`. Only what
// overflows enters `recent` here.
inline int count_directly(const oom::WordSpan words, const oom::DenseShape shape, Key* recent,
                          std::uint8_t* table, oom::Carry* carries) {
  alignas(64) Key indices[oom::kMaxSpanWords + kLanes<Key>];
  const Key n = shape.n_states;
  int count = 0;
  for (int i = 0; i < words.count; i += kLanes<Key>) {
    const Vec<Key> past = load_codes<Key>(words.codes + i) - 1;
    const Vec<Key> middle = load_codes<Key>(words.codes + i + words.lag) - 1;
    const Vec<Key> future = load_codes<Key>(words.codes + i + 2 * words.lag) - 1;
    const Vec<Key> past_end = static_cast<Key>(words.count - 1) - count_from<Key>(i);
    const Vec<Key> is_valid = ~(past | middle | future | past_end) >> 31;
    count += compress<Key>((past * n + middle) * n + future, is_valid, indices + count);
  }
  int n_carries = 0;
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) {
    if (__builtin_expect(++table[indices[i]] == 0, 0)) carries[n_carries++] = {indices[i], 256};
  }
  for (int i = 0; i < n_carries; ++i) {
    const Key pair = carries[i].word / n;
    Key* const lines = recent + pair / n * oom::kLines * n;
    lines[oom::kFarPresent * n + pair % n] += 256;
    lines[oom::kFarFuture * n + carries[i].word % n] += 256;
  }
  return n_carries;
}

// Adds to `recent` how the table's sums over the future and over the middle have changed since
// `flushed_sums`, and updates those. A change can be negative; it wraps, and the carries cancel it.
inline void sum_direct_words(const oom::DenseShape shape, const std::uint8_t* table,
                             Key* flushed_sums, Key* recent) {
  // A lane of 16 bits holds two bytes, which are summed apart, 256 rows at a time.
  using Pair = std::uint16_t;
  constexpr Index kMaxRows = 256, kMaxWidth = (1 << oom::kNgramBits) + oom::kTablePadding;
  const Index n = shape.n_states, n_vectors = ceil_div(n, kVectorBytes);
  alignas(64) std::uint8_t mask[kMaxWidth];
  for (Index i = 0; i < n_vectors * kVectorBytes; ++i) mask[i] = i < n ? 255 : 0;
  for (Index past = 0; past < n; ++past, flushed_sums += 2 * n, recent += oom::kLines * n) {
    Key sums[2][kMaxWidth];
    __builtin_memset(sums[1], 0, n_vectors * kVectorBytes * sizeof(Key));
    for (Index first = 0; first < n; first += kMaxRows) {
      Vec<Pair> even[kMaxWidth / kVectorBytes], odd[kMaxWidth / kVectorBytes];
      for (Index v = 0; v < n_vectors; ++v) even[v] = odd[v] = Vec<Pair>{};
      for (Index middle = first; middle < n && middle < first + kMaxRows; ++middle) {
        const std::uint8_t* row = table + (past * n + middle) * n;
        Vec<Pair> total{};
        for (Index v = 0; v < n_vectors; ++v) {
          const auto bytes =
              (Vec<Pair>)(load(row + v * kVectorBytes) & load(mask + v * kVectorBytes));
          even[v] += bytes & 255;
          odd[v] += bytes >> 8;
          total += (bytes & 255) + (bytes >> 8);
        }
        sums[0][middle] = sum_lanes<Key>(((Vec<Key>)total & 65535) + ((Vec<Key>)total >> 16));
      }
      constexpr int kEven = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
      for (Index v = 0; v < n_vectors; ++v) {
        for (int lane = 0; lane < kLanes<Pair>; ++lane) {
          sums[1][v * kVectorBytes + 2 * lane + kEven] += even[v][lane];
          sums[1][v * kVectorBytes + 2 * lane + 1 - kEven] += odd[v][lane];
        }
      }
    }
    for (int kind = 0; kind < 2; ++kind) {
      Key* const line = recent + (kind ? oom::kFarFuture : oom::kFarPresent) * n;
      for (Index i = 0; i < n; ++i) {
        line[i] += sums[kind][i] - flushed_sums[kind * n + i];
        flushed_sums[kind * n + i] = sums[kind][i];
      }
    }
  }
}

// Moves one past's lines of `recent` to its near words and, times `weight`, to its rows of pairs.
inline void flush_lines(const oom::DenseShape shape, Index past, double weight, Key* lines,
                        double* __restrict near, double* __restrict present,
                        double* __restrict future) {
  const Index n_states = shape.n_states, n_ngrams = shape.n_ngrams, n_heads = n_ngrams / n_states;
  Key any = 0;
  for (Index i = 0; i < oom::kLines * n_ngrams; ++i) any |= lines[i];
  if (!any) return;
  const Key* const near_past = lines + oom::kNearPast * n_ngrams;
  const Key* const near_future = lines + oom::kNearFuture * n_ngrams;
  const Key* const far_future = lines + oom::kFarFuture * n_ngrams;
  Key* const presents = lines + oom::kFarPresent * n_ngrams;

  // The present is the middle and then the future's head: all of it but its last state.
  const Index run = shape.order == 1 ? 1 : n_heads / n_states;
  for (Index first = 0, head = 0; head < n_heads; ++first) {
    for (const Index end = head + run; head < end; ++head) {
      Key repeat_past = 0, repeat_future = 0;
      for (Index i = head * n_states; i < (head + 1) * n_states; ++i) {
        repeat_past += near_past[i];
        repeat_future += near_future[i];
      }
      presents[past % n_states * n_heads + head] += repeat_past;
      if (shape.order > 1) presents[first * n_heads + head] += repeat_future;
    }
  }
  for (Index i = 0; shape.order == 1 && i < n_ngrams; ++i) presents[i] += near_future[i];

  for (Index i = 0; i < 2 * n_ngrams; ++i) near[i] += static_cast<std::int32_t>(lines[i]);
  for (Index i = 0; i < n_ngrams; ++i) {
    present[i] += weight * static_cast<std::int32_t>(presents[i]);
    future[i] += weight * static_cast<std::int32_t>(near_past[i] + near_future[i] + far_future[i]);
  }
  __builtin_memset(lines, 0, oom::kLines * n_ngrams * sizeof(Key));
}

// Fills row and column 0 of a matrix (n, n) of whole numbers with the sums of the others.
inline void add_border(double* matrix, Index n) {
  for (Index i = 1; i < n; ++i) {
    double* __restrict const row = matrix + i * n;
    Vec<double> sums{};
    Index j = 1;
    for (; j + kLanes<double> <= n; j += kLanes<double>) sums += load(row + j);
    double sum = sum_lanes<double>(sums);
    for (; j < n; ++j) sum += row[j];
    if (sum == 0) continue;
    row[0] = sum;
    for (j = 0; j < n; ++j) matrix[j] += row[j];
  }
}
