import os
from pathlib import Path

import pytest
from hypothesis import settings

from specfast import _core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The directory of real data."""
    if "SPECFAST_DATA" not in os.environ:
        pytest.skip("SPECFAST_DATA is not set")
    return Path(os.environ["SPECFAST_DATA"])


@pytest.fixture(params=_core.get_supported_isas())
def isa(request):
    """Runs a test once for each instruction set of this CPU."""
    before = _core.get_active_isa()
    _core.select_isa(request.param)
    yield request.param
    _core.select_isa(before)


@pytest.fixture(scope="module")
def client():
    """A client of two worker processes on loopback. A worker that dies is replaced."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as connected:
        yield connected
