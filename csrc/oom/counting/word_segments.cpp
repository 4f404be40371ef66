#include "oom/counting/word_segments.hpp"

#include "oom/tuning.hpp"
#include "runtime/threads.hpp"

#define SPECFAST_SIMD_BODY "oom/counting/word_segments.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::oom {
namespace {

constexpr Index kStagedCodes = 4 * kMaxSpanWords;
constexpr Index kWindowsPerPoll = 1 << 18;

}  // namespace

void for_each_word_span(const Code* codes, const WindowTask& task, const Windows& windows,
                        const std::function<void(const WordSpan&)>& visit) {
  const Index stride = task.stride, lag = windows.lag / stride, span = 2 * windows.order * lag;
  const auto visit_all = [&](const Code* first, Index count) {
    for (Index done = 0; done < count; done += kMaxSpanWords) {
      if (done > 0 && done % kWindowsPerPoll == 0) check_interrupt();
      visit({first + done, static_cast<int>(std::min<Index>(kMaxSpanWords, count - done)), lag});
    }
  };
  // Thinning leaves a lag of a few codes, so only segments that are read in place span many.
  const Index max_added = stride > 1 ? kStagedCodes + span + lag : kLongSegment;
  const auto staged = Buffer<Code>::zeros(kStagedCodes + max_added + kCodeSlack);
  Index filled = 0;
  for (const Segment& segment : task.segments) {
    const Code* first = codes + segment.piece->offset + segment.first;
    if (stride == 1 && segment.count + span + lag >= kLongSegment) {
      visit_all(first, segment.count);
      continue;
    }
    for (Index done = 0; done < segment.count; done += kStagedCodes) {
      const Index length = std::min(kStagedCodes, segment.count - done) + span;
      SPECFAST_DISPATCH(copy_thinned(first + done * stride, length, stride, lag, &staged[filled]));
      filled += length + lag;
      if (filled < kStagedCodes) continue;
      visit_all(staged.data(), filled - lag - span);
      filled = 0;
    }
  }
  visit_all(staged.data(), filled - lag - span);
}

}  // namespace specfast::oom
