// Compiles SPECFAST_SIMD_BODY once per instruction set; see isa.hpp. A body includes no headers of
// the standard library: their inline functions must not be compiled for a wider set.

#include "runtime/isa.hpp"
#include "runtime/term.hpp"

namespace specfast::baseline {
namespace {
constexpr int kVectorBytes = 16;
constexpr int kVectorRegisters = 16;
#include "runtime/simd.inc"
#include SPECFAST_SIMD_BODY
}  // namespace
}  // namespace specfast::baseline

#if defined(__x86_64__)

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
namespace specfast::avx2 {
namespace {
constexpr int kVectorBytes = 32;
constexpr int kVectorRegisters = 16;
#include "runtime/simd.inc"
#include SPECFAST_SIMD_BODY
}  // namespace
}  // namespace specfast::avx2
#if defined(__clang__)
#pragma clang attribute pop
#pragma clang attribute push( \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma"))), apply_to = function)
#else
#pragma GCC pop_options
#pragma GCC push_options
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma")
#endif
namespace specfast::avx512 {
namespace {
constexpr int kVectorBytes = 64;
constexpr int kVectorRegisters = 32;
#include "runtime/simd.inc"
#include SPECFAST_SIMD_BODY
}  // namespace
}  // namespace specfast::avx512
#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif

#undef SPECFAST_SIMD_BODY
