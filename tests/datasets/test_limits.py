import pytest

from specfast.datasets import BumpRegression, DoubleWell, HiddenMarkovChain


@pytest.mark.parametrize(
    ("system", "sizes"),
    [
        (DoubleWell(), (10**9, 10**6)),
        (HiddenMarkovChain.random(), (10**9, 10**6)),
        (BumpRegression(), (10**13,)),
    ],
)
def test_simulate_rejects_size_above_memory(system, sizes):
    with pytest.raises(MemoryError, match="the simulation needs"):
        system.simulate(*sizes)
