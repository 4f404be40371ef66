#include "molecules/xtc_decoder.hpp"

#include <cmath>
#include <cstring>

namespace specfast::molecules {
namespace {

using std::uint32_t, std::uint64_t;
using Uint128 = unsigned __int128;
// Unsigned, so that arithmetic on a corrupt stream wraps instead of overflowing.
using Triple = std::array<uint32_t, 3>;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

// Format constants: the radix of a delta for each bit count, approximately 2^(bits / 3).
constexpr Index kMinDeltaBits = 9, kMaxDeltaBits = 72;
constexpr uint32_t kDeltaRadices[kMaxDeltaBits - kMinDeltaBits + 1] = {
    8,       10,       12,       16,      20,      25,      32,      40,      50,      64,
    80,      101,      128,      161,     203,     256,     322,     406,     512,     645,
    812,     1024,     1290,     1625,    2048,    2580,    3250,    4096,    5060,    6501,
    8192,    10321,    13003,    16384,   20642,   26007,   32768,   41285,   52015,   65536,
    82570,   104031,   131072,   165140,  208063,  262144,  330280,  416127,  524287,  660561,
    832255,  1048576,  1321122,  1664510, 2097152, 2642245, 3329021, 4194304, 5284491, 6658042,
    8388607, 10568983, 13316085, 16777216};
// If a frame's extent exceeds this, absolute positions are three separate integers.
constexpr uint64_t kMaxPackedRadix = 0xffffff;
// Shorter gaps between requested atoms are unpacked, because a branch costs more than they do.
constexpr Index kMinSkippedAtoms = 4 * kXtcMaxGroupAtoms;

constexpr int count_bits(Uint128 value) {
  const uint64_t high = value >> 64, low = value;
  return high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
}

// The stream from bit `position`, most significant bit first. At least 57 bits are valid.
inline uint64_t peek_bits(const unsigned char* stream, uint64_t position) {
  uint64_t word;
  std::memcpy(&word, stream + position / 8, sizeof word);
  return __builtin_bswap64(word) << position % 8;
}

// The number (x radix_y + y) radix_z + z in `bit_count` bits. Its bytes are stored least
// significant first, and the last one has only the remaining bits.
class PackedTriple {
 public:
  constexpr PackedTriple() = default;
  constexpr PackedTriple(int bit_count, uint64_t radix_y, uint64_t radix_z)
      : bit_count_(bit_count),
        low_bits_((bit_count - 1) / 8 * 8),
        radix_y_(radix_y),
        radix_z_(radix_z),
        // n / d = (n ceil(2^64 / d)) >> 64 holds if n d < 2^64 and d > 1.
        is_narrow_(bit_count + count_bits(radix_y | radix_z) <= 64 && bit_count <= 56 &&
                   radix_y > 1 && radix_z > 1),
        low_mask_(is_narrow_ ? (uint64_t{1} << low_bits_) - 1 : 0),
        reciprocal_y_(~uint64_t{0} / radix_y + 1),
        reciprocal_z_(~uint64_t{0} / radix_z + 1) {}

  int bit_count() const { return bit_count_; }
  uint32_t radix() const { return radix_z_; }

  Triple unpack(const unsigned char* stream, uint64_t position) const {
    if (__builtin_expect(!is_narrow_, 0)) return unpack_wide(stream, position);
    const uint64_t bits = peek_bits(stream, position);
    const uint64_t last_byte = (bits << low_bits_) >> (64 - bit_count_ + low_bits_);
    const uint64_t xyz = (__builtin_bswap64(bits) & low_mask_) | last_byte << low_bits_;
    const uint64_t xy = Uint128{xyz} * reciprocal_z_ >> 64, x = Uint128{xy} * reciprocal_y_ >> 64;
    return {uint32_t(x), uint32_t(xy - x * radix_y_), uint32_t(xyz - xy * radix_z_)};
  }

 private:
  __attribute__((noinline)) Triple unpack_wide(const unsigned char* stream,
                                               uint64_t position) const {
    Uint128 xyz = 0;
    for (int bit = 0; bit < bit_count_; bit += 8) {
      const int width = std::min(8, bit_count_ - bit);
      xyz |= Uint128{peek_bits(stream, position + bit) >> (64 - width)} << bit;
    }
    const Uint128 xy = xyz / radix_z_;
    return {uint32_t(xy / radix_y_), uint32_t(xy % radix_y_), uint32_t(xyz % radix_z_)};
  }

  int bit_count_ = 0, low_bits_ = 0;
  uint64_t radix_y_ = 1, radix_z_ = 1;
  bool is_narrow_ = false;
  uint64_t low_mask_ = 0, reciprocal_y_ = 0, reciprocal_z_ = 0;
};

constexpr auto kDeltaFormats = [] {
  std::array<PackedTriple, kMaxDeltaBits + 1> formats{};
  for (int bits = kMinDeltaBits; bits <= kMaxDeltaBits; ++bits) {
    const uint64_t radix = kDeltaRadices[bits - kMinDeltaBits];
    formats[bits] = PackedTriple(bits, radix, radix);
  }
  return formats;
}();

// The first atom of a group, relative to the frame's minimum.
class AbsoluteFormat {
 public:
  explicit AbsoluteFormat(const XtcParameters& parameters) {
    for (int k = 0; k < 3; ++k) {
      minimum_[k] = parameters.minimum[k];
      radices_[k] = parameters.maximum[k] - parameters.minimum[k] + 1;
      axis_bits_[k] = std::min(count_bits(radices_[k]), 32);
    }
    is_packed_ = (radices_[0] | radices_[1] | radices_[2]) <= kMaxPackedRadix;
    bit_count_ = is_packed_ ? count_bits(Uint128{radices_[0]} * radices_[1] * radices_[2])
                            : axis_bits_[0] + axis_bits_[1] + axis_bits_[2];
    if (is_packed_) packed_ = PackedTriple(bit_count_, radices_[1], radices_[2]);
  }

  int bit_count() const { return bit_count_; }

  Triple unpack(const unsigned char* stream, uint64_t position) const {
    Triple value;
    if (__builtin_expect(is_packed_, 1)) {
      value = packed_.unpack(stream, position);
    } else {
      for (int k = 0; k < 3; position += axis_bits_[k++]) {
        value[k] = peek_bits(stream, position) >> (64 - axis_bits_[k]);
      }
    }
    return {value[0] + minimum_[0], value[1] + minimum_[1], value[2] + minimum_[2]};
  }

 private:
  Triple minimum_;
  uint64_t radices_[3];
  int axis_bits_[3], bit_count_;
  bool is_packed_;
  PackedTriple packed_;
};

struct GroupReader {
  const unsigned char* stream;
  uint64_t stream_bits;
  const AbsoluteFormat& absolute;
  Index delta_bits;
  uint64_t position = 0;
  Index atom = 0, delta_count = 0;

  // Advances by one group, and returns false if the stream is corrupt.
  template <bool kShouldUnpack>
  __attribute__((always_inline)) bool read_group(uint32_t* __restrict integers) {
    if (delta_bits < kMinDeltaBits || delta_bits > kMaxDeltaBits) return false;
    const uint64_t first_bit = position;
    position += absolute.bit_count();
    // If the flag is set, 5 bits follow: 3 delta_count + (the change of delta_bits + 1).
    const uint64_t control = peek_bits(stream, position);
    const uint32_t flag = control >> 63, code = control >> 58 & 31;
    position += 1 + 5 * flag;
    delta_count = flag ? code / 3 : delta_count;

    if constexpr (kShouldUnpack) {
      const PackedTriple& format = kDeltaFormats[delta_bits];
      const uint32_t bias = format.radix() / 2;
      const Triple first = absolute.unpack(stream, first_bit);
      uint32_t* out = integers + 3 * atom;
      Triple current = first;
      for (Index i = 0; i < delta_count; ++i) {
        const Triple delta = format.unpack(stream, position + i * delta_bits);
        for (int k = 0; k < 3; ++k) current[k] += delta[k] - bias;
        // The format swaps the first two atoms of a group, which shortens the deltas of water.
        for (int k = 0; k < 3; ++k) out[3 * (i + (i > 0)) + k] = current[k];
      }
      for (int k = 0; k < 3; ++k) out[3 * (delta_count > 0) + k] = first[k];
    }
    position += delta_count * delta_bits;
    atom += 1 + delta_count;
    delta_bits += flag * (Index{code % 3} - 1);
    return position <= stream_bits;
  }
};

}  // namespace

XtcDecoder::XtcDecoder(Index atom_count, Span<const std::int32_t> atoms)
    : atom_count_(atom_count),
      atoms_(atoms),
      integers_(3 * (atoms[atoms.size - 1] + kXtcMaxGroupAtoms)) {
  for (const Index atom : atoms) {
    if (ranges_.empty() || atom > ranges_.back().second + kMinSkippedAtoms) {
      ranges_.emplace_back(atom, atom);
    }
    ranges_.back().second = atom + 1;
  }
}

bool XtcDecoder::decode(const XtcParameters& parameters, Span<const unsigned char> stream,
                        float* xyz) {
  if (!(parameters.precision > 0 && std::isfinite(parameters.precision))) return false;
  for (int k = 0; k < 3; ++k) {
    if (parameters.minimum[k] > parameters.maximum[k]) return false;
  }
  const AbsoluteFormat absolute(parameters);
  GroupReader reader{stream.data, 8 * uint64_t(stream.size), absolute, parameters.delta_bit_count};
  for (const auto& [begin, end] : ranges_) {
    while (reader.atom + kXtcMaxGroupAtoms <= begin) {
      if (!reader.read_group<false>(nullptr)) return false;
    }
    while (reader.atom < end) {
      if (!reader.read_group<true>(integers_.data())) return false;
    }
  }
  // XTC has no checksum, but a valid stream ends with its last atom, up to the XDR padding.
  if (reader.atom > atom_count_) return false;
  if (reader.atom == atom_count_ && reader.position + 32 <= reader.stream_bits) return false;

  const float scale = 1.0 / parameters.precision;
  const auto* integers = reinterpret_cast<const std::int32_t*>(integers_.data());
  if (atoms_[atoms_.size - 1] - atoms_[0] == atoms_.size - 1) {
    integers += 3 * Index{atoms_[0]};
    for (Index j = 0; j < 3 * atoms_.size; ++j) xyz[j] = integers[j] * scale;
  } else {
    for (const Index atom : atoms_) {
      for (int k = 0; k < 3; ++k) *xyz++ = integers[3 * atom + k] * scale;
    }
  }
  return true;
}

}  // namespace specfast::molecules
