// Gibbs sweeps for the posterior of a reversible flux; specfast/markov/posterior.py derives them.
#pragma once

#include "markov/count_graph.hpp"

namespace specfast::markov {

// Each row of `variates` drives one sweep: standard gamma variates for the states, then for the
// edges. A sweep draws `rates` (one per state) given `flux` (one per edge), and then `flux` given
// `rates`. Their common scale is arbitrary: the largest rate is set to 1.
void run_gibbs_sweeps(const Adjacency& adjacency, MatrixView<const double> variates, double* rates,
                      double* flux);

}  // namespace specfast::markov
