"""Watershed basins of histograms with known minima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from specfast.oom.analysis.basins import find_basins


def test_basins_of_triple_well_have_exact_populations():
    system, edges = sf.datasets.TripleWell(), [np.linspace(-3, 3, 61)] * 2
    points = np.stack(np.meshgrid(*[edges[0][1:] - 0.05] * 2, indexing="ij"), -1).reshape(-1, 2)
    probabilities = system.density(points) / system.density(points).sum()
    basins = find_basins(probabilities.reshape(60, 60), edges, [None, None], 10**6)
    populations = np.bincount(basins.assign_points(points), probabilities)
    assert_allclose(populations, system.populations()[::-1], atol=0.03)


@pytest.mark.parametrize(("period", "expected_count"), [(360, 1), (None, 2)])
def test_basin_continues_across_periodic_boundary(period, expected_count):
    edges = np.linspace(-180, 180, 37)
    density = np.exp(-3 * np.cos(np.radians(edges[1:] - 5)))
    basins = find_basins(density / density.sum(), [edges], [period], 10**6)
    assert len(basins.minima) == expected_count


@pytest.mark.parametrize(
    ("frame_count", "shape"), [(50, (10, 10)), (500, (18,)), (3000, (14, 14)), (50_000, (33, 33))]
)
def test_sampling_noise_creates_no_basins(frame_count, shape):
    for seed in range(10):
        points = np.random.default_rng(seed).normal(size=(frame_count, len(shape)))
        counts, edges = np.histogramdd(points, shape)
        basins = find_basins(counts / frame_count, edges, [None] * len(shape), frame_count)
        assert len(basins.minima) == 1
