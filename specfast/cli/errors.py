"""The command line's exceptions, and the library's errors reworded with flags."""

import shlex
from argparse import Namespace
from typing import Any

from specfast._errors import ParameterHint, get_hints

# Parameters whose option has another name. Otherwise `time_step` is `--time-step`.
_OPTION_NAMES = {
    "fit_atoms": "fit",
    "n_components": "components",
    "n_jobs": "threads",
    "response_period": "period",
    "sample_weight": "weights",
}
# The options that set a parameter to False.
_NEGATED_OPTION_NAMES = {"whole": "as_is", "check_whole": "as_is"}


class UsageError(ValueError):
    """The options are invalid, whatever the files contain."""


class IncompleteResult(Exception):
    """The command failed with `error`, but has a `summary` that must still be printed."""

    def __init__(self, summary: dict[str, Any], error: Exception) -> None:
        super().__init__(error)
        self.summary = summary
        self.error = error


def format_error(error: Any, options: Namespace) -> str:
    """The message of an exception or warning, with its hints as flags of the parsed command."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        message = f"out of memory. {error}"
    elif isinstance(error, ValueError | OSError | ImportError | Warning):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error} (set SPECFAST_TRACEBACK=1 for the traceback)"
    for hint in get_hints(error):
        # The last occurrence is the hint; an earlier one may be text quoted from a file.
        before, remedy, after = message.rpartition(f"set {hint.assignment}")
        if remedy and (flag := _format_flag(hint, options)):
            message = f"{before}use {flag}{after}"
    return message


def _format_flag(hint: ParameterHint, options: Namespace) -> str | None:
    """None if the command has no option for the parameter."""
    name, value = _OPTION_NAMES.get(hint.name, hint.name), hint.value
    if value is False and name in _NEGATED_OPTION_NAMES:
        name, value = _NEGATED_OPTION_NAMES[name], True
    if name not in options:
        return None
    flag = name.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    if value is True or value is ...:
        return f"--{flag}"
    values = value if isinstance(value, list | tuple) else [value]
    return shlex.join([f"--{flag}", *map(str, values)])
