#include "oom/reductions/normalize.hpp"

#include <numeric>
#include <vector>

#include "runtime/threads.hpp"

namespace specfast::oom {

double normalize_weights(Span<double> weights, int n_threads) {
  // Separate sums vectorize, and round less than a single long one.
  constexpr Index kTask = 1 << 15, kSums = 16;
  std::vector<double> totals(ceil_div(weights.size, kTask));
  n_threads = std::clamp<Index>(weights.size >> 18, 1, n_threads);
  const auto part = [&](Index task) {
    return Span<double>{&weights[task * kTask], std::min(kTask, weights.size - task * kTask)};
  };
  parallel_for(totals.size(), n_threads, [&](Index task, int) {
    const auto values = part(task);
    double sums[kSums] = {};
    Index i = 0;
    for (; i + kSums <= values.size; i += kSums) {
      for (Index j = 0; j < kSums; ++j) sums[j] += values[i + j];
    }
    totals[task] =
        std::accumulate(sums, sums + kSums, std::accumulate(values.data + i, values.end(), 0.0));
  });
  const double total = std::accumulate(totals.begin(), totals.end(), 0.0L);
  parallel_for(total > 0 ? totals.size() : 0, n_threads, [&](Index task, int) {
    const double factor = 1 / total;
    for (double& weight : part(task)) weight *= factor;
  });
  return total;
}

}  // namespace specfast::oom
