"""Peers at their best."""

from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np


@contextmanager
def deeptime_without_slow_spots():
    """OOMReweightedMSM with vectorised effective counts and its einsum optimised: same numbers."""
    from specfast.compat.deeptime import TransitionCountEstimator

    def effective_count_matrix(runs, lag):
        return TransitionCountEstimator.count("effective", runs, lag, sparse=True)

    home = "deeptime.markov.msm._koopman_reweighted_msm"
    with (
        mock.patch(f"{home}.effective_count_matrix", effective_count_matrix),
        mock.patch("numpy.einsum", partial(np.einsum, optimize=True)),
    ):
        yield
