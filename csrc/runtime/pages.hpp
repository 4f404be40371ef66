// Advice to the system on how to back large allocations.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "runtime/views.hpp"

namespace specfast {

// Touching fresh memory, and jumping about in it, are both faster in huge pages.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
  constexpr Index kHugePage = 1 << 21;
  const Index skipped = -reinterpret_cast<std::uintptr_t>(data) % kHugePage;
  if (bytes > skipped + kHugePage)
    madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

// For large tables of counters. Unlike calloc this writes to each page, which would otherwise fault
// twice: when an addition reads it, and again, stopping every thread, when the sum is written.
template <class T>
Buffer<T> zero_pages(Index size) {
  Buffer<T> buffer(size);
  prefer_huge_pages(buffer.data(), size * sizeof(T));
  std::fill_n(buffer.data(), size, T{});
  return buffer;
}

}  // namespace specfast
