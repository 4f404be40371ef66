import numpy as np

type _File = tuple[bytes, bool, int]
type _Groups = tuple[np.ndarray, np.ndarray, np.ndarray]

def scan_frames(
    file: _File, begin: int, end: int, should_search: bool, /
) -> tuple[np.ndarray, np.ndarray, int, int, int, int]: ...
def decode_frames(
    file: _File,
    offsets: np.ndarray,
    atoms: np.ndarray,
    xyz: np.ndarray,
    boxes: np.ndarray,
    /,
) -> int: ...
def make_whole(
    xyz: np.ndarray, boxes: np.ndarray, edges: np.ndarray, max_bond_length: float, /
) -> tuple[int, int]: ...
def assemble_complexes(
    xyz: np.ndarray, boxes: np.ndarray, atoms: np.ndarray, ranges: np.ndarray, chain_count: int, /
) -> None: ...
def compute_torsions(
    xyz: np.ndarray, atoms: np.ndarray, angles: np.ndarray, n_threads: int, /
) -> None: ...
def compute_distances(
    xyz: np.ndarray,
    boxes: np.ndarray,
    groups: _Groups,
    pairs: np.ndarray,
    contact_radius: float,
    out: np.ndarray,
    n_threads: int,
    /,
) -> None: ...
def find_close_pairs(
    xyz: np.ndarray,
    boxes: np.ndarray,
    groups: _Groups,
    source_count: int,
    cutoff: float,
    n_threads: int,
    /,
) -> np.ndarray: ...
def superpose_frames(
    frames: np.ndarray,
    reference: np.ndarray,
    weights: np.ndarray,
    aligned: np.ndarray,
    deviations: np.ndarray,
    n_threads: int,
    /,
) -> None: ...
