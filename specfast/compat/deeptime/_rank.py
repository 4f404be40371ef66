"""deeptime's rank rule: resample the count matrix, and retain the stable singular values.

Nüske, Wu, Prinz, Wehmeyer, Clementi and Noé, J. Chem. Phys. 146, 094104.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from specfast._runtime.threads import get_thread_count, limit_blas_threads
from specfast.compat.deeptime._transitions import Transitions

# Draws resampled count matrices: (generator, k) -> (k, n, n).
Resampler = Callable[[np.random.Generator, int], np.ndarray]

# Limits on the resamples and matrix entries of one task, which bound its time and memory.
_TASK_RESAMPLES = 125
_TASK_ENTRIES = 1 << 20
_TASKS_PER_ROUND = 4
# Resampling ends once every ratio is this many of its own standard errors from the threshold,
_DECISION_MARGIN = 5.0
# or has passed a sequential test that has about the error rate of drawing all the resamples.
_SEQUENTIAL_BOUND = 1.25
_MIN_GAUSSIAN_COUNT = 10


def _build_count_resampler(transitions: Transitions, active: np.ndarray) -> Resampler:
    """Multinomial draws of the effective counts among the `active` states.

    Cells with large counts are drawn as one category, and then split with Gaussian noise of the
    multinomial's covariance. That is much faster, and the rule uses only means and deviations.
    """
    effective_counts = (
        transitions.count_dense() * transitions.compute_effective_fractions()[:, None]
    )
    counts = effective_counts[np.ix_(active, active)].ravel()
    rare = np.flatnonzero((counts > 0) & (counts < _MIN_GAUSSIAN_COUNT))
    common = np.flatnonzero(counts >= _MIN_GAUSSIAN_COUNT)
    total, common_total = counts.sum(), counts[common].sum()
    probabilities = np.r_[counts[rare], [common_total] * bool(len(common))] / total
    fractions = counts[common] / common_total

    def resample(rng: np.random.Generator, k: int) -> np.ndarray:
        drawn = rng.multinomial(int(total), probabilities, k)
        noise = rng.standard_normal((k, len(common))) * np.sqrt(fractions)
        noise *= np.sqrt(drawn[:, -1:])
        matrices = np.zeros((k, len(counts)))
        matrices[:, rare] = drawn[:, : len(rare)]
        matrices[:, common] = noise + fractions * (drawn[:, -1:] - noise.sum(axis=1, keepdims=True))
        return matrices.reshape(k, len(active), len(active))

    return resample


def _build_run_resampler(transitions: Transitions, active: np.ndarray) -> Resampler:
    """The counts among the `active` states of whole runs, drawn with replacement."""
    n, n_runs = transitions.state_count, transitions.run_count
    # Single precision represents integers exactly up to 2²⁴, and a draw seldom doubles a count.
    dtype = np.float32 if len(transitions.run_indices) < 1 << 22 else np.float64
    entries = (
        np.ones(len(transitions.run_indices), dtype),
        (transitions.cell_indices, transitions.run_indices),
    )
    run_counts = sparse.csr_array(entries, shape=(n * n, n_runs))
    run_counts = run_counts[np.add.outer(active * n, active).ravel()]
    cells = np.flatnonzero(np.diff(run_counts.indptr))
    run_counts = run_counts[cells]

    def resample(rng: np.random.Generator, k: int) -> np.ndarray:
        drawn = rng.integers(n_runs, size=(k, n_runs)) + n_runs * np.arange(k)[:, None]
        multiplicities = (
            np.bincount(drawn.ravel(), minlength=k * n_runs).reshape(k, n_runs).astype(dtype)
        )
        matrices = np.zeros((k, len(active) ** 2))
        matrices[:, cells] = multiplicities @ run_counts.T
        return matrices.reshape(k, len(active), len(active))

    return resample


_RESAMPLERS = {"bootstrap_counts": _build_count_resampler, "bootstrap_trajs": _build_run_resampler}


def select_singular_values(
    transitions: Transitions, active: np.ndarray, mode: str, resample_count: int, threshold: float
) -> np.ndarray:
    """Mark the singular values whose mean is `threshold` standard deviations or more above zero."""
    if mode not in _RESAMPLERS:
        raise ValueError(f"rank_mode must be one of {list(_RESAMPLERS)}, not {mode!r}")
    resample = _RESAMPLERS[mode](transitions, active)
    size = max(len(active) ** 2, transitions.run_count if mode == "bootstrap_trajs" else 0)
    resamples_per_task = max(1, min(_TASK_RESAMPLES, _TASK_ENTRIES // size))

    def sample_singular_values(first: int) -> np.ndarray:
        matrices = resample(
            np.random.default_rng(first), min(resamples_per_task, resample_count - first)
        )
        # Half the work of an SVD. Values below the Gram matrix's rounding error become zero.
        squares = np.linalg.eigvalsh(matrices @ matrices.mT)[:, ::-1]
        return np.sqrt(squares * (squares > 1e-14 * squares[:, :1]))

    tasks = range(0, resample_count, resamples_per_task)
    drawn: list[np.ndarray] = []
    with limit_blas_threads(), ThreadPoolExecutor(get_thread_count(None)) as pool:
        while len(drawn) < len(tasks):
            drawn += pool.map(sample_singular_values, tasks[len(drawn) :][:_TASKS_PER_ROUND])
            values = np.concatenate(drawn)
            means, deviations = values.mean(axis=0), values.std(axis=0)
            errors = min(
                _DECISION_MARGIN, _SEQUENTIAL_BOUND * np.sqrt(resample_count / len(values))
            )
            margin = errors * np.sqrt((1 + threshold**2 / 2) / len(values)) * deviations
            if len(values) >= 100 and np.all(np.abs(means - threshold * deviations) >= margin):
                break
    return (means >= threshold * deviations) & (means > 0)
