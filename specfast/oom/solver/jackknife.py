"""The delete-one-block jackknife. Replicates have one entry per block along their first axis."""

import numpy as np
from scipy.linalg import helmert
from scipy.special import ndtr, stdtrit

from specfast._core.oom import JACKKNIFE_BLOCK_COUNT
from specfast._linalg import normalize_signs

# A pattern with less than this fraction of the jackknife variance counts as orthogonal to it.
_NULL_SPACE_TOLERANCE = 1e-5


def assign_blocks(position: int, row_count: int, frame_count: int, span: int) -> np.ndarray:
    """A block for each of `row_count` frames from `position`, in a stream of `frame_count`.

    Segments are dealt to the blocks in turn, so that blocks are alike even in sorted data. A
    segment is several times the `span` of the frames that one sample uses.
    """
    length = max(frame_count // (5 * JACKKNIFE_BLOCK_COUNT), 4 * span)
    segments = np.arange(position // length, (position + row_count) // length + 1)
    ends = np.minimum((segments + 1) * length - position, row_count)
    return np.repeat(segments % JACKKNIFE_BLOCK_COUNT, np.diff(ends, prepend=0))


def compute_jackknife_variance(replicates: np.ndarray) -> np.ndarray:
    """Infinite with fewer than two replicates, and where one is not finite."""
    if len(replicates) < 2:
        return np.full(replicates.shape[1:], np.inf)
    with np.errstate(invalid="ignore"):
        variances = (len(replicates) - 1) * replicates.var(axis=0)
    return np.where(np.isnan(variances), np.inf, variances)


def compute_standard_error(replicates: np.ndarray) -> np.ndarray:
    """The jackknife error, scaled by Student's t so that two of them cover 95%."""
    quantile = stdtrit(max(len(replicates) - 1, 1), ndtr(2))
    return np.sqrt(compute_jackknife_variance(replicates)) * quantile / 2


def encode_systematic_errors(deviations: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Offsets (blocks, n) that add eeᵀ to the jackknife covariance for each row e of `errors`.

    Each row follows a pattern over the blocks that is as nearly orthogonal as possible to
    `deviations` (blocks, k), so that the two add in quadrature. Rows beyond the number of patterns
    are dropped, so the largest must come first.
    """
    block_count = len(deviations)
    errors = normalize_signs(errors[: block_count - 1].T).T
    centered = np.nan_to_num(deviations - deviations.mean(axis=0), posinf=0, neginf=0)
    # Two steps of inverse iteration on fixed contrasts. Eigenvectors would be arbitrary in the null
    # space of `deviations`, so rounding would change the standard errors.
    contrasts = helmert(block_count).T
    gram = contrasts.T @ centered @ centered.T @ contrasts
    gram += _NULL_SPACE_TOLERANCE * (gram.trace() or 1) * np.eye(len(gram))
    basis = np.eye(len(gram), len(errors))
    for _ in range(2):
        basis, triangle = np.linalg.qr(np.linalg.solve(gram, basis))
        basis *= np.sign(triangle.diagonal())
    return contrasts @ basis @ errors * np.sqrt(block_count / max(block_count - 1, 1))
