// The instruction set is chosen at run time. A source file compiles its SIMD body once for each:
//
//   #define SPECFAST_SIMD_BODY "oom/moments/products.inc"
//   #include "runtime/for_each_isa.inc"
//
// at file scope, after every other include, and then calls SPECFAST_DISPATCH(function<T>(a, b)).
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "runtime/views.hpp"

namespace specfast {

enum class Isa { kBaseline, kAvx2, kAvx512 };

Isa get_active_isa();

// Whether vector additions have units of their own beside the multipliers, as on AMD's Zen.
bool has_separate_adders();

// Names of the sets that this CPU runs, narrowest first.
std::vector<std::string> get_supported_isas();

// For tests and benchmarks. Throws std::invalid_argument unless `name` is supported.
void select_isa(const std::string& name);

}  // namespace specfast

#if defined(__x86_64__)
#define SPECFAST_DISPATCH(...)                                                                \
  (::specfast::get_active_isa() == ::specfast::Isa::kAvx512 ? ::specfast::avx512::__VA_ARGS__ \
   : ::specfast::get_active_isa() == ::specfast::Isa::kAvx2 ? ::specfast::avx2::__VA_ARGS__   \
                                                            : ::specfast::baseline::__VA_ARGS__)
#else
#define SPECFAST_DISPATCH(...) (::specfast::baseline::__VA_ARGS__)
#endif
