from collections.abc import Sequence

import numpy as np

KEY_MODULUS: int

class RowParser:
    def __init__(
        self,
        separator: str,
        has_decimal_comma: bool,
        cell_count: int,
        feature_cells: Sequence[int],
        time_cell: int,
        key_cells: Sequence[int],
        /,
    ) -> None: ...
    def parse(
        self,
        data: bytes,
        frames: np.ndarray,
        times: np.ndarray,
        keys: np.ndarray,
        line_offsets: np.ndarray,
        /,
    ) -> tuple[int, bool]: ...
