from collections.abc import Callable

from numpy import ndarray

def seed_centers(
    points: ndarray, uniforms: ndarray, on_center: Callable[[], object] | None, n_threads: int, /
) -> list[int]: ...
def run_lloyd(
    points: ndarray,
    centers: ndarray,
    max_iterations: int,
    should_stop: Callable[[float], bool] | None,
    n_threads: int,
    /,
) -> None: ...
def assign_points(points: ndarray, centers: ndarray, n_threads: int, /) -> ndarray: ...
