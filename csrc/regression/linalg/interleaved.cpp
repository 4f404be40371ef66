#include "regression/linalg/interleaved.hpp"

#define SPECFAST_SIMD_BODY "regression/linalg/interleaved.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::regression {
namespace {

Index get_lane_count() { return SPECFAST_DISPATCH(get_lane_count()); }

Index count_groups(Index width) {
  return ceil_div(width, kInterleavedTileVectors * get_lane_count());
}

}  // namespace

Index choose_interleaved_width(Index n_vectors) {
  if (n_vectors < kMinInterleavedVectors || get_active_isa() == Isa::kAvx512) return 0;
  return round_up(n_vectors, get_lane_count());
}

Index count_interleaved_steps(Index rows, Index depth, Index width) {
  return ceil_div(rows, kInterleavedTileRows) * depth * count_groups(width);
}

void add_interleaved_products(ConstVectors matrix, ConstVectors in, Vectors out,
                              PrefetchCursor& cursor) {
  const Index lanes = get_lane_count();
  for (Index start = 0; start < matrix.cols; start += kInterleavedDepthStep) {
    const Index depth = std::min(kInterleavedDepthStep, matrix.cols - start);
    for (Index first = 0, groups = count_groups(in.cols); groups > 0; --groups) {
      const Index count = ceil_div((in.cols - first) / lanes, groups) * lanes;
      SPECFAST_DISPATCH(
          add_interleaved_group(column_range(matrix, start, depth),
                                column_range(in.row_range(start, depth), first, count),
                                column_range(out, first, count), cursor));
      first += count;
    }
  }
}

}  // namespace specfast::regression
