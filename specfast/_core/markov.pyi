import numpy as np

def find_largest_connected_set(
    state_count: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, /
) -> np.ndarray: ...
def fit_reversible_model(
    state_count: int,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    initial_log_ratios: np.ndarray,
    tolerance: float,
    /,
) -> tuple[
    np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, bool
]: ...
def run_gibbs_sweeps(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    variates: np.ndarray,
    rates: np.ndarray,
    flux: np.ndarray,
    /,
) -> None: ...
def compute_effective_fractions(
    state_count: int, origins: np.ndarray, targets: np.ndarray, runs: np.ndarray, n_threads: int, /
) -> np.ndarray: ...

class Laplacian:
    def __init__(
        self, offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, n_threads: int, /
    ) -> None: ...
    def multiply(self, vectors: np.ndarray, /) -> np.ndarray: ...
    def precondition(self, vectors: np.ndarray, /) -> np.ndarray: ...
    def solve(self, vectors: np.ndarray, tolerance: float, /) -> np.ndarray: ...
