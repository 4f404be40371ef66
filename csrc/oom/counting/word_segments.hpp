// A task's windows as spans of consecutive words, which vector code can read. Short or thinned
// segments are copied end to end, with gaps between them.
#pragma once

#include <functional>

#include "oom/counting/labels.hpp"
#include "oom/stream/windows.hpp"

namespace specfast::oom {

constexpr int kMaxSpanWords = 1024;
// This many codes past the last one that is needed must be readable.
constexpr int kCodeSlack = 64;

// The words codes[i + j * lag], for i in [0, count) and j in [0, 2 * order].
struct WordSpan {
  const Code* codes;
  int count;
  Index lag;
};

// `codes` has one for each row of the task's batch. The words without a gap are the task's.
void for_each_word_span(const Code* codes, const WindowTask& task, const Windows& windows,
                        const std::function<void(const WordSpan&)>& visit);

}  // namespace specfast::oom
