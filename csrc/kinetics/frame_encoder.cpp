#include "kinetics/frame_encoder.hpp"

#include <vector>

#include "runtime/threads.hpp"

#define SPECFAST_SIMD_BODY "kinetics/frame_encoder.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::kinetics {

void encode_frames(const oom::Batch& batch, const oom::FeatureMap& map, const FrameOutputs& outputs,
                   int n_threads) {
  constexpr Index kRowsPerTask = 1 << 12;
  for (const oom::Piece& piece : batch.pieces) oom::with_frames(piece, [](auto) {});
  const Index sum_count = outputs.is_summed ? outputs.cell_sums.rows * outputs.cell_sums.cols : 0;
  std::vector<std::vector<double>> worker_sums(n_threads);
  const auto encode = [&](Index task, int worker) {
    worker_sums[worker].assign(sum_count, 0);
    double* sums = worker_sums[worker].data();
    const Index begin = task * kRowsPerTask, end = std::min(begin + kRowsPerTask, batch.rows);
    map.single ? SPECFAST_DISPATCH(encode_rows<float>(batch, map, outputs, begin, end, sums))
               : SPECFAST_DISPATCH(encode_rows<double>(batch, map, outputs, begin, end, sums));
  };
  const auto merge = [&](Index, int worker) {
    for (Index i = 0; i < sum_count; ++i) outputs.cell_sums.data[i] += worker_sums[worker][i];
  };
  parallel_reduce(ceil_div(batch.rows, kRowsPerTask), n_threads, encode, merge);
}

}  // namespace specfast::kinetics
