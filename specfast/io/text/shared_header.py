"""Detects a numeric header that only the comparison of many files reveals.

`Series.to_csv(index=False)` writes the header `0`, which in one file is a valid label.
"""

import re
from collections.abc import Sequence

import numpy as np

from specfast._errors import ParameterHint
from specfast.io.chunks import InputProblem
from specfast.io.paths import open_decompressed

_MAX_FILES = 256
_HEAD_BYTES = 2048
_MIN_JUMPING_FILES = 3
# The first step must exceed the later ones by this factor and by this many standard errors.
_MIN_STEP_RATIO = 2
_MIN_SIGNIFICANCE = 6
_INTEGER_ROW = re.compile(rb"[-\d,; \t]*\d\s*")


def find_shared_header_problem(paths: Sequence[str]) -> InputProblem | None:
    """Report a first row that is the same in every file and discontinuous with the second row."""
    first_line, first_steps, later_steps = None, [], []
    for path in paths[:_MAX_FILES] if len(paths) >= _MIN_JUMPING_FILES else ():
        try:
            with open_decompressed(path) as file:
                lines = file.read(_HEAD_BYTES).splitlines()[:-1]
            first_line = first_line or lines[0]
            if lines[0] != first_line or not _INTEGER_ROW.fullmatch(first_line):
                return None
            rows = np.array([re.split(rb"[,;\s]+", line.strip()) for line in lines], float)
        except Exception:
            # The reader reports invalid files.
            return None
        with np.errstate(all="ignore"):
            steps = abs(np.diff(rows, axis=0))
        # The distance between two labels has no meaning.
        steps = (steps > 0 if np.array_equal(rows, rows.round()) else steps).sum(axis=1)
        first_steps += steps[:1].tolist()
        later_steps += steps[1:].tolist()
    if np.count_nonzero(first_steps) < _MIN_JUMPING_FILES or not later_steps:
        return None
    with np.errstate(all="ignore"):
        first, later = np.mean(first_steps), np.mean(later_steps)
        standard_error = np.std(later_steps) / len(first_steps) ** 0.5
    if not first > max(_MIN_STEP_RATIO * later, later + _MIN_SIGNIFICANCE * standard_error):
        return None
    return InputProblem(
        f"every file starts with the row {(first_line or b'').decode()!r}, which is unlike the "
        "rows after it and may be a header",
        (ParameterHint("header", True, "to skip it"), ParameterHint("header", False, "to keep it")),
    )
