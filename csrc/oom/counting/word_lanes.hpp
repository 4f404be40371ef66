// What word_lanes.inc needs from outside a SIMD body.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace specfast::oom {

// For each byte, the positions of its set bits.
struct SetBits {
  alignas(32) std::uint32_t positions[256][8];
};

inline constexpr SetBits kSetBits = [] {
  SetBits table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) table.positions[byte][count++] = bit;
    }
  }
  return table;
}();

}  // namespace specfast::oom
