"""Files that earlier releases wrote must keep opening. Never change or remove them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from specfast._serialization import FORMAT_VERSION
from tests.saving.models import FILES, KINDS, OBSERVABLES, compute_stable_estimates

PATHS = sorted(FILES.glob("*/*.sf"))


def test_each_kind_has_a_file_in_the_present_format():
    assert {p.stem for p in PATHS if p.parent.name == f"version{FORMAT_VERSION}"} == set(KINDS)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_files_reproduce_estimates(path, isa):
    data, expected = dict(np.load(path.with_name("data.npz"))), np.load(path.with_suffix(".npy"))
    if path.stem.endswith("OOM"):
        # These files hold sums, which a later release may solve better.
        model = sf.load(path, OBSERVABLES if path.stem == "BinlessOOM" else None)
        assert_allclose(compute_stable_estimates(model, data), expected, rtol=0.03)
        model.partial_fit(data["frames" if path.stem == "BinlessOOM" else "labels"])
        assert model.diagnostics_.n_trajectories == 24
        assert_allclose(compute_stable_estimates(model, data), expected, rtol=0.03)
    else:
        assert_allclose(
            compute_stable_estimates(sf.load(path), data), expected, rtol=1e-9, atol=1e-11
        )
