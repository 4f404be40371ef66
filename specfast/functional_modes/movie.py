"""Structures along a mode, with the molecule's bond lengths and angles restored.

Averaging over rotations of a group shortens its bonds, and a straight line through the mean
structure inherits that. Each frame is therefore replaced by the nearest structure in which the
distances that are nearly constant in the data have their observed values. No topology is needed.
"""

from typing import NamedTuple

import numpy as np

from specfast._runtime.threads import limit_blas_threads

# In nm. This range covers bonds, bond angles, and consecutive alpha carbons.
_MAX_RESTRAINED_DISTANCE = 0.45
# Keeps the cost linear in the number of atoms, whatever the unit of length.
_MAX_NEIGHBORS = 16
# In nm: the standard deviation of a covalent bond at room temperature, and the largest of a
# restrained distance. Torsions and non-bonded contacts fluctuate more.
_BOND_STD = 0.003
_MAX_RESTRAINED_STD = 0.015
# The force constant of a bond, relative to that which pulls an atom to its position on the line.
_BOND_STIFFNESS = 1000
# In nm. The gradient is at least the distance to the minimum, since the pull has stiffness 1.
_POSITION_TOLERANCE = 0.005
_MAX_ITERATIONS = 400


class DistanceRestraints(NamedTuple):
    """Each pair's distance is restrained to `lengths + slopes * (y - mean of y)`."""

    pairs: np.ndarray
    lengths: np.ndarray
    slopes: np.ndarray
    stds: np.ndarray
    # A frame of the data. Starting from it preserves chirality, which distances do not determine.
    initial_structure: np.ndarray


def find_restraints(sample: np.ndarray, responses: np.ndarray) -> DistanceRestraints:
    """From superposed frames (n, atoms, 3), and their fitted responses minus the mean."""
    from scipy.spatial import KDTree

    initial = sample[((sample - sample.mean(axis=0)) ** 2).sum(axis=(1, 2)).argmin()]
    tree = KDTree(initial)
    _, neighbors = tree.query(
        initial, _MAX_NEIGHBORS, distance_upper_bound=_MAX_RESTRAINED_DISTANCE
    )
    pairs = np.column_stack([np.arange(len(initial)).repeat(_MAX_NEIGHBORS), neighbors.ravel()])
    pairs = pairs[(pairs[:, 0] < pairs[:, 1]) & (pairs[:, 1] < len(initial))]
    distances = np.array([np.linalg.norm(np.subtract(*frame[pairs.T]), axis=1) for frame in sample])
    stds = distances.std(axis=0)
    is_stiff = stds < _MAX_RESTRAINED_STD
    design = np.column_stack([np.ones(len(sample)), responses])
    with limit_blas_threads():
        lengths, slopes = np.linalg.pinv(design) @ distances[:, is_stiff]
    return DistanceRestraints(pairs[is_stiff], lengths, slopes, stds[is_stiff], initial)


@limit_blas_threads()
def restore_geometry(
    frames: np.ndarray, responses: np.ndarray, restraints: DistanceRestraints, mode: np.ndarray
) -> np.ndarray:
    """The structures nearest to `frames` that satisfy `restraints` and do not move along `mode`."""
    from scipy import sparse
    from scipy.optimize import minimize

    if not (pair_count := len(restraints.pairs)):
        return frames
    # Maps positions (atoms, 3) to the pairs' difference vectors.
    incidence = sparse.csr_array(
        (np.tile([1.0, -1.0], pair_count), restraints.pairs.ravel(), 2 * np.arange(pair_count + 1)),
        shape=(pair_count, frames.shape[1]),
    )
    incidence.check_format()
    transposed = incidence.T.tocsr()
    stiffness = _BOND_STIFFNESS * (_BOND_STD / np.maximum(restraints.stds, _BOND_STD)) ** 2
    direction = np.sqrt(_BOND_STIFFNESS) * mode.ravel() / (np.linalg.norm(mode) or 1)

    def compute_energy(
        positions: np.ndarray, target: np.ndarray, lengths: np.ndarray
    ) -> tuple[float, np.ndarray]:
        displacement, vectors = positions - target, incidence @ positions.reshape(-1, 3)
        distances = np.sqrt(np.einsum("pc,pc->p", vectors, vectors)) + 1e-12
        tensions, along_mode = stiffness * (distances - lengths), direction @ displacement
        energy = displacement @ displacement + tensions @ (distances - lengths) + along_mode**2
        forces = transposed @ (vectors * (tensions / distances)[:, None])
        return energy / 2, displacement + forces.ravel() + along_mode * direction

    restored, positions = np.empty_like(frames), restraints.initial_structure.ravel()
    options = {"maxiter": _MAX_ITERATIONS, "gtol": _POSITION_TOLERANCE, "maxcor": 5}
    for index, (frame, response) in enumerate(zip(frames, responses, strict=True)):
        arguments = frame.ravel(), restraints.lengths + response * restraints.slopes
        result = minimize(compute_energy, positions, arguments, "L-BFGS-B", True, options=options)
        positions = result.x
        restored[index] = positions.reshape(-1, 3)
    return restored
