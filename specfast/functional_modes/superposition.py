"""Least-squares superposition of frames, and the check that their molecule is whole."""

from collections.abc import Iterator

import numpy as np

from specfast import _core
from specfast._errors import ParameterHint, add_hint
from specfast._runtime.threads import limit_blas_threads

_CHUNK_COORDINATES = 1 << 22
_REFINEMENT_COUNT = 3
# A frame with a wrapped atom is among this many that deviate most from the reference.
_CHECKED_FRAME_COUNT = 32
# Halfway, on a logarithmic scale, between the same unit of length and one ten times as large.
_MAX_LENGTH_RATIO = 10**0.5


def superpose_frames(
    runs: list[np.ndarray], reference: np.ndarray, atom_weights: np.ndarray, thread_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """All frames (n, atoms, 3) moved onto `reference`, and each one's largest deviation from it.

    The deviation is NaN for a frame that is not finite.
    """
    count = sum(map(len, runs))
    dtype = np.float32 if all(run.dtype == np.float32 for run in runs) else np.float64
    aligned, deviations = np.empty((count, reference.size), dtype), np.empty(count)
    reference = np.ascontiguousarray(reference, float)
    for start, frames in _iterate_chunks(runs):
        rows = np.require(frames, dtype, ["C", "A"]).reshape(len(frames), -1)
        chunk = slice(start, start + len(rows))
        _core.molecules.superpose_frames(
            rows, reference, atom_weights, aligned[chunk], deviations[chunk], thread_count
        )
    return aligned.reshape(count, -1, 3), deviations


def gather_frames(runs: list[np.ndarray], indices: np.ndarray) -> np.ndarray:
    """The frames at `indices` into the concatenation of `runs`, in double precision."""
    starts = np.cumsum([0, *map(len, runs)])
    run_indices = starts.searchsorted(indices, side="right") - 1
    pairs = zip(run_indices.tolist(), (indices - starts[run_indices]).tolist(), strict=True)
    return np.array([runs[run][frame] for run, frame in pairs], float)


def compute_mean_structure(
    sample: np.ndarray, orientation: np.ndarray, atom_weights: np.ndarray
) -> np.ndarray:
    """The mean of the superposed `sample`, centered on the origin and rotated as `orientation`."""
    mean = orientation = orientation - atom_weights @ orientation
    for _ in range(_REFINEMENT_COUNT):
        mean = superpose_frames([sample], mean, atom_weights, 1)[0].mean(axis=0)
    return superpose_frames([mean[None]], orientation, atom_weights, 1)[0][0]


def remove_rigid_motion(
    vectors: np.ndarray, reference: np.ndarray, atom_weights: np.ndarray
) -> np.ndarray:
    """`vectors` (k, 3 atoms) without the six directions in which superposed frames cannot vary."""
    offsets = reference - atom_weights @ reference
    offsets /= np.abs(offsets).max() or 1
    motions = [*np.eye(3), *(np.cross(axis, offsets) for axis in np.eye(3))]
    basis = np.stack([(atom_weights[:, None] * motion).ravel() for motion in motions], axis=1)
    with limit_blas_threads():
        return vectors - (basis @ np.linalg.lstsq(basis, vectors.T)[0]).T


def estimate_link_lengths(sample: np.ndarray) -> np.ndarray:
    """The median distance from each atom to the next, or NaN where that is not nearly constant."""
    lengths = _compute_link_lengths(sample[:: len(sample) // 64 + 1])
    low, median, high = np.sort(lengths, axis=0)[np.array([3, 5, 7]) * len(lengths) // 10]
    return np.where(high - low < 0.15 * median, median, np.nan)


def check_length_unit(aligned: np.ndarray, expected: np.ndarray) -> None:
    """Raise if the links of the first frame differ from `expected` as ångströms do from nm."""
    is_stiff = expected > 0
    if is_stiff.any():
        ratio = np.median(_compute_link_lengths(aligned[:1])[0, is_stiff] / expected[is_stiff])
        if not 1 / _MAX_LENGTH_RATIO < ratio < _MAX_LENGTH_RATIO:
            raise ValueError(
                f"distances between consecutive atoms are {ratio:.3g} times those that the model "
                "was fitted to; give the coordinates in the same unit (1 nm is 10 ångströms)"
            )


def check_whole(
    aligned: np.ndarray, deviations: np.ndarray, expected: np.ndarray, reference: np.ndarray
) -> None:
    """Raise if a link of `expected` length jumps by the molecule's size, without intermediates.

    Arrays have no bonds or box, but only a periodic boundary causes such a jump.
    """
    radius = np.sqrt(reference.var(axis=0).sum())
    if deviations.max() < radius / 4:
        return
    frames = np.argsort(deviations)[-_CHECKED_FRAME_COUNT:]
    lengths = _compute_link_lengths(aligned[frames])
    with np.errstate(divide="ignore", invalid="ignore"):
        is_jump = np.maximum(lengths / expected, expected / lengths) > 4
        is_jump &= abs(lengths - expected) > radius
        for link in np.flatnonzero(is_jump.any(axis=0)):
            ratios = _compute_link_lengths(aligned[:, link : link + 2]) / expected[link]
            ratios = np.maximum(ratios, 1 / ratios)
            if not np.any((ratios > 2) & (ratios < 3.5)):
                index = is_jump[:, link].argmax()
                error = ValueError(
                    f"atoms {link} and {link + 1} are usually {expected[link]:.3g} apart, but "
                    f"{lengths[index, link]:.3g} in frame {frames[index]}: the molecule is broken "
                    "across the periodic box. Read it from a trajectory file with its topology, "
                    "which makes it whole"
                )
                raise add_hint(error, ParameterHint("check_whole", False, "to skip this check"))


def _iterate_chunks(runs: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Chunks of bounded size, each with the index of its first frame among all."""
    offset = 0
    for run in runs:
        step = max(1, _CHUNK_COORDINATES // (3 * run.shape[1]))
        for start in range(0, len(run), step):
            yield offset + start, run[start : start + step]
        offset += len(run)


def _compute_link_lengths(frames: np.ndarray) -> np.ndarray:
    links = np.diff(frames, axis=1)
    return np.sqrt(np.einsum("fac,fac->fa", links, links))
