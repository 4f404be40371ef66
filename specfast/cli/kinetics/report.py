"""The HTML report of `specfast kinetics`: one file, with no script and no external resource."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from specfast import __version__
from specfast.cli.dataset import format_input
from specfast.cli.formatting import escape_control_characters
from specfast.cli.kinetics.tables import build_tables, describe_failure


def write_report(path: Path, summary: dict[str, Any], images: dict[str, bytes]) -> None:
    """`images` has each figure as PNG, by name."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = escape_control_characters
    text = environment.get_template("report.html").render(
        version=__version__,
        input=format_input(summary),
        failure=describe_failure(summary),
        tables=build_tables(summary),
        images={name: b64encode(png).decode() for name, png in images.items()},
        diagnostics=summary["diagnostics"]["text"],
        has_converged=summary["diagnostics"]["converged"] is not False,
        timescale_refusal=summary["timescale_refusal"],
        file_names=[Path(name).name for name in summary["outputs"]],
    )
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
