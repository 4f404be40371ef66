"""The private core refuses what does not fit, whatever Python hands it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from specfast._core import oom as core

ANY_ARRAY = arrays.arrays(
    st.sampled_from(["f8", "f4", "i8", "u2", "i1", "c16", "?"]),
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=7),
)
NUMBER = st.sampled_from([1, 2, 3, 15, 0, -1, 16, 2**40, 2**62])
WINDOWS = st.tuples(NUMBER, NUMBER, st.booleans())
FRAMES = arrays.arrays("f8", st.tuples(st.integers(0, 90), st.just(2)))
REFUSALS = (ValueError, TypeError, IndexError)


@given(st.lists(ANY_ARRAY, max_size=3), st.none() | ANY_ARRAY, st.tuples(*[NUMBER] * 5))
def test_batch_validates_arrays(pieces, lengths, numbers):
    try:
        batch = core.Batch(pieces, lengths, *numbers)
    except REFUSALS:
        return
    assert batch.rows == sum(map(len, pieces)) == batch.get_lengths().sum()


@given(FRAMES, WINDOWS, st.sampled_from(["gaussian", "partition", "coordinates"]), st.booleans())
def test_word_counter_validates_geometry(frames, windows, kind, single):
    batch = core.Batch([frames], None, 2)
    columns = np.array([[0, 1, 0], [0, 1, 3.0]])
    native = core.FeatureMap(kind, columns, 1, np.eye(3), single)
    pairs = [*np.zeros((3, core.JACKKNIFE_BLOCK_COUNT, 4, 4)), np.zeros((4, 4))]
    lag, order, thinned = windows
    if not (1 <= lag <= core.MAX_LAG and 1 <= order <= core.MAX_ORDER):
        with pytest.raises(REFUSALS):
            core.add_moments(batch, native, windows, 2, pairs)
        return
    core.add_moments(batch, native, windows, 2, pairs)
    assert thinned or pairs[3][0, 0] == max(len(frames) - 2 * order * lag, 0)


@given(ANY_ARRAY, ANY_ARRAY)
def test_bindings_reject_wrong_sizes(first, second):
    batch = core.Batch([np.zeros((1000, 1))], None, 1)
    labels = core.Batch([np.zeros(1000, int)], None, 1)
    native = core.FeatureMap("coordinates", np.array([[0, 1, 0.0]]), 1, None, False)
    for call in [
        lambda: core.write_frame_weights(batch, native, (1, 1, False), first, None, second, 1),
        lambda: core.write_word_weights(
            labels, first, second, (1, 1, False), first, None, second, 1
        ),
        lambda: core.add_moments(batch, native, (1, 1, False), 1, None, first, second),
        lambda: core.add_to_histogram(np.zeros((1000, 1)), first, [(second, 0)], second, 1),
    ]:
        with pytest.raises(REFUSALS):
            call()


@given(arrays.arrays("f8", (50, 1)), arrays.arrays("f8", 5), st.floats())
def test_histogram_stays_in_bounds_for_any_edges(points, edges, period):
    counts = np.zeros(6)
    core.add_to_histogram(points, np.ones(50), [(edges, period)], counts[1:-1], 1)
    assert counts[0] == counts[-1] == 0 and counts.sum() <= 50


@given(arrays.arrays("f8", st.tuples(st.integers(1, 60), st.integers(1, 4))), st.integers(1, 9))
def test_k_means_survives_any_numbers(points, k):
    centers = core.fit_k_means(points, np.random.default_rng(0).random((k, 3)), 3)
    assert 1 <= len(centers) <= k and centers.shape[1] == points.shape[1]
