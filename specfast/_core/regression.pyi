from collections.abc import Callable

from numpy import ndarray

PANEL_BYTES: int
TILE_SIDE: int
TRAINING: int
UNUSED: int

type _Points = tuple[ndarray, ndarray, int]

class Kernel:
    def __init__(self, name: str, gamma: float, offset: float, degree: int, /) -> None: ...

class SymmetricMatrix: ...

class Rows:
    def __init__(
        self, values: ndarray, shift: ndarray, filter_coefficients: ndarray, /
    ) -> None: ...
    @property
    def width(self) -> int: ...
    def has_short_columns(self) -> bool: ...
    def multiply(self, vectors: ndarray, n_threads: int, /) -> ndarray: ...
    def multiply_transposed(
        self, vectors: ndarray, squares: bool, n_threads: int, square_weights: ndarray | None = None
    ) -> ndarray: ...
    def compute_projection_norms(
        self, means: ndarray, rotations: ndarray, loadings: ndarray, n_threads: int, /
    ) -> ndarray: ...
    def compute_cross_products(
        self, responses: ndarray, weights: ndarray, edges: ndarray, n_threads: int, /
    ) -> ndarray: ...
    def compute_gram_matrix(self, n_threads: int, /) -> ndarray: ...

class Operator:
    def apply(self, vectors: ndarray, n_threads: int, /) -> tuple[ndarray, ndarray]: ...
    def tridiagonalize(
        self, starts: ndarray, n_steps: int, n_threads: int, /
    ) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...
    def solve_krylov(
        self,
        starts: ndarray,
        n_components: int,
        n_products: int,
        is_dual: bool,
        is_conjugate_gradient: bool,
        kernel_error: float,
        column_squares: ndarray,
        response_norms: ndarray,
        n_threads: int,
        on_step: Callable[[], object] | None,
        /,
    ) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray, list[int]]: ...
    def fit_joint_pls(
        self,
        scales: ndarray,
        column_squares: ndarray,
        cross: ndarray,
        response_squares: ndarray,
        n_components: int,
        max_iterations: int,
        tolerance: float,
        n_threads: int,
        /,
    ) -> tuple[ndarray, ndarray, ndarray, ndarray, list[int], bool]: ...

def subtract_projections(
    bases: ndarray, basis_size: int, blocks: ndarray, n_threads: int, /
) -> ndarray: ...
def compute_deflated_scores(
    responses: ndarray, scores: ndarray, loadings: ndarray, projections: ndarray, n_threads: int, /
) -> ndarray: ...
def estimate_column_means(values: ndarray, /) -> ndarray: ...
def pack_points(
    rows: ndarray, shift: ndarray, scale: float, points: _Points, n_threads: int, /
) -> None: ...
def compute_kernel_matrix(kernel: Kernel, a: _Points, b: _Points, n_threads: int, /) -> ndarray: ...
def compute_kernel_sums(
    kernel: Kernel,
    rows: ndarray,
    shift: ndarray,
    scale: float,
    centres: _Points,
    weights: ndarray,
    triangular: bool,
    n_threads: int,
    /,
) -> ndarray: ...
def compute_weighted_signs(
    a: _Points, b: _Points, weights: ndarray, n_threads: int, /
) -> ndarray: ...
def compute_median_distance(
    rows: ndarray, squared: bool, cumulative_weights: ndarray, sample_count: int, /
) -> float: ...
def build_kernel_operator(
    kernel: Kernel, panels: ndarray, lengths: ndarray, count: int, memory: int, /
) -> SymmetricMatrix: ...
def build_stored_operator(matrix: ndarray, /) -> SymmetricMatrix: ...
def build_callback_operator(
    size: int, multiply: Callable[[ndarray], ndarray], /
) -> SymmetricMatrix: ...
def select_product_algorithm(name: str, /) -> None: ...
def measure_asymmetry(matrix: ndarray, n_threads: int, /) -> tuple[float, float, int, int]: ...
def build_matrix_operator(
    matrix: SymmetricMatrix, assignments: ndarray, center: bool, root_weights: ndarray, /
) -> Operator: ...
def build_per_fold_operator(matrices: tuple[SymmetricMatrix, ...], /) -> Operator: ...
def build_row_operator(
    rows: Rows, assignments: ndarray, means: ndarray, weights: ndarray, /
) -> Operator: ...
def build_look_ahead_operator(
    rows: Rows, means: ndarray, squares: ndarray, weights: ndarray, /
) -> Operator: ...
