"""Objects pickled by specfast 0.2.0. Never rewrite the file."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from specfast.compat.deeptime import KoopmanWeightingEstimator
from specfast.compat.deeptime._defaults import Unnamed


@pytest.fixture
def released():
    return pickle.loads((Path(__file__).parent / "files/deeptime-0.2.0.pickle").read_bytes())


def test_released_koopman_estimator_continues_partial_fit(released):
    runs = list(released["runs"] ** [1, 2])
    for run in runs[20:]:
        released["koopman"].partial_fit((run[:-2], run[2:]))
    expected = KoopmanWeightingEstimator(2).fit_fetch(runs).weights_input
    np.testing.assert_allclose(released["koopman"].fetch_model().weights_input, expected)


def test_released_msm_estimators_retain_rank_rule_selection(released):
    assert isinstance(released["default_msm"].nbs, Unnamed)
    assert released["named_msm"].nbs == 500
    assert isinstance(released["named_msm"].tol_rank, Unnamed)


def test_released_weights_identify_chunks(released):
    np.testing.assert_array_equal(released["weights"](released["chunk"]), released["chunk_weights"])
