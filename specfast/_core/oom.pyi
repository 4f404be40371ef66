from collections.abc import Sequence
from typing import Literal

from numpy import ndarray

FINGERPRINT_SLOTS: int
JACKKNIFE_BLOCK_COUNT: int
MAX_ORDER: int
MAX_STATES: int
MAX_FEATURES: int
MAX_LAG: int
WARP_KNOTS: int

# lag, order, thinned
_Windows = tuple[int, int, bool]
# rows, counts
_CountTable = tuple[ndarray, ndarray]

class Batch:
    def __init__(
        self,
        arrays: list[ndarray],
        lengths: ndarray | None,
        width: int,
        ordinal: int = 0,
        first_frame: int = 0,
        overlap: int = 0,
        position: int = 0,
    ) -> None: ...
    @property
    def rows(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def arrays(self) -> tuple[ndarray, ...]: ...
    @property
    def ordinal(self) -> int: ...
    @property
    def first_frame(self) -> int: ...
    @property
    def overlap(self) -> int: ...
    @property
    def position(self) -> int: ...
    @property
    def stream_position(self) -> tuple[int, int, int, int]: ...
    def get_lengths(self) -> ndarray: ...
    def copy_frames(self) -> ndarray: ...
    def find_nonfinite_row(self, n_threads: int, /) -> int | None: ...

def add_fingerprint(batch: Batch, sums: ndarray, /) -> int: ...
def find_borrowable_end(
    items: list[object], start: int, labels: bool, width: int, max_rows: int, max_items: int, /
) -> int: ...

class FeatureMap:
    def __init__(
        self,
        kind: Literal["coordinates", "gaussian", "partition"],
        columns: ndarray,
        frames: int,
        centers: ndarray | None,
        single: bool,
        warps: ndarray | None = None,
        projection: ndarray | None = None,
    ) -> None: ...
    @property
    def n_features(self) -> int: ...

def add_moments(
    batch: Batch,
    map: FeatureMap,
    windows: _Windows,
    n_threads: int,
    pairs: Sequence[ndarray] | None = None,
    values: ndarray | None = None,
    value_past: ndarray | None = None,
    value_past_future: ndarray | None = None,
    n_blocks: int = ...,
    has_future: bool = True,
) -> None: ...
def write_frame_weights(
    batch: Batch,
    map: FeatureMap,
    windows: _Windows,
    left: ndarray,
    right: ndarray | None,
    weights: ndarray,
    n_threads: int,
    /,
) -> None: ...
def add_two_time_sums(
    batch: Batch,
    map: FeatureMap,
    windows: _Windows,
    left: ndarray,
    right: ndarray | None,
    g_and_h: Sequence[ndarray],
    direct_times_and_shifts: Sequence[ndarray],
    direct_future_and_past: Sequence[ndarray],
    n_threads: int,
    /,
) -> None: ...
def add_class_sums(
    batch: Batch,
    map: FeatureMap,
    windows: _Windows,
    classes: ndarray,
    past: ndarray,
    future: ndarray,
    n_threads: int,
    /,
) -> None: ...
def normalize_weights(weights: ndarray, n_threads: int, /) -> float: ...
def compute_features(batch: Batch, map: FeatureMap, n_threads: int, /) -> ndarray: ...
def add_to_histogram(
    points: ndarray,
    weights: ndarray,
    edges_and_periods: Sequence[tuple[ndarray, float]],
    counts: ndarray,
    n_threads: int,
    /,
) -> None: ...
def sample_frames(
    batch: Batch, windows: _Windows, size: int, bound: int, /
) -> tuple[ndarray, ndarray]: ...
def fit_k_means(points: ndarray, uniforms: ndarray, iterations: int, /) -> ndarray: ...

class WordCounter:
    def __init__(self, geometries: Sequence[_Windows], n_threads: int, /) -> None: ...
    def add(self, batch: Batch, /) -> None: ...
    def labels(self) -> ndarray: ...
    def take(self) -> list[tuple[_CountTable, list[DenseCounts]]]: ...

class DenseCounts:
    @property
    def n_states(self) -> int: ...
    @property
    def pairs(self) -> ndarray: ...
    @property
    def order(self) -> int: ...
    def __add__(self, other: DenseCounts, /) -> DenseCounts: ...
    def words(self) -> _CountTable: ...

class PairMatrix:
    @property
    def side(self) -> int: ...
    def transpose(self) -> PairMatrix: ...
    def multiply_left(self, vector: ndarray, /) -> ndarray: ...
    def copy_compressed_rows(self) -> tuple[ndarray, ndarray, ndarray]: ...
    def multiply(self, block: ndarray, n_threads: int, /) -> ndarray: ...

def build_pair_matrices(
    blocks: ndarray, rows: ndarray, columns: ndarray, counts: ndarray, side: int, n_threads: int, /
) -> list[PairMatrix]: ...
def sum_matrices(matrices: tuple[PairMatrix, ...], /) -> PairMatrix: ...
def project_matrices(
    matrices: tuple[PairMatrix, ...], left: ndarray, right: ndarray, n_threads: int, /
) -> ndarray: ...
def sort_words(rows: ndarray, /) -> tuple[ndarray, ndarray]: ...
def index_words(
    lists: Sequence[ndarray], n_states: int, max_words: int, /
) -> tuple[ndarray, list[ndarray]] | None: ...
def merge_equal_rows(rows: ndarray, counts: ndarray, /) -> _CountTable: ...
def write_word_weights(
    batch: Batch,
    states: ndarray,
    ngrams: ndarray,
    windows: _Windows,
    left: ndarray,
    right: ndarray | None,
    weights: ndarray,
    n_threads: int,
    /,
) -> None: ...
