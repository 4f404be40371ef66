// Decompresses the coordinates of XTC frames. Every read and write is bounds-checked.
//
// Coordinates are integer multiples of 1 / precision, in a bit stream of groups. A group is one
// absolute position, a flag that may change the group size and the delta bit count, and then atoms
// stored as deltas from their predecessor. Three integers are packed as one mixed-radix number.
// Groups are independent, so those without a requested atom are skipped without unpacking.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::molecules {

// Three 32-bit integers and a 6-bit flag.
constexpr Index kXtcMaxBytesPerAtom = 13;
constexpr Index kXtcMaxGroupAtoms = 11;
// Bounds are checked once per group, so a corrupt group can reach this far past the stream.
constexpr Index kXtcPaddingBytes = kXtcMaxBytesPerAtom * kXtcMaxGroupAtoms + 16;

// Unvalidated values from the frame header.
struct XtcParameters {
  float precision;
  std::array<Index, 3> minimum, maximum;
  Index delta_bit_count;
};

class XtcDecoder {
 public:
  // `atoms` is ascending, not empty, and must outlive the decoder.
  XtcDecoder(Index atom_count, Span<const std::int32_t> atoms);

  // Writes the positions of `atoms` to xyz, and returns false if the frame is corrupt.
  // kXtcPaddingBytes after `stream` must be readable.
  bool decode(const XtcParameters& parameters, Span<const unsigned char> stream, float* xyz);

 private:
  Index atom_count_;
  Span<const std::int32_t> atoms_;
  // Half-open ranges of atoms to unpack.
  std::vector<std::pair<Index, Index>> ranges_;
  // The integer coordinates of one frame, up to the last requested group.
  Buffer<std::uint32_t> integers_;
};

}  // namespace specfast::molecules
