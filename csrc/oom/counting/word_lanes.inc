// Steps in finding runs of words that vector extensions cannot express. Needs word_lanes.hpp.

// For load_as, GCC widens each half on its own. T has 32 bits.
template <class T>
SPECFAST_INLINE Vec<T> load_codes(const oom::Code* from) {
#if defined(__x86_64__)
  if constexpr (sizeof(Vec<T>) == 64) {
    return (Vec<T>)_mm512_maskz_cvtepu16_epi32(-1, _mm256_loadu_si256((const __m256i*)from));
  } else if constexpr (sizeof(Vec<T>) == 32) {
    return (Vec<T>)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i*)from));
  }
#endif
  return load_as<T>(from);
}

// Writes the lanes whose flag is not 0 to `out`, which must have capacity for all, and counts them.
template <class T>
SPECFAST_INLINE int compress(Vec<T> values, Vec<T> flags, T* out) {
  static_assert(sizeof(T) == 4);
#if defined(__x86_64__)
  if constexpr (sizeof(Vec<T>) == 64) {
    const auto chosen = _mm512_test_epi32_mask((__m512i)flags, (__m512i)flags);
    store<T>(out, (Vec<T>)_mm512_maskz_compress_epi32(chosen, (__m512i)values));
    return __builtin_popcount(chosen);
  } else if constexpr (sizeof(Vec<T>) == 32) {
    const int chosen = _mm256_movemask_ps((__m256)(flags != 0));
    const auto positions = load<T>(oom::kSetBits.positions[chosen]);
    store<T>(out, (Vec<T>)_mm256_permutevar8x32_epi32((__m256i)values, (__m256i)positions));
    return __builtin_popcount(chosen);
  }
#endif
  int count = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    out[count] = values[lane];
    count += flags[lane] != 0;
  }
  return count;
}

// first, first + 1, ...
template <class T>
SPECFAST_INLINE Vec<T> count_from(T first) {
  constexpr T kSteps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kSteps) + first;
}
