"""The expressions of --state, against the same conditions in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from specfast.cli.dataset import Columns
from specfast.cli.state_expressions import build_indicator, parse_state

COLUMNS = Columns(names=["phi", "psi"], periods=[360, None], indices=[0, 1])
PHI, PSI = FRAMES = np.random.default_rng(0).integers(-179, 181, (2, 5000))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a: -120 < psi < 50", (PSI > -120) & (PSI < 50)),
        ("50>=psi>−120", (PSI > -120) & (PSI <= 50)),
        ("psi > 0 and phi <= -pi, 10 > psi", (PSI > 0) & (PHI < -3) & (PSI < 10)),
        ("psi = 3", PSI == 3),
        ("1 < 20", PSI < 20),
        ("150 < phi < -150", abs(PHI) > 150),
        ("150 < phi < 210", abs(PHI) > 150),
        ("-180 <= phi <= 180", PHI == PHI),
    ],
)
def test_indicator_matches_numpy_condition(expression, expected):
    assert_array_equal(build_indicator(*parse_state(expression), COLUMNS)(FRAMES.T), expected)
