"""The accuracy suite's baselines must be right where their own assumptions hold."""

import numpy as np
import pytest

from benchmarks.accuracy.baselines import BASELINES, Data
from specfast.datasets import DoubleWell, HiddenMarkovChain

CORRECTING = [name for name in BASELINES if name != "Raw average"]


@pytest.mark.parametrize("name", CORRECTING)
def test_a_baseline_finds_the_equilibrium_of_a_markov_chain(name):
    chain = HiddenMarkovChain([[0.9, 0.08, 0.02], [0.04, 0.9, 0.06], [0.03, 0.12, 0.85]])
    data = Data(chain.simulate(10_000, 12), lambda labels: labels == 0)
    truth = chain.stationary_distribution()[0]
    assert BASELINES["Raw average"](data, 1) > truth + 0.3
    assert BASELINES[name](data, 1) == pytest.approx(truth, abs=0.02)


def test_baselines_find_the_equilibrium_of_the_diffusion():
    line = DoubleWell()
    data = Data(line.simulate(2000, 100), lambda x: x[:, 0] < 1)
    estimates = [BASELINES[name](data, 1) for name in CORRECTING if name != "deeptime"]
    np.testing.assert_allclose(estimates, line.population(high=1), atol=0.04)


def test_memory_lessens_the_bias_of_hidden_states():
    chain = HiddenMarkovChain([[0.95, 0.05], [0.02, 0.98]], [[0.9, 0.1], [0.1, 0.9]])
    data = Data(chain.simulate(20_000, 15), lambda labels: labels == 0)
    truth = chain.stationary_distribution()[0]
    markov, short, long = (
        abs(BASELINES[name](data, 1) - truth) for name in ("Markov model", "Memory, 2", "Memory, 5")
    )
    assert markov > short > 2 * long
