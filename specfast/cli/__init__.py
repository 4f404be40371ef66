"""The `specfast` command.

`arguments` defines the options and imports nothing heavy, so that `--help` is instant. Each command
is a module with `run_command(options)`, which calls the library, writes files through `output` and
returns a summary, and `format_summary(summary)`, which gives that summary as text. `dataset` reads
the files once, and `console` keeps a failing stdout or stderr from affecting the results.
"""

import os
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from specfast.cli import console
from specfast.cli.arguments import parse_arguments
from specfast.cli.errors import IncompleteResult, UsageError, format_error


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 if the command failed, 2 if the options are invalid, and 130 after Ctrl-C."""
    console.open_missing_descriptors()
    options = Namespace()
    try:
        options = parse_arguments(argv)
        _run_and_print(options)
    except KeyboardInterrupt:
        console.print_diagnostic("error", "interrupted")
        return 130
    except Exception as error:
        if os.environ.get("SPECFAST_TRACEBACK"):
            raise
        console.print_diagnostic("error", format_error(error, options))
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _run_and_print(options: Namespace) -> None:
    from specfast.cli.output import format_json

    command = import_module(options.module)
    format_summary = format_json if options.json else command.format_summary
    try:
        with warnings.catch_warnings(), console.suppress_native_output():
            warnings.showwarning = lambda warning, *_, **__: console.print_diagnostic(
                "warning", format_error(warning, options)
            )
            summary = command.run_command(options)
    except IncompleteResult as result:
        console.print_result(format_summary(result.summary))
        raise result.error from result.error.__cause__
    console.print_result(format_summary(summary))
