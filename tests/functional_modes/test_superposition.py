"""Superposition against SciPy's solution of the same least-squares problem."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from specfast import _core
from specfast.functional_modes.superposition import superpose_frames


def move_rigidly(xyz, seed=0, distance=10.0):
    rng = np.random.default_rng(seed)
    rotations = Rotation.from_quat(rng.normal(size=(len(xyz), 4))).as_matrix()
    return xyz @ rotations + distance * rng.normal(size=(len(xyz), 1, 3))


def superpose_with_scipy(frames, reference, weights):
    center = weights @ reference
    centered = frames - (weights @ frames)[:, None]
    fits = (Rotation.align_vectors(reference - center, frame, weights)[0] for frame in centered)
    return np.array([fit.apply(frame) for fit, frame in zip(fits, centered, strict=True)]) + center


@pytest.mark.parametrize("n_atoms", [3, 8, 37, 200])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-5)])
def test_superposition_matches_scipy(isa, n_atoms, dtype, tolerance):
    rng = np.random.default_rng(n_atoms)
    reference, weights = rng.normal(size=(n_atoms, 3)) + 2, rng.dirichlet(np.ones(n_atoms))
    frames = move_rigidly(reference + 0.3 * rng.normal(size=(20, n_atoms, 3))).astype(dtype)
    aligned, deviations = superpose_frames([frames[:7], frames[7:]], reference, weights, 2)
    assert aligned.dtype == dtype
    assert_allclose(
        aligned, superpose_with_scipy(frames.astype(float), reference, weights), atol=tolerance
    )
    assert_allclose(deviations, np.abs(aligned - reference).max(axis=(1, 2)), atol=tolerance)


@given(
    seed=st.integers(0, 10**6),
    axis_scales=st.sampled_from([(1, 1, 1), (1, 1, 0), (1, 0, 0), (1, 1, -1), (0, 0, 0)]),
    scale=st.sampled_from([1e-30, 1.0, 1e30]),
)
def test_degenerate_and_mirrored_frames_get_best_proper_rotation(seed, axis_scales, scale):
    reference = scale * np.random.default_rng(seed).normal(size=(9, 3))
    reference -= reference.mean(axis=0)
    shape = reference * axis_scales
    (aligned,), _ = superpose_frames(
        [move_rigidly(shape[None], seed, scale)], reference, np.full(9, 1 / 9), 1
    )
    correlation = shape.T @ reference / scale**2
    values = np.linalg.svd(correlation, compute_uv=False)
    best = values[0] + values[1] + np.sign(np.linalg.det(correlation)) * values[2]
    assert np.sum(aligned * reference) / scale**2 == pytest.approx(best, abs=1e-10)
    assert_allclose(aligned @ aligned.T / scale**2, shape @ shape.T / scale**2, atol=1e-10)


def test_superposition_inverts_half_turns():
    reference = np.random.default_rng(0).normal(size=(5, 3))
    frames = reference * np.array([[1, -1, -1], [-1, 1, -1], [-1, -1, 1]])[:, None]
    aligned, _ = superpose_frames([frames], reference, np.full(5, 0.2), 1)
    assert_allclose(aligned, [reference] * 3, atol=1e-13)


def test_superposition_is_independent_of_threads_and_layout():
    frames = np.random.default_rng(0).normal(size=(3000, 50, 3))
    arguments = frames[0], np.full(50, 0.02)
    expected, _ = superpose_frames([frames], *arguments, 1)
    assert_array_equal(superpose_frames([frames], *arguments, 3)[0], expected)
    assert_array_equal(superpose_frames([np.asfortranarray(frames)], *arguments, 2)[0], expected)


def test_bindings_reject_inconsistent_shapes():
    xyz = np.zeros((2, 6), np.float32)
    with pytest.raises(ValueError, match="differ in their atoms"):
        _core.molecules.superpose_frames(xyz, np.zeros(9), np.ones(3), xyz.copy(), np.zeros(2), 1)
    with pytest.raises(ValueError, match="wrong shape"):
        _core.molecules.superpose_frames(xyz, np.zeros(6), np.ones(2), xyz.copy(), np.zeros(1), 1)
