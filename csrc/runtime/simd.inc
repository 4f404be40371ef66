// Vector types and helpers that every SIMD body sees. kVectorBytes is set by for_each_isa.inc.

#define SPECFAST_INLINE inline __attribute__((always_inline, unused))
#define SPECFAST_LAMBDA __attribute__((always_inline))

template <class T, int kBytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(kBytes)));
};

template <class T>
using Vec = typename VectorOf<T, kVectorBytes>::type;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
SPECFAST_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

// Reads kLanes<T> values of another type.
template <class T, class From>
SPECFAST_INLINE Vec<T> load_as(const From* from) {
#if defined(__x86_64__) && !defined(__clang__)
  // GCC would convert the two halves apart, in five instructions.
  if constexpr (std::is_same_v<From, float> && std::is_same_v<T, double> && kLanes<T> >= 4) {
    Vec<T> wide;
    asm("vcvtps2pd %1, %0" : "=v"(wide) : "m"(*reinterpret_cast<const From(*)[kLanes<T>]>(from)));
    return wide;
  }
#endif
  typename VectorOf<From, kLanes<T> * sizeof(From)>::type v;
  __builtin_memcpy(&v, from, sizeof v);
  return __builtin_convertvector(v, Vec<T>);
}

template <class T>
SPECFAST_INLINE void store(T* to, Vec<T> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// Subtracting zero, unlike adding it, is exact for every value, so it compiles to a broadcast.
template <class T>
SPECFAST_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class V>
SPECFAST_INLINE V lane_max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
SPECFAST_INLINE V lane_min(V a, V b) {
  return a < b ? a : b;
}

template <class T, int kBytes = kVectorBytes>
SPECFAST_INLINE T sum_lanes(typename VectorOf<T, kBytes>::type v) {
  if constexpr (kBytes == 2 * sizeof(T)) {
    return v[0] + v[1];
  } else {
    typename VectorOf<T, kBytes / 2>::type halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return sum_lanes<T, kBytes / 2>(halves[0] + halves[1]);
  }
}

// exp(x) for x <= 0, to about one unit in the last place. Results whose square would be subnormal
// become 0, because arithmetic on subnormals is many times slower.
template <class T>
SPECFAST_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  constexpr bool kDouble = sizeof(T) == 8;
  using Bits = Vec<std::conditional_t<kDouble, std::uint64_t, std::uint32_t>>;
  constexpr int kMantissaBits = kDouble ? 52 : 23;
  constexpr int kDegree = kDouble ? 12 : 6;
  constexpr T kFlushBelow = kDouble ? -350 : -43;
  constexpr T kLog2E = 1.4426950408889634;
  constexpr T kLn2High = kDouble ? 0.6931471803691238 : 0.693359375;
  constexpr T kLn2Low = kDouble ? 1.9082149292705877e-10 : -2.1219444005469058e-4;
  // Adding this rounds to an integer and leaves that integer in the low bits.
  constexpr T kRounder = T(1.5) * T(std::uint64_t{1} << kMantissaBits);
  constexpr T kTaylor[] = {1.0,
                           1.0,
                           1.0 / 2,
                           1.0 / 6,
                           1.0 / 24,
                           1.0 / 120,
                           1.0 / 720,
                           1.0 / 5040,
                           1.0 / 40320,
                           1.0 / 362880,
                           1.0 / 3628800,
                           1.0 / 39916800,
                           1.0 / 479001600};

  const Vec<T> rounded = x * kLog2E + kRounder;
  const Vec<T> exponent = rounded - kRounder;
  const Vec<T> rest = x - exponent * kLn2High - exponent * kLn2Low;
  Vec<T> series = splat<T>(kTaylor[kDegree]);
#pragma GCC unroll 12
  for (int k = kDegree - 1; k >= 0; --k) series = series * rest + kTaylor[k];
  const auto scaled = (Vec<T>)((Bits)series + ((Bits)rounded << kMantissaBits));
  return x < kFlushBelow ? Vec<T>{} : scaled;
}
