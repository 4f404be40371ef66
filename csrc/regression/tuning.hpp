// Tuning constants of the regression engine. None is part of the saved format. Block sizes fix the
// order of summation, so changing one can change the last bits of a result.
#pragma once

#include "runtime/views.hpp"

namespace specfast::regression {

// ---- Threads

// Multiply-adds on operands from memory that amortize starting a thread, and waking a pooled one.
constexpr double kMinWorkPerNewThread = 4e5;
constexpr double kMinWorkPerPooledThread = 4e4;

// A multiply-add on packed operands is this many times faster than one on operands from memory.
constexpr double kPackedSpeedup = 8;

// Evaluating exp or a power costs about as much as this many additional coordinates.
constexpr double kKernelEvaluationWork = 16;

// ---- Packed products

// Three AVX-512 vectors: the width of the largest register tile.
constexpr Index kPanelBytes = 192;

// A multiple of both panel widths. A tile of doubles (288 KiB) fits in a 512 KiB L2 cache.
constexpr Index kTileSide = 192;

// Coordinates per pass over a tile. With the short step a panel (12 KiB) stays in a 32 KiB L1 cache
// and both operands fit in a 512 KiB L2 cache, where the long step is 25% slower (Zen 3). The long
// step halves the updates of the output, and suits the larger caches of CPUs with AVX-512.
constexpr Index kShortDepthStep = 64;
constexpr Index kLongDepthStep = 192;

// A multiple of 3, at which a panel stays in the L1 cache while the other operand streams.
constexpr Index kWinogradDepthStep = 96;

// With fewer coordinates, the correction terms of Winograd's inner product outweigh its savings.
constexpr Index kMinWinogradDepth = 128;

// Beyond this many coordinates a single tile is slow enough to need its own interrupt checks.
constexpr Index kMinInterruptibleDepth = 4096;

// ---- Matrix-vector products

// Rows longer than kMinBandedRowLength and more than kMinBandedRowStride elements apart are read a
// few at a time, each from end to end, so that the hardware prefetcher can track them.
constexpr Index kMinBandedRowLength = 64;
constexpr Index kMinBandedRowStride = 256;

// ---- Passes over the rows of X

// An interleaved tile has 12 accumulators, which leaves 4 of AVX2's 16 registers for operands.
constexpr int kInterleavedTileRows = 4;
constexpr int kInterleavedTileVectors = 3;

// This many rows of 12 interleaved vectors (12 KiB) stay in the L1 cache.
constexpr Index kInterleavedDepthStep = 128;

// This many rows of a tile of K (72 KiB) stay in the L2 cache between its two interleaved products.
constexpr Index kInterleavedBandRows = 48;

// With fewer vectors, or fewer columns, copying and transposing cost more than interleaving saves.
constexpr Index kMinInterleavedVectors = 7;
constexpr Index kMinInterleavedColumns = 16;

// The scores of one block of rows fit on the stack and in the L1 cache.
constexpr Index kMaxBlockRows = 512;

// Beyond four strips of this many columns, per-thread partial sums would no longer fit in cache.
constexpr Index kColumnStripWidth = 2048;
// With many vectors, a strip of this width keeps all their sums in the L2 cache.
constexpr Index kNarrowStripWidth = 384;

// In a wide XᵀX, the rows that all threads multiply between two barriers, and that one task packs.
constexpr Index kSharedDepth = 768;
constexpr Index kPackingDepth = 64;
// With fewer tiles for each thread, tiles are halved, so that threads idle less at the barriers.
constexpr Index kMinTilesPerThread = 4;

// A matrix up to this size stays in cache between passes, and needs no prefetching.
constexpr Index kLastLevelCacheBytes = 1 << 24;

// Prefetching a block of longer rows would evict the current block from the L2 cache.
constexpr Index kMaxPrefetchedRowBytes = 1 << 15;

// A block of columns of up to this size stays in cache for both products of a fused pass.
constexpr Index kMaxShortColumnBytes = 1 << 19;

}  // namespace specfast::regression
