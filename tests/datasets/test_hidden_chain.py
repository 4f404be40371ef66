from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from specfast.datasets import HiddenMarkovChain


def test_two_states_have_the_textbook_answers():
    chain = HiddenMarkovChain([[0.99, 0.01], [0.03, 0.97]], [[0.8, 0.2], [0.4, 0.6]])
    assert_allclose(chain.stationary_distribution(), [0.7, 0.3])
    assert_allclose(chain.timescales(), [-1 / np.log(0.96)])
    assert chain.probability([1, 0], start=0) == pytest.approx(0.2 * (0.99 * 0.8 + 0.01 * 0.4))


@pytest.mark.parametrize("start", [1, [0.2, 0.0, 0.8], "equilibrium"])
def test_words_occur_with_their_probabilities(start):
    chain = HiddenMarkovChain.random(3, 3, timescale=4, reversible=False)
    words = chain.simulate(100_000, 5, start=start)[:, ::2] @ [9, 3, 1]
    exact = [chain.probability(word, lag=2, start=start) for word in product(range(3), repeat=3)]
    assert_allclose(np.bincount(words, minlength=27) / len(words), exact, atol=0.005)


def test_a_cycle_continues_across_blocks():
    cycle = HiddenMarkovChain(np.roll(np.eye(3), 1, axis=1))
    assert_array_equal(cycle.simulate(1, 200_000)[0], np.arange(200_000) % 3)


@given(st.integers(3, 8), st.integers(1, 12), st.booleans(), st.integers(0, 1000))
def test_random_chain_has_requested_properties(n_hidden, n_labels, reversible, seed):
    chain = HiddenMarkovChain.random(
        n_hidden, n_labels, timescale=30, reversible=reversible, random_state=seed
    )
    flux = chain.hidden_stationary_distribution()[:, None] * chain.transitions
    assert chain.emissions.shape == (n_hidden, n_labels)
    assert chain.timescales()[0] == pytest.approx(30)
    assert_allclose(flux.sum(axis=0), flux.sum(axis=1))
    assert np.allclose(flux, flux.T, atol=1e-12) == reversible


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HiddenMarkovChain([[0.5, 0.4], [0.5, 0.5]]), "sum to 1"),
        (lambda: HiddenMarkovChain([[0.5, 0.5]]), "square"),
        (lambda: HiddenMarkovChain(np.eye(2)).stationary_distribution(), "never exchange"),
        (lambda: HiddenMarkovChain.random().simulate(1, 5, start=3), "hidden state below 3"),
        (lambda: HiddenMarkovChain.random().probability([0, 6]), "from 0 to 5"),
        (lambda: HiddenMarkovChain.random(2, reversible=False), "3 hidden states"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
