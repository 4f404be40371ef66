"""The native passes against NumPy, on irregular shapes and layouts."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from specfast._core import regression as core
from specfast.regression.model_selection.row_ranges import convert_mask_to_ranges

allow_isa_fixture = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
EMPTY = np.empty(0)


@st.composite
def draw_matrices(draw, widths=(1, 2, 7, 8, 23, 25, 65, 193, 600)):
    shape = (
        draw(st.sampled_from([1, 3, 8, 24, 49, 191, 192, 193, 401])),
        draw(st.sampled_from(widths)),
    )
    steps = draw(st.tuples(*[st.sampled_from([1, 1, 1, 2, -1])] * 2))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    full_array = rng.standard_normal(np.abs(np.multiply(shape, steps)))
    dtype, order = draw(st.sampled_from("fd")), draw(st.sampled_from("CF"))
    return np.asarray(full_array, dtype, order=order)[:: steps[0], :: steps[1]], rng


@allow_isa_fixture
@given(draw_matrices(), st.just(1) | st.integers(1, 14), st.integers(0, 3), st.integers(1, 3))
def test_row_passes_match_numpy(isa, matrix_and_rng, n_vectors, filter_length, n_threads):
    X, rng = matrix_and_rng
    shift, filter_coefficients = (
        rng.standard_normal(X.shape[1]),
        rng.standard_normal(min(filter_length, len(X))),
    )
    Z = X - shift
    if len(filter_coefficients):
        Z = sum(
            coefficient * Z[k : len(Z) - len(filter_coefficients) + 1 + k]
            for k, coefficient in enumerate(filter_coefficients)
        )
    rows = core.Rows(X, shift, filter_coefficients)
    V, U = rng.standard_normal((n_vectors, Z.shape[1])), rng.standard_normal((n_vectors, len(Z)))
    assert_allclose(rows.multiply(V, n_threads), V @ Z.T, atol=1e-10)
    expected = np.r_[U @ Z, [np.square(Z).sum(axis=0)]]
    assert_allclose(rows.multiply_transposed(U, True, n_threads), expected, atol=1e-10)

    is_selected = rng.random(len(Z)) < rng.choice([0.8, 1])
    joined = np.c_[Z, U.T, np.ones(len(Z))][is_selected]
    assert_allclose(
        rows.compute_cross_products(U, EMPTY, convert_mask_to_ranges(is_selected), n_threads),
        joined.T @ joined,
        atol=1e-9,
    )
    assignments = np.where(is_selected, core.TRAINING, np.cumsum(~is_selected) - 1).astype(
        np.int32
    )[None]
    images, held_out = core.build_row_operator(
        rows, assignments, np.zeros((1, Z.shape[1])), EMPTY
    ).apply(V, n_threads)
    assert_allclose(images, V @ Z[is_selected].T @ Z[is_selected], atol=1e-8)
    assert_allclose(held_out[:, :-1], V @ Z[~is_selected].T, atol=1e-10)
    weights = rng.exponential(size=len(Z))
    products = rows.compute_cross_products(
        U, weights, convert_mask_to_ranges(is_selected), n_threads
    )
    assert_allclose(products, joined.T * weights[is_selected] @ joined, atol=1e-9)
    assert_allclose(rows.multiply_transposed(U, True, n_threads, weights)[-1], weights @ Z**2)
    loadings = rng.standard_normal(V.shape)
    means = rng.standard_normal(Z.shape[1])
    scores = (Z - means) @ V.T
    expected = [np.square(part).sum(axis=1) for part in (scores, Z - means - scores @ loadings)]
    assert_allclose(
        rows.compute_projection_norms(means, V, loadings, n_threads), expected, atol=1e-9
    )
    if not len(filter_coefficients):
        assert_allclose(rows.compute_gram_matrix(n_threads), Z @ Z.T, atol=1e-9)


@pytest.mark.parametrize(("width", "vector_count"), [(9001, 1), (9001, 3), (1601, 9)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_transposed_product_supports_very_wide_rows(width, vector_count, order):
    rng = np.random.default_rng(0)
    X, U = rng.standard_normal((50, width)), rng.standard_normal((vector_count, 50))
    sums = core.Rows(np.asarray(X, order=order), X[0], EMPTY).multiply_transposed(U, True, 2)
    assert_allclose(sums, np.r_[U @ (X - X[0]), [np.square(X - X[0]).sum(axis=0)]], atol=1e-10)


def test_bindings_reject_invalid_arguments():
    X, shift, assignments = np.ones((6, 3)), np.zeros(3), np.full((2, 6), core.TRAINING, np.int32)
    rows = core.Rows(X, shift, EMPTY)
    matrix = core.build_stored_operator(np.eye(6))
    operator = core.build_matrix_operator(matrix, assignments, True, EMPTY)
    calls = [
        lambda: core.Rows(X.astype(int), shift, EMPTY),
        lambda: core.Rows(X, shift[:2], EMPTY),
        lambda: core.Rows(X, shift, np.ones(7)),
        lambda: core.estimate_column_means(X[:0]),
        lambda: rows.multiply(np.ones((1, 4)), 1),
        lambda: rows.multiply(np.ones((1, 3)), 0),
        lambda: rows.compute_cross_products(np.ones((1, 6)), EMPTY, np.array([0, 7]), 1),
        lambda: rows.compute_cross_products(np.ones((1, 6)), EMPTY, np.array([4, 2]), 1),
        lambda: rows.compute_cross_products(np.ones((1, 6)), np.ones(5), np.array([0, 6]), 1),
        lambda: rows.multiply_transposed(np.ones((1, 6)), True, 1, np.ones(5)),
        lambda: rows.compute_projection_norms(np.ones(3), np.ones((2, 3)), np.ones((1, 3)), 1),
        lambda: rows.compute_projection_norms(np.ones(2), np.ones((1, 3)), np.ones((1, 3)), 1),
        lambda: core.build_matrix_operator(matrix, assignments, True, np.ones(5)),
        lambda: core.build_per_fold_operator(()),
        lambda: core.subtract_projections(np.ones((2, 3, 5)), 4, np.ones((2, 1, 5)), 1),
        lambda: core.subtract_projections(np.ones((2, 3, 5)), 3, np.ones((3, 1, 5)), 1),
        lambda: core.build_per_fold_operator((matrix, None)),
        lambda: core.build_per_fold_operator((matrix, core.build_stored_operator(np.eye(3)))),
        lambda: core.build_stored_operator(X),
        lambda: core.build_matrix_operator(matrix, assignments + 9, True, EMPTY),
        lambda: core.build_row_operator(rows, assignments, np.zeros((1, 3)), EMPTY),
        lambda: operator.apply(np.ones((3, 6)), 1),
        lambda: operator.tridiagonalize(np.ones((2, 6)), 7, 1),
        lambda: operator.solve_krylov(np.ones((2, 6)), 3, 2, True, False, 0, EMPTY, EMPTY, 1, None),
        lambda: operator.solve_krylov(
            np.ones((2, 6)), 2, 2, False, False, 0, EMPTY, EMPTY, 1, None
        ),
    ]
    for call in calls:
        with pytest.raises((TypeError, ValueError)):
            call()
