"""ArraySpool returns what was appended, from memory and from its file."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from specfast.io import spool as spool_module


@pytest.fixture(params=[100, 1 << 20], ids=["file", "memory"])
def spool(request, monkeypatch):
    monkeypatch.setattr(spool_module, "MAX_IN_MEMORY_BYTES", request.param)
    with closing(spool_module.ArraySpool()) as opened:
        yield opened


def test_spool_replays_arrays_of_any_layout(spool):
    arrays = [np.arange(60.0).reshape(20, 3).T, np.zeros((0, 4)), np.arange(9, dtype="i1")[::2]]
    for array in arrays:
        spool.append(array)
    for _ in range(2):
        for actual, expected in zip(spool, arrays, strict=True):
            assert_array_equal(actual, expected, strict=True)


def test_concatenation_outlives_spool(spool):
    frames = np.random.default_rng(0).random((50, 2), np.float32)
    for chunk in np.split(frames, [7, 7, 30]):
        spool.append(chunk)
    mapped = spool.map_concatenation()
    spool.close()
    assert_array_equal(mapped, frames, strict=True)
