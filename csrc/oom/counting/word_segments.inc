// Copies whole blocks, and so reads and writes up to kCodeSlack codes too many.
template <int kStride>
SPECFAST_INLINE void copy_every(const oom::Code* __restrict from, Index count,
                                oom::Code* __restrict to) {
  constexpr int kBlock = oom::kCodeSlack / (kStride < 2 ? 2 : kStride);
  using Wide = std::conditional_t<kStride == 1, oom::Code,
                                  std::conditional_t<kStride == 2, std::uint32_t, std::uint64_t>>;
  for (Index i = 0; i < count; i += kBlock) {
    typename VectorOf<Wide, kBlock * sizeof(Wide)>::type wide;
    __builtin_memcpy(&wide, from + i * kStride, sizeof wide);
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) wide >>= 16 * (kStride - 1);
    const auto narrow =
        __builtin_convertvector(wide, typename VectorOf<oom::Code, 2 * kBlock>::type);
    __builtin_memcpy(to + i, &narrow, sizeof narrow);
  }
}

// Copies every stride-th code, `count` in all, and appends `n_gaps` gaps.
inline void copy_thinned(const oom::Code* from, Index count, Index stride, Index n_gaps,
                         oom::Code* to) {
  if (stride == 1) {
    copy_every<1>(from, count, to);
  } else if (stride == 2) {
    copy_every<2>(from, count, to);
  } else if (stride == 4) {
    copy_every<4>(from, count, to);
  } else {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) to[i] = from[i * stride];
  }
  for (Index i = 0; i < n_gaps; i += kLanes<oom::Code>)
    store<oom::Code>(to + count + i, splat(oom::kGap));
}
