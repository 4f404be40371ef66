#include "oom/features/frame_sampler.hpp"

namespace specfast::oom {
namespace {

constexpr std::uint64_t kGoldenRatioStep = 0x9E3779B97F4A7C15ull;

struct Candidate {
  std::uint64_t key;
  const Piece* piece;
  Index row;
};

void retain_smallest_keys(std::vector<Candidate>& candidates, Index size, std::uint64_t& bound) {
  if (static_cast<Index>(candidates.size()) <= size) return;
  std::nth_element(candidates.begin(), candidates.begin() + size, candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.key < b.key; });
  bound = candidates[size].key;
  candidates.resize(size);
}

}  // namespace

Sample sample_frames(const Batch& batch, int n_frames, Index lag, Index size, std::uint64_t bound) {
  const Index extent = (n_frames - 1) * lag;
  std::vector<Candidate> candidates;
  // Keys are uniform, so the first pass can estimate the bound. A second pass is rarely needed.
  const double fraction = 2.0 * size / std::max<Index>(batch.rows, 1);
  for (std::uint64_t limit :
       {fraction < 1 ? std::min(bound, static_cast<std::uint64_t>(fraction * 0x1p64)) : bound,
        bound}) {
    const bool is_final = limit == bound;
    candidates.clear();
    for (const Piece& piece : batch.pieces) {
      const Index first =
          &piece == batch.pieces.data() ? std::max<Index>(batch.start.overlap - extent, 0) : 0;
      std::uint64_t key = (batch.start.position + piece.offset + first) * kGoldenRatioStep;
      for (Index row = first, end = piece.length - extent; row < end;
           ++row, key += kGoldenRatioStep) {
        if (__builtin_expect(key >= limit, 1)) continue;
        candidates.push_back({key, &piece, row});
        if (static_cast<Index>(candidates.size()) > 4 * size)
          retain_smallest_keys(candidates, size, limit);
      }
    }
    if (is_final || static_cast<Index>(candidates.size()) >= size) break;
  }
  retain_smallest_keys(candidates, size, bound);

  Sample sample;
  sample.rows.resize(candidates.size() * n_frames * batch.width);
  double* out = sample.rows.data();
  const Index width = batch.width;
  for (const auto& [key, piece, row] : candidates) {
    sample.keys.push_back(key);
    const Index row_stride = piece->row_stride, col_stride = piece->col_stride, start = row;
    with_frames(*piece, [&](auto data) {
      for (Index frame = start; frame <= start + extent; frame += lag) {
        for (Index j = 0; j < width; ++j) out[j] = data[frame * row_stride + j * col_stride];
        out += width;
      }
    });
  }
  return sample;
}

}  // namespace specfast::oom
