// Tuning constants of the Markov model solvers.
#pragma once

#include "runtime/views.hpp"

namespace specfast::markov {

// The last states of a Laplacian are eliminated exactly, as a dense matrix. At this size the matrix
// fits in the L2 cache, and costs less than the conjugate gradient iterations that it saves.
constexpr Index kDenseStateCount = 128;

// Entries of a factor for each edge of the graph: 2 to 4 in count matrices.
constexpr Index kExpectedFill = 5;

// With fewer edges, a pass over a Laplacian takes less time than starting a thread.
constexpr Index kMinThreadedEdges = 30000;

// Right-hand sides per pass over a Laplacian: one cache line for each state.
constexpr int kBlockWidth = 8;

// The diagonal of a Laplacian is increased by this fraction. Rounding errors of 1e-16 in a
// right-hand side then move a set of states with negligible coupling by 0.01 at most.
constexpr double kDiagonalShift = 1e-14;

// Relative residual of each Newton step. A smaller one costs more conjugate gradient iterations
// than it saves Newton iterations.
constexpr double kNewtonResidual = 1e-3;

// The preconditioner is rebuilt once the logarithm of an edge weight may have changed by this much.
constexpr double kMaxPreconditionerDrift = 2;

// Conjugate gradients need 10 to 40 iterations. The limit ends those that rounding errors stall.
constexpr int kMaxConjugateGradientIterations = 200;

// Far from the optimum, Newton's method changes a log ratio by about 1 per iteration, and the
// logarithm of a double is at most 745 in magnitude.
constexpr int kMaxNewtonIterations = 1000;

// Gamma variates of a small shape underflow to 0. This floor on them, and on the ratio of two
// rates, keeps every quotient of the Gibbs sampler finite.
constexpr double kMinVariate = 1e-100;

// A thread must process this many transitions to repay its start.
constexpr Index kMinTransitionsPerThread = 20000;

}  // namespace specfast::markov
