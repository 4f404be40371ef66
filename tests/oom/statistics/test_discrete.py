"""Every way of counting words, and of holding their pairs, against NumPy."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from specfast._core import oom as core
from specfast.oom.solver.subspace import orthonormalize
from specfast.oom.statistics.count_matrices import (
    MAX_DENSE_NGRAMS,
    build_block_matrices,
    project_blocks,
)
from specfast.oom.statistics.count_tables import DenseCountsPart
from tests.oom.test_bindings import ANY_ARRAY, NUMBER, REFUSALS


def simulate_sticky_labels(size, n_states, seed=0):
    """Stays of all lengths, and some gaps."""
    rng = np.random.default_rng(seed)
    states = np.where(rng.random(size) < 0.01, -1, rng.integers(n_states, size=size))
    return np.repeat(states, rng.choice([1, 1, 2, 9], size))[:size]


def windows(runs, lag, order):
    views = (
        np.lib.stride_tricks.sliding_window_view(run, 2 * order * lag + 1)[:, ::lag]
        for run in runs
        if len(run) > 2 * order * lag
    )
    return np.concatenate(list(views))


def count_rows(rows, weights):
    order = np.lexsort(rows.T[::-1])
    rows = rows[order]
    firsts = np.flatnonzero(np.diff(rows, axis=0, prepend=-1).any(axis=1))
    return rows[firsts], np.add.reduceat(weights[order], firsts)


def assert_counted(model, lag, found, weights=None):
    is_whole = found.min(axis=1) >= 0
    weights = np.ones(len(found)) if weights is None else weights
    words, numbers = count_rows(model.states_.searchsorted(found[is_whole]), weights[is_whole])
    counts, order = model._model.statistics.counts[lag], model.order
    assert_array_equal(counts.words.rows, words)
    assert_array_equal(counts.words.counts, numbers)

    shape = (len(model.states_),) * order
    ngrams = np.ravel_multi_index(counts.ngrams.T, shape)
    past, present, future = (
        1 + ngrams.searchsorted(np.ravel_multi_index(words[:, first : first + order].T, shape))
        for first in (0, order, order + 1)
    )
    # With whole coefficients the sums are exact.
    left, right = np.random.default_rng(0).integers(99, size=(2, 1 + len(ngrams))).astype(float)
    moments = counts.moments
    for total, later in (moments.c12_sum, present), (moments.c13_sum, future):
        assert left @ total @ right == numbers @ (
            (left[0] + left[past]) * (right[0] + right[later])
        )


@pytest.mark.parametrize(
    ("n_states", "order", "lag"),
    [(1, 2, 1), (7, 1, 1), (50, 1, 3), (900, 1, 2), (5, 2, 1), (3, 3, 70), (2, 5, 1), (30, 2, 1)],
)
def test_counts_match_numpy_for_mixed_lengths(n_states, order, lag, isa):
    labels = simulate_sticky_labels(200_000, n_states)
    runs = np.split(labels, np.sort(np.random.default_rng(0).integers(60_000, size=1000)))
    assert_counted(sf.DiscreteOOM(lag, order).fit(runs), lag, windows(runs, lag, order))


@pytest.mark.parametrize(("n_states", "order"), [(260, 1), (17, 2)])
def test_dense_counts_give_sparse_moments(n_states, order):
    run = simulate_sticky_labels(20_000, n_states)
    model = sf.DiscreteOOM(1, order).fit(np.broadcast_to(run, (400, len(run))))
    found = windows([run], 1, order)
    assert_counted(model, 1, found, np.full(len(found), 400))
    assert any(
        isinstance(part, DenseCountsPart) for part in model._model.statistics.counts[1].parts
    )


@pytest.mark.parametrize("n_states", [2, 31, 64, 100])
def test_uncorrelated_labels_are_counted_exactly(n_states, isa):
    """They take the direct path, whose bytes overflow with few states; the long stays do not."""
    rng = np.random.default_rng(n_states)
    noisy = rng.integers(-1, n_states, 300_000)
    runs = [
        noisy,
        simulate_sticky_labels(50_000, n_states).repeat(5),
        *noisy[:60_000].reshape(-1, 20),
    ]
    model = sf.DiscreteOOM(2).fit(runs * 4).partial_fit(runs * 4)
    found = windows(runs, 2, 1)
    assert_counted(model, 2, found, np.full(len(found), 8))


def test_dense_counts_carry_byte_overflow(isa):
    run = np.repeat(np.arange(300) % 3, 1500)
    assert_counted(sf.DiscreteOOM(1500).fit(run), 1500, windows([run], 1500, 1))


@pytest.mark.parametrize("n_states", [6, 400])
def test_thinned_counts_match_definition(n_states, isa):
    run = simulate_sticky_labels(400_000, n_states)
    model = sf.DiscreteOOM().fit(run)
    for lag in (2, 4, 8, 32, 1024):
        centers = np.arange(lag, len(run) - lag)
        strides = np.where(centers < 1 << 18, max(lag // 8, 1), min(lag, max(4, lag // 4)))
        is_kept = (centers + 1) % strides == 0
        assert_counted(model, lag, windows([run], lag, 1)[is_kept], strides[is_kept])


@pytest.mark.parametrize(
    ("n_states", "order"), [((3, 4, 5, 9), 1), ((3, 4, 9), 2), ((5, 500, 4), 1), ((7, 600), 3)]
)
def test_counts_include_late_states(n_states, order):
    # Each is a batch of its own, and its new labels come before the old ones.
    runs = [simulate_sticky_labels(30_000, n, n) for n in n_states]
    runs = [np.where(run < 0, -1, 600 - run) for run in runs]
    model = sf.DiscreteOOM(1, order).fit(iter(np.tile(run, 18) for run in runs))
    assert_counted(model, 1, windows([np.tile(run, 18) for run in runs], 1, order))


@pytest.mark.parametrize("n_states", [4, 300])
def test_partial_fit_compacts_parts(n_states):
    runs = [simulate_sticky_labels(20 + 1500 * (i % 7 == 0), n_states, i) for i in range(200)]
    model = sf.DiscreteOOM(1)
    for run in runs:
        model.partial_fit(run)
    assert len(model._model.statistics.counts[1].parts) < 40
    assert_counted(model, 1, windows(runs, 1, 1))


def test_dense_tables_add_up():
    runs = [simulate_sticky_labels(40_000, 8, seed) for seed in range(9)]
    model = sf.DiscreteOOM(3)
    for run in runs:
        model.partial_fit(run)
    assert len(model._model.statistics.counts[3].parts) == 1
    assert_counted(model, 3, windows(runs, 3, 1))


@pytest.mark.parametrize("n_states", [20, 300])
def test_estimates_are_independent_of_threads_and_pickling(n_states):
    runs = simulate_sticky_labels(300_000, n_states).reshape(-1, 100)
    models = [
        sf.DiscreteOOM(1, rank=40 if n_states > 40 else 5, n_jobs=n).fit(runs) for n in (1, 3)
    ]
    models.append(pickle.loads(pickle.dumps(models[0])))
    for first, second in pairwise(model.transition_matrix() for model in models):
        assert_array_equal(first, second)


@pytest.mark.parametrize("width", [0, 1, 5, 16, 33, 70])
def test_sparse_products_equal_dense_ones(width, isa):
    rng, n = np.random.default_rng(width), MAX_DENSE_NGRAMS + 9
    blocks, past, later = rng.integers(
        [[core.JACKKNIFE_BLOCK_COUNT - 1], [n], [40]], size=(3, 9000)
    )
    counts = rng.integers(1, 9, 9000).astype(float)
    inner = np.zeros((core.JACKKNIFE_BLOCK_COUNT, n, n))
    np.add.at(inner, (blocks, past, later), counts)
    border = np.vstack([np.ones(n), np.eye(n)])
    dense, sparse = (
        border @ inner @ border.T,
        build_block_matrices((blocks, past, later), counts, n, 2),
    )

    left, right = rng.random((11, n + 1)).T, rng.random((n + 1, width))
    assert_allclose(sparse @ right, dense @ right, rtol=1e-12)
    assert_allclose(right.T @ sparse.sum(axis=0), right.T @ dense.sum(axis=0), rtol=1e-12)
    assert_allclose(left[:, 0] @ sparse[3], left[:, 0] @ dense[3], rtol=1e-12)
    chosen = [0, 4, core.JACKKNIFE_BLOCK_COUNT - 1]
    assert_allclose(
        project_blocks(sparse, chosen, left, right), left.T @ dense[chosen] @ right, 1e-12
    )


@given(ANY_ARRAY, NUMBER)
def test_pair_matrix_validates_arguments(array, number):
    index, counts = np.arange(20, dtype=np.uint32), np.ones(20)
    small, large = (
        core.build_pair_matrices(index, index, index, counts, n, number % 3)[0] for n in (20, 30)
    )
    block = np.ones((21, 2))
    for call in [
        lambda: core.build_pair_matrices(index, index, index, counts, number, 1),
        lambda: core.build_pair_matrices(index + 1, index, index, counts, 20, 1),
        lambda: core.build_pair_matrices(index, array, index, np.ones(1000), 20, 1),
        lambda: core.sum_matrices((small, large)),
        lambda: core.sum_matrices((small, None)),
        lambda: core.sum_matrices(()),
        lambda: small.multiply(array, 1),
        lambda: small.multiply_left(np.ones(20)),
        lambda: core.project_matrices((small,), block, array, 1),
        lambda: core.project_matrices((large,), block, block, 1),
    ]:
        with pytest.raises(REFUSALS):
            call()


@pytest.mark.parametrize("entry_count", [0, 500, 50_000])
def test_sum_of_sparse_blocks_equals_dense_sum(entry_count):
    """Short rows are sorted, and long ones scanned."""
    rng, side = np.random.default_rng(0), 300
    indices = rng.integers([[20], [side], [side]], size=(3, entry_count), dtype=np.uint32)
    counts = rng.integers(3, size=entry_count).astype(float)
    expected = np.zeros((side, side))
    np.add.at(expected, tuple(indices[1:]), counts)
    total = build_block_matrices(indices, counts, side, 1).sum(axis=0).to_scipy()
    assert total.has_canonical_format
    assert_array_equal(total.toarray(), expected)


@pytest.mark.parametrize("label", [2**31, 2**32 + 1, -(2**32) + 1, -(2**63)])
@pytest.mark.parametrize("index", [1001, 4990])
def test_labels_beyond_32_bits_are_not_truncated(label, index, isa):
    labels = np.arange(5000) % 3
    labels[index] = label
    replaced = np.where(labels == label, 3 if label > 0 else -1, labels)
    actual, expected = (sf.DiscreteOOM(1).fit(run).counts_ for run in (labels, replaced))
    assert_array_equal(actual, expected)


def test_counts_are_identical_on_many_threads():
    labels = simulate_sticky_labels(3_000_000, 40)
    serial, parallel = (
        sf.DiscreteOOM(1, n_jobs=n_jobs).fit(labels)._model.statistics.get_moments(1)
        for n_jobs in (1, 16)
    )
    assert_array_equal(serial.past_present, parallel.past_present)
    assert_array_equal(serial.past_future, parallel.past_future)


@pytest.mark.parametrize("size", [0, 5, 600_001])
def test_normalize_weights_is_independent_of_threads(size):
    weights = np.random.default_rng(0).random(size)
    first, second = weights.copy(), weights.copy()
    assert core.normalize_weights(first, 1) == core.normalize_weights(second, 3)
    assert_array_equal(first, second)
    assert_allclose(first * weights.sum(), weights, rtol=1e-14)


@given(ANY_ARRAY, NUMBER)
def test_index_words_validates_arguments(array, n_states):
    try:
        words, (list_entries,) = core.index_words([array], n_states, 100)
    except REFUSALS:
        return
    assert list_entries.max(initial=0) <= max(len(words) - 1, 0)
    if array.max(initial=0) < n_states:
        assert_array_equal(words, np.unique(array, axis=0))
        assert_array_equal(words[list_entries], array)


@pytest.mark.parametrize("smallest", [1, 1e-4, 1e-9, 0])
def test_orthonormalization_handles_ill_conditioning(smallest):
    rng = np.random.default_rng(0)
    block = rng.standard_normal((500, 6)) * [1, 1, 1, 1, smallest, smallest] @ rng.random((6, 6))
    basis = orthonormalize(block)
    assert_allclose(basis.T @ basis, np.eye(6), atol=1e-11)
    assert_allclose(basis @ (basis.T @ block), block, atol=1e-10)
