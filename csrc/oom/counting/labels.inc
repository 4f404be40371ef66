// Encodes contiguous labels, given that the states are lowest, lowest + 1, ... Returns false if
// any label is neither one of them nor a negative 32-bit number.
template <class Label>
bool encode_consecutive(const Label* __restrict labels, Index count, std::int64_t lowest,
                        Index n_states, oom::Code* __restrict codes) {
  // One thread reads a fifth faster with prefetches than the hardware alone allows.
  constexpr Index kLine = 64 / sizeof(Label), kBlock = 16 * kLine, kAhead = 4 * kBlock;
  // AVX2 has no maximum of 64-bit lanes, so labels are narrowed, and their upper halves checked.
  using Narrow = std::conditional_t<sizeof(Label) == 8, std::int32_t, Label>;
  std::uint32_t highest = 0;
  std::uint64_t wide_bits = 0;
  const auto encode = [&](Index begin, Index size) SPECFAST_LAMBDA {
    for (Index i = begin; i < begin + size; ++i) {
      if constexpr (sizeof(Label) == 8) wide_bits |= labels[i] + (std::uint64_t{1} << 31);
      const auto label = static_cast<Narrow>(labels[i]);
      const std::uint32_t is_state = label < 0 ? 0 : ~0u;
      const std::uint32_t state =
          (static_cast<std::uint32_t>(label) - static_cast<std::uint32_t>(lowest)) & is_state;
      highest = state > highest ? state : highest;
      codes[i] = static_cast<oom::Code>(state - is_state);
    }
  };
  Index done = 0;
  for (; done + kAhead + kBlock <= count; done += kBlock) {
    for (Index i = 0; i < kBlock; i += kLine) __builtin_prefetch(labels + done + kAhead + i, 0, 0);
    encode(done, kBlock);
  }
  encode(done, count - done);
  return highest < static_cast<std::uint32_t>(n_states) && wide_bits >> 32 == 0;
}
