"""The native kernel products against NumPy, on irregular shapes and layouts."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from specfast._core import regression as core
from specfast.regression.input_validation import NO_VALUES
from specfast.regression.kernels import Kernel, unpack_panels
from tests.regression.reference import build_reference_kernel
from tests.regression.test_bindings import draw_matrices


def build_kernel(name, X, gamma):
    shift = np.zeros(X.shape[1]) if name == "poly" else X[0].astype(float)
    return Kernel(name, gamma, 0.5, 2, 1.0, shift)


def multiply_vectors(matrix, vectors, thread_count):
    assignments = np.full((1, vectors.shape[1]), core.TRAINING, np.int32)
    operator = core.build_matrix_operator(matrix, assignments, False, NO_VALUES)
    return operator.apply(vectors, thread_count)[0]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    draw_matrices(widths=(1, 5, 9, 130, 200)),
    st.sampled_from(["rbf", "laplacian", "poly"]),
    st.integers(1, 12),
    st.sampled_from([0, 300_000, 1 << 30]),
)
def test_kernel_products_match_numpy(isa, drawn, name, vector_count, cache_bytes):
    X, rng = drawn
    gamma = 0.7 / X.shape[1]
    kernel = build_kernel(name, X, gamma)
    points = kernel.pack_rows(X, X.dtype, 2)
    assert_allclose(unpack_panels(points.panels, len(X)), X - kernel.shift, atol=1e-6)
    kernel = kernel.choose_distance_formula(points)
    K = build_reference_kernel(name, X.astype(float), X.astype(float), gamma, 2, 0.5)
    vectors = rng.standard_normal((vector_count, len(X))) / len(X)
    tolerance = 50 * np.finfo(X.dtype).eps * K.max()
    assert_allclose(kernel.compute_matrix(points, points, 2), K, atol=tolerance)
    assert_allclose(kernel.compute_sums(X, points, vectors, 2), vectors @ K, atol=tolerance)
    matrix = core.build_kernel_operator(kernel.native, *points, cache_bytes)
    for _ in ("computed", "cached"):
        assert_allclose(multiply_vectors(matrix, vectors, 2), vectors @ K, atol=tolerance)


@pytest.mark.parametrize("algorithm", ["standard", "winograd"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [1, 2, 96, 98, 301])
def test_product_algorithms_match_numpy(isa, algorithm, dtype, column_count):
    X = np.random.default_rng(0).standard_normal((205, column_count)).astype(dtype)
    kernel = build_kernel("rbf_by_products", X, 0.3 / column_count)
    points = kernel.pack_rows(X, dtype, 1)
    core.select_product_algorithm(algorithm)
    try:
        actual = kernel.compute_matrix(points, points, 2)
    finally:
        core.select_product_algorithm("auto")
    expected = build_reference_kernel("rbf", X.astype(float), X.astype(float), kernel.gamma)
    assert_allclose(actual, expected, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("vector_count", [1, 5])
def test_symmetric_product_is_identical_for_every_thread_count(vector_count):
    rng = np.random.default_rng(0)
    K = rng.standard_normal((1400, 1400))
    K += K.T
    vectors = rng.standard_normal((vector_count, len(K)))
    expected = multiply_vectors(core.build_stored_operator(K), vectors, 1)
    assert_allclose(expected, vectors @ K, atol=1e-10)
    for thread_count in (2, 3, 16):
        actual = multiply_vectors(core.build_stored_operator(K), vectors, thread_count)
        assert_array_equal(actual, expected)


def test_callback_operator_returns_products_and_propagates_errors():
    vectors = np.arange(6.0).reshape(2, 3)
    doubling = core.build_callback_operator(3, lambda values: 2 * values)
    assert_array_equal(multiply_vectors(doubling, vectors, 1), 2 * vectors)
    for callback, error_type in [
        (lambda values: 1 / 0, ZeroDivisionError),
        (lambda values: values[:1], ValueError),
        (lambda values: None, (TypeError, ValueError)),
    ]:
        with pytest.raises(error_type):
            multiply_vectors(core.build_callback_operator(3, callback), vectors, 1)


def test_kernel_bindings_reject_invalid_arguments():
    X = np.ones((6, 3))
    kernel = build_kernel("rbf", X, 1.0)
    points = kernel.pack_rows(X, np.float64, 1)
    calls = [
        lambda: core.Kernel("sigmoid", 1, 0, 1),
        lambda: core.select_product_algorithm("strassen"),
        lambda: core.compute_median_distance(X, True, NO_VALUES, 7),
        lambda: core.compute_median_distance(X, True, np.ones(5), 6),
        lambda: kernel.compute_sums(X, points._replace(count=99), np.ones((1, 99)), 1),
        lambda: kernel.compute_sums(X[:, :2], points, np.ones((1, 6)), 1),
        lambda: kernel.compute_matrix(points, kernel.pack_rows(X, np.float32, 1), 1),
    ]
    for call in calls:
        with pytest.raises((TypeError, ValueError)):
            call()
