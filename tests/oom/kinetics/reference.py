"""Exact kinetics of Markov chains, and chains that hide part of their state."""

import numpy as np

from specfast.datasets import HiddenMarkovChain


def compute_stationary(transitions):
    return HiddenMarkovChain(transitions).hidden_stationary_distribution()


def solve_outside(transitions, in_sets, right_side):
    values, outside = np.zeros(len(transitions)), ~in_sets
    system = np.eye(outside.sum()) - transitions[np.ix_(outside, outside)]
    values[outside] = np.linalg.solve(system, right_side[outside])
    return values


def compute_passage_time(transitions, in_source, in_target):
    times = solve_outside(transitions, in_target, np.ones(len(transitions)))
    return np.average(times, weights=compute_stationary(transitions) * in_source)


def compute_committor(transitions, in_source, in_target):
    return solve_outside(transitions, in_source | in_target, transitions @ in_target) + in_target


def compute_rate(transitions, in_source, in_target):
    stationary = compute_stationary(transitions)
    forward = compute_committor(transitions, in_source, in_target)
    reverse = transitions.T * stationary / stationary[:, None]
    backward = compute_committor(reverse, in_target, in_source)
    return (stationary * in_source) @ transitions @ forward / (stationary @ backward)


def build_chain(size, edges):
    """A transition matrix from {(i, j): probability}."""
    transitions = np.zeros((size, size))
    for edge, probability in edges.items():
        transitions[edge] = probability
    return transitions + np.diag(1 - transitions.sum(axis=1))


def build_basins(rates, basin_size=3):
    """Basins whose states mix in one step, with the transition probabilities `rates` between."""
    rates = np.array(rates, float)
    coarse = rates + np.diag(1 - rates.sum(axis=1))
    return np.kron(coarse, np.full((basin_size, basin_size), 1 / basin_size))


def simulate_states(transitions, run_count, frame_count, seed=0, start=None):
    start = np.full(len(transitions), 1 / len(transitions)) if start is None else start
    chain = HiddenMarkovChain(transitions)
    return chain.simulate(run_count, frame_count, start=start, random_state=seed)


def select_states(size, *states):
    return np.isin(np.arange(size), states)


# A line of six states, and a ring of five with a current.
LINE = build_chain(
    6,
    {(0, 1): 0.08, (1, 0): 0.2, (1, 2): 0.06, (2, 1): 0.1, (2, 3): 0.1}
    | {(3, 2): 0.05, (3, 4): 0.2, (4, 3): 0.1, (4, 5): 0.1, (5, 4): 0.04},
)
RING = build_chain(
    5,
    {(i, (i + 1) % 5): p for i, p in enumerate([0.02, 0.1, 0.03, 0.01, 0.05])}
    | {(i, (i - 1) % 5): 0.004 for i in range(5)},
)
# State 1 leads to the target 3 at once, and 2 is a long-lived detour. Labels hide which is which.
DETOUR = build_chain(
    4, {(0, 1): 0.3, (1, 0): 0.3, (1, 3): 0.1, (1, 2): 0.1, (2, 1): 0.003, (3, 1): 0.02}
)
DETOUR_LABELS = np.array([0, 1, 1, 2])
