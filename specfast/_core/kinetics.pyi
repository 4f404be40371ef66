from numpy import ndarray

from specfast._core.oom import Batch, FeatureMap

MAX_SET_COUNT: int

def encode_frames(
    batch: Batch,
    map: FeatureMap,
    coefficients: ndarray,
    values: ndarray,
    cells: ndarray,
    finds_cells: bool,
    is_summed: ndarray | None,
    cell_sums: ndarray | None,
    n_threads: int,
    /,
) -> None: ...
def label_states(coordinates: ndarray, n_threads: int, /) -> tuple[ndarray, ndarray]: ...
def assign_cores(
    batch: Batch,
    coordinates: ndarray,
    history: int,
    width: int,
    threshold: float,
    n_threads: int,
    /,
) -> ndarray: ...

class StoppedCounter:
    def __init__(
        self,
        cell_count: int,
        set_count: int,
        lag: int,
        history: int,
        stride: int,
        kinds: int,
        stopping_sets: int,
        /,
    ) -> None: ...
    def add_batch(self, batch: Batch, cells: ndarray, sets: ndarray, n_threads: int, /) -> None: ...
    def collect_records(self) -> tuple[ndarray, ndarray, ndarray]: ...
