#include "molecules/gromacs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "molecules/xtc_decoder.hpp"

namespace specfast::molecules {
namespace {

// Sufficient for either header.
constexpr Index kMaxHeaderBytes = 92;
// Frames below kSmallFrameBytes are read kWindowBytes at a time, which saves system calls.
constexpr Index kSmallFrameBytes = 1 << 11, kWindowBytes = 1 << 16;

[[noreturn]] void throw_system_error() { throw std::system_error(errno, std::generic_category()); }

// Buffered pread. A memory map would raise SIGBUS if another process truncated the file.
class FileWindow {
 public:
  explicit FileWindow(const std::string& path)
      : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) throw_system_error();
  }
  ~FileWindow() { ::close(descriptor_); }
  FileWindow(const FileWindow&) = delete;

  Index get_file_size() const {
    struct stat status;
    if (::fstat(descriptor_, &status)) throw_system_error();
    return status.st_size;
  }

  void set_frame_bytes(Index count) { min_read_ = count < kSmallFrameBytes ? kWindowBytes : 0; }

  // Up to `count` bytes at `offset`, followed by kXtcPaddingBytes of addressable memory.
  Span<const unsigned char> read(Index offset, Index count) {
    if (offset < begin_ || offset + count > end_) fill(offset, std::max(count, min_read_));
    return {bytes_.data() + (offset - begin_), std::min(count, end_ - offset)};
  }

 private:
  void fill(Index offset, Index count) {
    if (bytes_.size() < count + kXtcPaddingBytes) {
      bytes_ = Buffer<unsigned char>(count + count / 8 + kXtcPaddingBytes);
    }
    Index size = 0;
    while (size < count) {
      const auto received = ::pread(descriptor_, bytes_.data() + size, count - size, offset + size);
      if (received == 0) break;
      if (received < 0 && errno != EINTR) throw_system_error();
      size += std::max<Index>(received, 0);
    }
    std::fill_n(bytes_.data() + size, kXtcPaddingBytes, 0);
    begin_ = offset;
    end_ = offset + size;
  }

  int descriptor_;
  Buffer<unsigned char> bytes_;
  Index begin_ = 0, end_ = 0, min_read_ = 0;
};

// XDR: big-endian values, addressed in 4-byte words.
struct XdrView {
  const unsigned char* bytes;

  std::uint32_t get_bits(Index word) const {
    const unsigned char* p = bytes + 4 * word;
    return std::uint32_t{p[0]} << 24 | p[1] << 16 | p[2] << 8 | p[3];
  }

  Index operator[](Index word) const { return static_cast<std::int32_t>(get_bits(word)); }

  double get_real(Index word, Index real_words = 1) const {
    if (real_words == 1) return reinterpret<float>(get_bits(word));
    return reinterpret<double>(std::uint64_t{get_bits(word)} << 32 | get_bits(word + 1));
  }

  template <class Real, class Bits>
  static Real reinterpret(Bits bits) {
    Real value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
};

// Positions within the frame are in words; 0 means that the section is absent.
struct FrameHeader {
  FrameStatus status = FrameStatus::kCorrupt;
  Index atom_count = 0, frame_bytes = 0;
  Index real_words = 1, time_word = 0, box_word = 0, position_word = 0;
  bool is_compressed = false;
};

// Words: magic number, atom count, step, time, box (9), atom count. For more than 9 atoms they
// continue: precision, minimum (3), maximum (3), delta bit count, byte count.
FrameHeader parse_xtc_header(Span<const unsigned char> bytes, Index atom_count) {
  constexpr Index kMagic = 1995, kMaxUncompressedAtoms = 9;
  const XdrView words{bytes.data};
  if (bytes.size >= 4 && words[0] != kMagic) return {};
  if (bytes.size < 4 * 14) return {FrameStatus::kTruncated};
  if (words[1] != words[13]) return {};
  if (words[1] != atom_count) return {FrameStatus::kAtomCountMismatch, words[1]};
  if (atom_count <= kMaxUncompressedAtoms) {
    return {FrameStatus::kValid, atom_count, 4 * 14 + 12 * atom_count, 1, 3, 4, 14};
  }
  if (bytes.size < 4 * 23) return {FrameStatus::kTruncated};
  const Index byte_count = words[22];
  if (byte_count <= 0 || byte_count > kXtcMaxBytesPerAtom * atom_count) return {};
  return {FrameStatus::kValid, atom_count, 4 * 23 + round_up(byte_count, 4), 1, 3, 4, 23, true};
}

// Words: magic number, version (5), the byte counts of ten sections, atom count, step, energy
// count. The time and lambda follow as reals, and then the sections.
FrameHeader parse_trr_header(Span<const unsigned char> bytes, Index atom_count) {
  constexpr Index kMagic = 1993, kTimeWord = 19, kBoxSection = 2, kPositionSection = 7;
  const XdrView words{bytes.data};
  if (bytes.size >= 4 && words[0] != kMagic) return {};
  if (bytes.size < 4 * kTimeWord) return {FrameStatus::kTruncated};
  if (words[16] != atom_count) return {FrameStatus::kAtomCountMismatch, words[16]};
  const Index vectors = 3 * atom_count;
  const Index real_counts[] = {0, 0, 9, 9, 9, 0, 0, vectors, vectors, vectors};
  Index real_bytes = 0, word = kTimeWord, first_words[10] = {};
  for (int section = 0; section < 10; ++section) {
    const Index size = words[6 + section];
    if (size == 0) continue;
    if (real_bytes == 0) {
      real_bytes = size == 8 * real_counts[section] ? 8 : 4;
      word += 2 * real_bytes / 4;
    }
    if (size != real_bytes * real_counts[section]) return {};
    first_words[section] = word;
    word += size / 4;
  }
  if (real_bytes == 0) return {};
  return {FrameStatus::kValid,
          atom_count,
          4 * word,
          real_bytes / 4,
          kTimeWord,
          first_words[kBoxSection],
          first_words[kPositionSection]};
}

FrameHeader read_header(const GromacsFile& file, FileWindow& window, Index offset) {
  const auto parse = file.is_trr ? parse_trr_header : parse_xtc_header;
  const FrameHeader header = parse(window.read(offset, kMaxHeaderBytes), file.atom_count);
  window.set_frame_bytes(header.frame_bytes);
  return header;
}

bool decode_frame(const GromacsFile& file, Index offset, Span<const std::int32_t> atoms,
                  FileWindow& window, XtcDecoder& decoder, float* xyz, float* box) {
  const FrameHeader header = read_header(file, window, offset);
  if (header.status != FrameStatus::kValid || header.position_word == 0) return false;
  // The bytes after the last requested atom are not read.
  const Index atom_end = atoms[atoms.size - 1] + 1;
  const Index position_bytes = header.is_compressed
                                   ? kXtcMaxBytesPerAtom * (atom_end + kXtcMaxGroupAtoms)
                                   : 12 * header.real_words * atom_end;
  const Index size = std::min(header.frame_bytes, 4 * header.position_word + position_bytes);
  const auto bytes = window.read(offset, size);
  if (bytes.size < size) return false;

  const XdrView words{bytes.data};
  const auto get_element = [&](Index first_word, Index element) {
    return static_cast<float>(
        words.get_real(first_word + element * header.real_words, header.real_words));
  };
  for (int k = 0; k < 9; ++k) box[k] = header.box_word ? get_element(header.box_word, k) : 0;
  if (header.is_compressed) {
    const XtcParameters parameters{get_element(14, 0),
                                   {words[15], words[16], words[17]},
                                   {words[18], words[19], words[20]},
                                   words[21]};
    const Index first_byte = 4 * header.position_word;
    return decoder.decode(parameters, {bytes.data + first_byte, size - first_byte}, xyz);
  }
  for (const Index atom : atoms) {
    for (int k = 0; k < 3; ++k) *xyz++ = get_element(header.position_word, 3 * atom + k);
  }
  return true;
}

}  // namespace

FrameScan scan_frames(const GromacsFile& file, Index begin, Index end, bool should_search) {
  FileWindow window(file.path);
  const Index file_size = window.get_file_size();
  FrameScan scan;
  Index offset = begin;
  while (should_search && offset < end &&
         read_header(file, window, offset).status != FrameStatus::kValid) {
    offset += 4;
  }
  scan.first_offset = offset;
  while (offset < end) {
    const FrameHeader header = read_header(file, window, offset);
    const bool is_truncated = header.frame_bytes > 0 && header.frame_bytes > file_size - offset;
    scan.status = is_truncated ? FrameStatus::kTruncated : header.status;
    scan.atom_count = header.atom_count;
    if (scan.status != FrameStatus::kValid) break;
    if (header.position_word) {
      const XdrView words{window.read(offset, 4 * (header.time_word + header.real_words)).data};
      scan.offsets.push_back(offset);
      scan.times.push_back(words.get_real(header.time_word, header.real_words));
      scan.has_double_times = header.real_words == 2;
    }
    offset += header.frame_bytes;
  }
  scan.next_offset = offset;
  return scan;
}

Index decode_frames(const GromacsFile& file, Span<const std::int64_t> offsets,
                    Span<const std::int32_t> atoms, MatrixView<float> xyz,
                    MatrixView<float> boxes) {
  FileWindow window(file.path);
  XtcDecoder decoder(file.atom_count, atoms);
  for (Index i = 0; i < offsets.size; ++i) {
    if (!decode_frame(file, offsets[i], atoms, window, decoder, xyz.row(i), boxes.row(i))) return i;
  }
  return -1;
}

}  // namespace specfast::molecules
