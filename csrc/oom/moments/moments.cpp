#include "oom/moments/moments.hpp"

#include <memory>
#include <optional>
#include <vector>

#include "oom/tuning.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

// Products of small features fall below the normal range, where x86 takes many times as long.
class SubnormalsFlushed {
#if defined(__x86_64__)
 public:
  SubnormalsFlushed() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~SubnormalsFlushed() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#endif
};

template <class Worker, class... Arguments>
void run_workers(const Batch& batch, int n_threads, const FeatureMap& map, const Windows& windows,
                 const Arguments&... arguments) {
  for (const Piece& piece : batch.pieces) with_frames(piece, [](auto) {});
  const auto window_tasks = plan_window_tasks(
      batch, windows, windows.uses_blocks ? kMomentTaskWindows : kMomentTaskWindows / 2);
  Index n_windows = 0;
  for (const WindowTask& task : window_tasks) {
    for (const Segment& segment : task.segments) n_windows += segment.count;
  }
  n_threads = std::clamp<Index>(n_windows * map.n_features() / kFeaturesPerThread, 1, n_threads);
  std::vector<std::unique_ptr<Worker>> workers(n_threads);
  parallel_reduce(
      window_tasks.size(), n_threads,
      [&](Index task, int worker) {
        if (!workers[worker])
          workers[worker] = std::make_unique<Worker>(map, windows, arguments...);
        [[maybe_unused]] const SubnormalsFlushed flushed{};
        workers[worker]->compute(window_tasks[task]);
      },
      [&](Index task, int worker) { workers[worker]->merge(window_tasks[task]); });
}

template <template <class> class Worker, class... Arguments>
void run_window_tasks(const Batch& batch, int n_threads, const FeatureMap& map,
                      const Arguments&... arguments) {
  map.single ? run_workers<Worker<float>>(batch, n_threads, map, arguments...)
             : run_workers<Worker<double>>(batch, n_threads, map, arguments...);
}

}  // namespace
}  // namespace specfast::oom

#define SPECFAST_SIMD_BODY "oom/moments/moments.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {

void add_moments(const Batch& batch, const FeatureMap& map, const Windows& windows,
                 MatrixView<const double> values, const MomentSums& sums, int n_threads) {
  SPECFAST_DISPATCH(run_moments(batch, n_threads, map, windows, values, sums));
}

void write_frame_weights(const Batch& batch, const FeatureMap& map, const Windows& windows,
                         const double* left, const double* right, double* weights, int n_threads) {
  SPECFAST_DISPATCH(run_weights(batch, n_threads, map, windows, left, right, weights));
}

void add_two_time_sums(const Batch& batch, const FeatureMap& map, const Windows& windows,
                       const TwoTimeSums& sums, int n_threads) {
  SPECFAST_DISPATCH(run_two_time_sums(batch, n_threads, map, windows, sums));
}

void add_class_sums(const Batch& batch, const FeatureMap& map, const Windows& windows,
                    const std::int32_t* classes, const ClassSums& sums, int n_threads) {
  SPECFAST_DISPATCH(run_class_sums(batch, n_threads, map, windows, classes, sums));
}

void write_features(const Batch& batch, const FeatureMap& map, double* out, int n_threads) {
  for (const Piece& piece : batch.pieces) with_frames(piece, [](auto) {});
  const Index rows = std::max<Index>((1 << 18) / map.n_features(), 256);
  parallel_for(ceil_div(batch.rows, rows), n_threads, [&](Index task, int) {
    const Index end = std::min((task + 1) * rows, batch.rows);
    SPECFAST_DISPATCH(write_row_features(batch, map, task * rows, end, out));
  });
}

}  // namespace specfast::oom
