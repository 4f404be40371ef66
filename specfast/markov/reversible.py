"""The reversible maximum-likelihood estimate of a transition matrix.

With row counts cᵢ = Σⱼ cᵢⱼ and log ratios yᵢ = log(cᵢ / πᵢ), the estimate minimizes the convex
function f(y) = Σᵢⱼ cᵢⱼ log(1 + exp(yⱼ - yᵢ)). Its flux is πᵢ pᵢⱼ = (cᵢⱼ + cⱼᵢ) / (exp yᵢ + exp yⱼ).
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import expit

from specfast._core import markov as native
from specfast._linalg import normalize_signs
from specfast._runtime.interrupts import run_interruptibly
from specfast.markov.counts import CountMatrix, extract_entries
from specfast.markov.spectrum import solve_dense_eigenproblem, solve_sparse_eigenproblem

# A full eigendecomposition is faster than LOBPCG up to this many states for each requested
# eigenpair, and up to this many states in any case.
_DENSE_STATES_PER_EIGENPAIR = 20
_DENSE_STATE_COUNT = 250
# Smaller stationary probabilities are raised to this value, so that their reciprocals are finite.
_MIN_PROBABILITY = 1e-290


@dataclass(frozen=True, eq=False)
class ReversibleModel:
    """A reversible Markov model on `states`, a strongly connected subset of `total_state_count`.

    Per-state arrays are indexed like `states`. Each pair i < j with cᵢⱼ + cⱼᵢ > 0 is one edge, from
    `edge_origins` to `edge_neighbors`; `edge_offsets` are the CSR row offsets of the edges.
    """

    total_state_count: int
    states: np.ndarray
    edge_offsets: np.ndarray
    edge_origins: np.ndarray
    edge_neighbors: np.ndarray
    edge_counts: np.ndarray  # cᵢⱼ + cⱼᵢ
    self_counts: np.ndarray
    exit_counts: np.ndarray  # the row sums without cᵢᵢ
    row_counts: np.ndarray
    log_ratios: np.ndarray  # y, up to a constant
    stationary_distribution: np.ndarray
    iteration_count: int
    is_converged: bool
    n_threads: int
    # By count and tolerance.
    _eigenpairs: dict[tuple[int, float], tuple[np.ndarray, np.ndarray]] = field(
        default_factory=dict, init=False, repr=False
    )

    def expand(self, values: np.ndarray, fill_value: float = 0.0) -> np.ndarray:
        """`values` on `states` as an array on all states, along the first axis."""
        expanded = np.full((self.total_state_count, *values.shape[1:]), fill_value, values.dtype)
        expanded[self.states] = values
        return expanded

    def compute_edge_flux(self) -> np.ndarray:
        """πᵢ pᵢⱼ for each edge."""
        inverse_ratios = self.stationary_distribution / self.row_counts
        # 1 / (exp yᵢ + exp yⱼ), in a form that cannot overflow.
        return (
            self.edge_counts
            * np.minimum(inverse_ratios[self.edge_origins], inverse_ratios[self.edge_neighbors])
            * expit(np.abs(self._compute_edge_differences()))
        )

    def build_transition_matrix(self) -> sparse.csr_array:
        """The transition matrix on `states`. Its rows sum to 1 even before convergence."""
        rows, columns, values = self._compute_transition_entries()
        return sparse.csr_array((values, (rows, columns)), shape=(len(self.states),) * 2)

    def build_dense_transition_matrix(self) -> np.ndarray:
        rows, columns, values = self._compute_transition_entries()
        matrix = np.zeros((len(self.states),) * 2)
        matrix[rows, columns] = values
        return matrix

    def compute_row_counts(self, counts: CountMatrix) -> np.ndarray:
        """Row sums of `counts` restricted to `states`. A dense stack of matrices is accepted."""
        indicator = self.expand(np.ones(len(self.states)))
        return (counts @ indicator).reshape(counts.shape[:-1])[..., self.states]

    def compute_gradient(self, counts: CountMatrix) -> np.ndarray:
        """The gradient of f at `log_ratios` for other `counts`, restricted to `states`.

        It is linear in `counts`, and zero for the fitted ones. A dense stack is accepted.
        """
        if isinstance(counts, np.ndarray):
            fractions = np.zeros(counts.shape[-2:])
            fractions[self.states[:, None], self.states] = expit(
                self.log_ratios - self.log_ratios[:, None]
            )
            np.fill_diagonal(fractions, 0)
            inflows = np.einsum("...ij,ij->...j", counts, fractions)
            return (inflows - np.vecdot(counts, fractions))[..., self.states]
        state_count, rows, columns, values = extract_entries(counts)
        log_ratios = self.expand(self.log_ratios, np.nan)
        flows = values * expit(log_ratios[columns] - log_ratios[rows])
        flows[np.isnan(flows) | (rows == columns)] = 0
        gradient = np.bincount(columns, flows, state_count) - np.bincount(rows, flows, state_count)
        return gradient[self.states].astype(float, copy=False)

    def build_hessian(self) -> native.Laplacian:
        """The Hessian of f at `log_ratios`, factorized."""
        odds = np.exp(-np.abs(self._compute_edge_differences()))
        weights = self.edge_counts * odds / (1 + odds) ** 2
        return native.Laplacian(self.edge_offsets, self.edge_neighbors, weights, self.n_threads)

    def solve_hessian(self, gradients: np.ndarray, tolerance: float = 1e-6) -> np.ndarray:
        """H⁺ g for each row g of `gradients`, up to a constant. Each row must sum to zero.

        Removing a subset of the counts changes `log_ratios` by H⁺ g to first order, where g is
        the gradient for that subset. `tolerance` is the relative error in the norm of H.
        """
        columns = np.atleast_2d(np.asarray(gradients, float)).T
        return self.build_hessian().solve(columns, tolerance).T.reshape(np.shape(gradients))

    def compute_slow_eigenpairs(
        self, count: int, tolerance: float = 1e-5
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `count` largest eigenvalues after the first, descending, and right eigenvectors.

        The eigenvectors are columns with mean 0 and variance 1 under the stationary distribution.
        A model of k states has at most k - 1.
        """
        key = count, tolerance
        if key not in self._eigenpairs:
            self._eigenpairs[key] = self._solve_eigenproblem(count, tolerance)
        eigenvalues, vectors = self._eigenpairs[key]
        return eigenvalues.copy(), vectors.copy()

    def _solve_eigenproblem(self, count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        state_count, stationary = len(self.states), self.stationary_distribution
        count = min(count, state_count - 1)
        if count <= 0:
            return np.empty(0), np.empty((state_count, 0))
        is_small = state_count <= max(_DENSE_STATE_COUNT, _DENSE_STATES_PER_EIGENPAIR * count)
        # The flux, which the sparse solver needs, underflows where a probability does.
        if is_small or stationary.min() <= _MIN_PROBABILITY:
            matrix = self.build_dense_transition_matrix()
            rates, vectors = run_interruptibly(
                lambda: solve_dense_eigenproblem(matrix, stationary, count), state_count
            )
        else:
            edge_flux = self.compute_edge_flux()
            laplacian = native.Laplacian(
                self.edge_offsets, self.edge_neighbors, edge_flux, self.n_threads
            )
            rates, vectors = run_interruptibly(
                lambda: solve_sparse_eigenproblem(laplacian, stationary, count, tolerance), count
            )
        return np.clip(1 - rates, -1, 1), normalize_signs(vectors)

    def _compute_transition_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if len(self.states) == 1:
            return np.zeros(1, int), np.zeros(1, int), np.ones(1)
        loop_states = np.flatnonzero(self.self_counts)
        rows = np.concatenate([self.edge_origins, self.edge_neighbors, loop_states])
        columns = np.concatenate([self.edge_neighbors, self.edge_origins, loop_states])
        differences = self._compute_edge_differences()
        values = np.concatenate(
            [
                self.edge_counts * expit(differences),
                self.edge_counts * expit(-differences),
                self.self_counts[loop_states],
            ]
        )
        return rows, columns, values / np.bincount(rows, values)[rows]

    def _compute_edge_differences(self) -> np.ndarray:
        return self.log_ratios[self.edge_origins] - self.log_ratios[self.edge_neighbors]


def fit_reversible_model(
    counts: CountMatrix,
    initial_log_ratios: np.ndarray | None = None,
    tolerance: float = 1e-8,
    n_threads: int = 1,
) -> ReversibleModel:
    """The maximum-likelihood model on the strongly connected set with the most counts.

    `counts` are finite, non-negative and may be fractional. `initial_log_ratios` has one value for
    every state. `tolerance` bounds the change of any log(πᵢ / πⱼ) in the last Newton step.
    `n_threads` is for the model's later solves, and changes no result.
    """
    entries = extract_entries(counts)
    if initial_log_ratios is None:
        initial_log_ratios = np.zeros(entries.state_count)
    (
        states,
        edge_offsets,
        edge_neighbors,
        edge_counts,
        self_counts,
        exit_counts,
        log_ratios,
        iteration_count,
        is_converged,
    ) = native.fit_reversible_model(
        *entries, np.ascontiguousarray(initial_log_ratios, float), tolerance
    )
    row_counts = self_counts + exit_counts
    return ReversibleModel(
        total_state_count=entries.state_count,
        states=states,
        edge_offsets=edge_offsets,
        edge_origins=np.arange(len(states)).repeat(edge_offsets[1:] - edge_offsets[:-1]),
        edge_neighbors=edge_neighbors,
        edge_counts=edge_counts,
        self_counts=self_counts,
        exit_counts=exit_counts,
        row_counts=row_counts,
        log_ratios=log_ratios,
        stationary_distribution=_compute_stationary_distribution(row_counts, log_ratios),
        iteration_count=iteration_count,
        is_converged=is_converged,
        n_threads=n_threads,
    )


def _compute_stationary_distribution(row_counts: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    if len(row_counts) == 1:
        return np.ones(1)
    log_weights = np.log(row_counts) - log_ratios
    weights = np.exp(log_weights - log_weights.max())
    return np.maximum(weights / weights.sum(), _MIN_PROBABILITY)
