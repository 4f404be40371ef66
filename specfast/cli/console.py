"""Standard output and error. A stream that is closed, full or ASCII-only loses no result file."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import TextIO

from specfast.cli.formatting import escape_control_characters

_STDOUT, _STDERR = 1, 2


def open_missing_descriptors() -> None:
    """Point closed standard descriptors at the null device, or a result file would take one."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)


def print_result(text: str) -> None:
    """Print to stdout. A reader that has gone, as after `| head`, is not an error."""
    try:
        _print_line(text, sys.stdout, _STDOUT)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise OSError(error.errno, error.strerror, "standard output") from error


def print_diagnostic(severity: str, message: str) -> None:
    """Print one line to stderr, if that is possible."""
    line = escape_control_characters(message.strip().replace("\n", " "))
    with suppress(OSError):
        _print_line(f"specfast: {severity}: {line}", sys.stderr, _STDERR)


@contextmanager
def suppress_native_output() -> Generator[None]:
    """MDTraj's DCD reader prints from C to stdout, which must contain only the results."""
    from ctypes import CDLL

    original = os.dup(_STDOUT)
    try:
        _redirect_to_null(_STDOUT)
        yield
    finally:
        CDLL(None).fflush(None)
        os.dup2(original, _STDOUT)
        os.close(original)


def _print_line(text: str, stream: TextIO | None, descriptor: int) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace("±", "+/-")
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        # The text is still buffered, and failing to flush it at exit would set the status to 120.
        _redirect_to_null(descriptor)
        raise


def _redirect_to_null(descriptor: int) -> None:
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), descriptor)
