"""Hidden Markov chains, which a discrete observable operator model describes exactly."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm, null_space

from specfast import _core
from specfast._parameter_validation import validate_count
from specfast.datasets._sampling import Seed, allocate_runs, iter_frame_blocks


def _validate_distributions(name: str, values: ArrayLike, ndim: int) -> np.ndarray:
    array = np.array(values, dtype=float, order="C")
    if array.ndim != ndim or array.size == 0:
        raise ValueError(f"{name} must be a non-empty {ndim}-D array, not of shape {array.shape}")
    if not (np.all(array >= 0) and np.allclose(array.sum(axis=-1), 1)):
        raise ValueError(f"{name} must be non-negative and sum to 1 along its last axis")
    return array / array.sum(axis=-1, keepdims=True)


class HiddenMarkovChain:
    """A Markov chain that is seen only through the labels its states emit.

    Parameters
    ----------
    transitions : array of shape (n_hidden, n_hidden)
        Row i is the distribution of the state that follows state i.
    emissions : array of shape (n_hidden, n_labels), optional
        Row i is the distribution of the label that state i emits. By default each state emits
        its own index, which gives a plain Markov chain.

    Examples
    --------
    >>> chain = HiddenMarkovChain([[0.99, 0.01], [0.03, 0.97]], [[0.8, 0.2], [0.4, 0.6]])
    >>> chain.simulate(500, 40).shape
    (500, 40)
    >>> chain.stationary_distribution()
    array([0.7, 0.3])
    """

    def __init__(self, transitions: ArrayLike, emissions: ArrayLike | None = None) -> None:
        self.transitions = _validate_distributions("transitions", transitions, 2)
        n_hidden = len(self.transitions)
        self.emissions = _validate_distributions(
            "emissions", np.eye(n_hidden) if emissions is None else emissions, 2
        )
        if self.transitions.shape[1] != n_hidden or len(self.emissions) != n_hidden:
            raise ValueError(
                "transitions must be square and emissions must have as many rows, but their "
                f"shapes are {self.transitions.shape} and {self.emissions.shape}"
            )

    @classmethod
    def random(
        cls,
        n_hidden: int = 3,
        n_labels: int = 6,
        *,
        timescale: float = 50.0,
        overlap: float = 0.3,
        reversible: bool = True,
        random_state: Seed = 0,
    ) -> Self:
        """Draw a metastable chain.

        Parameters
        ----------
        n_hidden, n_labels : int
            At least two hidden states. The labels are assigned to them in consecutive ranges.
        timescale : float
            The slowest relaxation time, in frames.
        overlap : float
            The probability that a state emits from all labels, not from its own range.
        reversible : bool
            If false, a current circulates through the hidden states; that needs three or more.
        random_state : int or numpy.random.Generator
        """
        validate_count("n_hidden", n_hidden)
        validate_count("n_labels", n_labels)
        if n_hidden < (min_hidden := 2 if reversible else 3):
            raise ValueError(
                f"such a chain needs {min_hidden} hidden states or more, not {n_hidden}"
            )
        if not (0 < timescale < np.inf and 0 <= overlap <= 1):
            raise ValueError(
                f"timescale must be positive and overlap in [0, 1], not {timescale} and {overlap}"
            )
        rng = np.random.default_rng(random_state)
        fluxes = rng.lognormal(size=(n_hidden, n_hidden))
        fluxes = np.triu(fluxes, 1) + np.triu(fluxes, 1).T
        if not reversible:
            fluxes += fluxes.sum(axis=1).mean() * np.roll(np.eye(n_hidden), 1, axis=1)
        rates = (fluxes - np.diag(fluxes.sum(axis=1))) / rng.uniform(1, 3, (n_hidden, 1))
        slowest = np.sort(-np.linalg.eigvals(rates).real)[1]

        hidden, labels = np.ogrid[:n_hidden, :n_labels]
        is_in_range = (labels * n_hidden // n_labels == hidden) | (
            hidden * n_labels // n_hidden == labels
        )
        weights = rng.uniform(0.5, 1.5, (n_hidden, n_labels))
        emissions = overlap * weights / weights.sum(axis=1, keepdims=True)
        emissions += (
            (1 - overlap)
            * is_in_range
            * weights
            / (is_in_range * weights).sum(axis=1, keepdims=True)
        )
        return cls(expm(rates / (slowest * timescale)).clip(min=0), emissions)

    def simulate(
        self,
        n_runs: int,
        n_frames: int,
        *,
        start: int | ArrayLike | Literal["equilibrium"] = 0,
        random_state: Seed = 0,
    ) -> np.ndarray:
        """Draw independent runs of labels.

        Parameters
        ----------
        n_runs, n_frames : int
            How many runs, and the length of each.
        start : int, array of shape (n_hidden,) or "equilibrium"
            The first hidden state, or its distribution.
        random_state : int or numpy.random.Generator

        Returns
        -------
        ndarray of shape (n_runs, n_frames), int32
        """
        validate_count("n_runs", n_runs)
        validate_count("n_frames", n_frames)
        rng = np.random.default_rng(random_state)
        labels = allocate_runs((n_runs, n_frames), np.int32)
        states = rng.choice(
            len(self.transitions), n_runs, p=self._get_start_distribution(start)
        ).astype(np.int32)
        tables = self.transitions.cumsum(axis=1), self.emissions.cumsum(axis=1)
        for block in iter_frame_blocks(labels, 2 * n_runs):
            _core.datasets.simulate_hidden_chain(*tables, states, rng.random(2 * block.size), block)
        return labels

    def hidden_stationary_distribution(self) -> np.ndarray:
        """The equilibrium probability of each hidden state."""
        fixed = null_space(self.transitions.T - np.eye(len(self.transitions)), rcond=1e-12)
        if fixed.shape[1] != 1:
            raise ValueError("the chain has sets that never exchange, so no single equilibrium")
        return np.abs(fixed[:, 0]) / np.abs(fixed).sum()

    def stationary_distribution(self) -> np.ndarray:
        """The equilibrium probability of each label."""
        return self.hidden_stationary_distribution() @ self.emissions

    def timescales(self) -> np.ndarray:
        """The relaxation times of the hidden chain, in frames, slowest first."""
        moduli = np.sort(np.abs(np.linalg.eigvals(self.transitions)))[-2::-1]
        with np.errstate(divide="ignore"):
            return 1 / np.abs(np.log(moduli))

    def probability(
        self,
        labels: ArrayLike,
        lag: int = 1,
        start: int | ArrayLike | Literal["equilibrium"] = "equilibrium",
    ) -> float:
        """The probability of seeing `labels` in this order, `lag` frames apart."""
        validate_count("lag", lag)
        sequence = np.atleast_1d(labels)
        n_labels = self.emissions.shape[1]
        if sequence.ndim != 1 or not np.isin(sequence, np.arange(n_labels)).all():
            raise ValueError(f"labels must be a sequence of integers from 0 to {n_labels - 1}")
        step = np.linalg.matrix_power(self.transitions, lag)
        forward = self._get_start_distribution(start)
        for label in sequence.astype(int):
            forward = (forward * self.emissions[:, label]) @ step
        return float(forward.sum())

    def _get_start_distribution(self, start: ArrayLike) -> np.ndarray:
        n_hidden = len(self.transitions)
        if isinstance(start, str) and start == "equilibrium":
            return self.hidden_stationary_distribution()
        if np.shape(start) == (n_hidden,):
            return _validate_distributions("start", start, 1)
        if isinstance(start, int | np.integer) and 0 <= start < n_hidden:
            return np.eye(n_hidden)[start]
        raise ValueError(
            f"start must be a hidden state below {n_hidden}, a distribution over them, or "
            f"'equilibrium', not {start!r}"
        )
