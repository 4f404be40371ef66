"""The commands' options."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from specfast import __version__
from specfast.cli.argument_types import (
    build_count_parser,
    parse_column,
    parse_features,
    parse_fraction,
    parse_period,
    parse_positive,
    parse_time_step,
)
from specfast.cli.errors import UsageError

REGRESSORS = {
    "pls": "PLS",
    "cg": "CG",
    "pcr": "PCR",
    "corrected-pls": "CorrectedPLS",
    "kernel-pls": "KernelPLS",
    "kernel-cg": "KernelCG",
    "kernel-pcr": "KernelPCR",
}
_MAX_BINS = 500
# A PDB file numbers its models with four digits.
_MAX_WRITTEN_FRAMES = 9999

_KINETICS_DESCRIPTION = """\
Find metastable states and the rates between them, from unbiased runs that need
not have reached equilibrium.

Writes populations, passage times and rates with standard errors, structures of
each state, frames to start new runs from, figures, and one HTML report."""
_KINETICS_EXAMPLES = """\
examples:
  specfast kinetics 'runs/*.xtc' --top protein.pdb
  specfast kinetics 'runs/*.xtc' --top complex.pdb --features contacts --n-states 4
  specfast kinetics 'runs/*/COLVAR' --state 'bound: d < 0.5' --state 'free: d > 2'
  specfast kinetics clusters*.npy --labels --time-step 0.5ns --json"""
_REWEIGHT_DESCRIPTION = """\
Estimate equilibrium from unbiased runs that need not have reached it.

Prints populations and implied timescales with standard errors, and writes a
weight for each frame, a free-energy figure and the fitted model."""
_REWEIGHT_EXAMPLES = """\
examples:
  specfast reweight run*/COLVAR --columns phi psi
  specfast reweight 'runs/**/*.xvg' --state 'helix: -120 < psi < 50'
  specfast reweight run*.xtc --top protein.pdb --temperature 300
  specfast reweight clusters*.npy --labels --json"""
_FMA_DESCRIPTION = """\
Functional mode analysis: find the collective motion that predicts a quantity.

Tests the model on held-out runs, then fits all frames, and writes a validation
figure, the mode, its movie and the fitted model."""
_FMA_EXAMPLES = """\
examples:
  specfast fma run*.xtc --top protein.pdb --response volume*.xvg
  specfast fma md.dcd --top protein.pdb --response gyrate.xvg --column Rg \\
      --select 'name CA' --method kernel-pls
  specfast fma 'run*.xtc' --top protein.pdb --response 'volume*.xvg' \\
      --weights specfast-reweight/weights.npy"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """The options. Their `module` is the name of the module that implements the command."""
    parser = _Parser(
        prog="specfast",
        description="Equilibrium and kinetics from short runs, and regression, for very large "
        "time series.",
        epilog="Start with 'specfast demo'. 'specfast COMMAND --help' lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"specfast {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for add_command in (_add_demo, _add_kinetics, _add_reweight, _add_fma):
        add_command(commands)
    options, unknown = parser.parse_known_args(argv)
    if unknown:
        command = commands.choices[options.command]
        command.error(_describe_unknown_argument(unknown[0], command))
    return options


def _describe_unknown_argument(argument: str, command: argparse.ArgumentParser) -> str:
    from difflib import get_close_matches

    if not argument.startswith("-"):
        return f"{argument!r} belongs to no option; list all files directly after the command"
    words = (word.strip("[],") for word in command.format_help().split())
    flags = [word for word in words if word.startswith("--")]
    matches = get_close_matches(argument.partition("=")[0], flags, 1)
    return f"there is no option {argument}" + (f"; did you mean {matches[0]}?" if matches else "")


def _add_demo(commands: Any) -> None:
    parser = commands.add_parser(
        "demo",
        help="run both engines on built-in data, beside the exact answers",
        description="Run both engines on simulated data, and compare with the exact answers.",
    )
    parser.set_defaults(module="specfast.cli.demo")
    _add_json_option(parser)


def _add_kinetics(commands: Any) -> None:
    parser = commands.add_parser(
        "kinetics",
        help="metastable states, rates, structures and a report, from short runs",
        usage="%(prog)s FILE [FILE ...] [--top FILE] [options]",
        description=_KINETICS_DESCRIPTION,
        epilog=_KINETICS_EXAMPLES,
    )
    parser.set_defaults(module="specfast.cli.kinetics.command")
    _add_oom_options(parser)
    add = (group := parser.add_argument_group("results")).add_argument
    add(
        "--n-states",
        type=build_count_parser("auto", minimum=2),
        default="auto",
        metavar="N",
        help="metastable states (default: auto, at the clearest gap in the timescales)",
    )
    _add_state_option(group, "the population of, and passage times to the others", "none")
    add(
        "--pathway",
        nargs=2,
        type=build_count_parser(minimum=0),
        metavar=("FROM", "TO"),
        help="the metastable states to give pathways between (default: from state 0 to the one "
        "that takes longest to reach)",
    )
    parse_frame_count = build_count_parser(maximum=_MAX_WRITTEN_FRAMES)
    for flag, default, description in (
        ("--structures", 10, "frames in each state's PDB file"),
        ("--restart-frames", 20, "frames to suggest for new runs"),
    ):
        help_text = f"{description} (default: {default})"
        add(flag, type=parse_frame_count, default=default, metavar="N", help=help_text)
    _add_landscape_options(group)
    _add_output_options(group, "kinetics")


def _add_reweight(commands: Any) -> None:
    parser = commands.add_parser(
        "reweight",
        help="weights, populations, timescales and free energy from short runs",
        usage="%(prog)s FILE [FILE ...] [options]",
        description=_REWEIGHT_DESCRIPTION,
        epilog=_REWEIGHT_EXAMPLES,
    )
    parser.set_defaults(module="specfast.cli.reweight.command")
    _add_oom_options(parser)
    group = parser.add_argument_group("results")
    _add_state_option(group, "the population of", "the basins of the figure")
    _add_landscape_options(group)
    _add_output_options(group, "reweight")


def _add_fma(commands: Any) -> None:
    parser = commands.add_parser(
        "fma",
        help="the motion of a molecule that predicts a quantity, and its movie",
        usage="%(prog)s FILE [FILE ...] --response FILE [FILE ...] [--top FILE] [options]",
        description=_FMA_DESCRIPTION,
        epilog=_FMA_EXAMPLES,
    )
    parser.set_defaults(module="specfast.cli.fma")
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="molecular trajectories or quoted globs, or .npy arrays (frames, atoms, 3) in nm",
    )
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--response",
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="the quantity in each frame: one file, or one for each trajectory in the same order",
    )
    group.add_argument("--column", help="its column, by name or index, if the files have several")
    group.add_argument(
        "--period",
        type=lambda text: parse_period(text) or False,
        help="of a response that is an angle, such as 360 or 2pi, or none (default: what the "
        "files state, or what the values show)",
    )
    group.add_argument(
        "--weights",
        metavar="FILE",
        help="a weight for each frame, such as the weights.npy of specfast reweight; negative "
        "ones are clipped to 0",
    )
    _add_reading_options(group, "the protein without hydrogens")

    add = parser.add_argument_group("model").add_argument
    add("--fit", metavar="ATOMS", help="the selected atoms to superpose on (default: all)")
    add(
        "--method",
        type=str.lower,
        choices=REGRESSORS,
        default="pls",
        metavar="METHOD",
        help=f"{', '.join(REGRESSORS)} (default: pls)",
    )
    add(
        "--components",
        type=build_count_parser("cv"),
        default="cv",
        metavar="N",
        help="their number (default: cv, which cross-validates)",
    )
    add(
        "--held-out",
        type=parse_fraction,
        default=0.25,
        metavar="FRACTION",
        help="of the runs, or of the end of a single run, to test on (default: 0.25)",
    )
    _add_output_options(parser.add_argument_group("results"), "fma")


def _add_oom_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="files or quoted globs: .xvg, COLVAR, CSV and other tables, .npy, .npz, HDF5, "
        "or molecular trajectories with --top",
    )
    add = (group := parser.add_argument_group("reading")).add_argument
    add(
        "--columns",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="names, patterns, or indices from 0 without time (default: all but time)",
    )
    add_kind = group.add_mutually_exclusive_group().add_argument
    add_kind("--labels", action="store_true", help="the data are state labels, one for each frame")
    add_kind("--continuous", action="store_true", help="treat whole numbers as quantities")
    add(
        "--period",
        nargs="+",
        type=parse_period,
        help="period of angles, such as 360 or 2pi: one for all columns, or one or 'none' for "
        "each (default: what the files state)",
    )
    add(
        "--key",
        type=parse_column,
        help="the arrays of a .npz or HDF5 file that are runs, such as 'run*'",
    )
    add("--allow-bias", action="store_true", help="accept files from biased simulations")
    add(
        "--features",
        type=parse_features,
        action="extend",
        metavar="KINDS",
        help="of molecules: auto, torsions, sidechains, contacts or distances, or several with "
        "commas (default: auto, backbone torsions and the contacts of any ligand)",
    )
    add(
        "--pair",
        dest="pairs",
        nargs=2,
        action="append",
        metavar="ATOMS",
        help="two selections whose distance is a feature; repeat for more",
    )
    add(
        "--time-step",
        type=parse_time_step,
        metavar="TIME",
        help="between stored frames, such as 10ps (default: what the files state)",
    )
    _add_reading_options(group, "all")

    add = parser.add_argument_group("model").add_argument
    parse_count, parse_count_or_auto = build_count_parser(), build_count_parser("auto")
    add("--lag", type=parse_count_or_auto, default="auto", help="in frames (default: auto)")
    add("--order", type=parse_count, default=1, help="frames of history in a window (default: 1)")
    add("--rank", type=parse_count_or_auto, default="auto", help="of the model (default: auto)")


def _add_reading_options(group: Any, default_atoms: str) -> None:
    add = group.add_argument
    add("--top", metavar="FILE", help="topology of molecular trajectories, such as a .pdb or .gro")
    add(
        "--select",
        metavar="ATOMS",
        help=f"in MDTraj's language, such as 'name CA' (default: {default_atoms})",
    )
    add("--as-is", action="store_true", help="do not make molecules whole across the periodic box")
    add(
        "--time",
        type=parse_column,
        default=True,
        metavar="COLUMN",
        help="the time column, by name or by index among all (default: found by its name)",
    )
    add("--no-time", dest="time", action="store_false", help="ignore time stamps")
    add("--stride", type=build_count_parser(), default=1, metavar="N", help="use every Nth frame")
    add(
        "--allow-truncated",
        action="store_true",
        help="read the complete frames of a file that ends in the middle of one",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row of a table names its columns (default: detected)",
    )
    add(
        "--runs",
        choices=("auto", "blocks", "columns", "rows", "single"),
        default="auto",
        help="how one file holds several runs, where that is ambiguous",
    )
    add("--run-column", type=parse_column, metavar="COLUMN", help="identifies each row's run")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', where it is ambiguous")


def _add_state_option(group: Any, quantity: str, default: str) -> None:
    group.add_argument(
        "--state",
        action="append",
        default=[],
        help=f"a region to give {quantity}, such as 'helix: -120 < psi < 50, phi < 0'; repeat for "
        f"more (default: {default})",
    )


def _add_landscape_options(group: Any) -> None:
    add = group.add_argument
    add(
        "--plot",
        nargs="+",
        metavar="COLUMN",
        help="one or two of the columns to draw (default: all if there are at most two, else the "
        "two slowest coordinates)",
    )
    parse_bins = build_count_parser(maximum=_MAX_BINS)
    add("--bins", type=parse_bins, help="along each axis (default: from the number of frames)")
    add("--temperature", type=parse_positive, metavar="KELVIN", help="give kJ/mol instead of kT")


def _add_output_options(group: Any, command: str) -> None:
    add = group.add_argument
    add(
        "-o",
        "--output",
        default=f"specfast-{command}",
        metavar="DIRECTORY",
        help="for the results (default: %(default)s)",
    )
    add("--format", choices=("png", "pdf", "svg"), default="png", help="of figures (default: png)")
    add("--threads", type=build_count_parser(), metavar="N", help="(default: every usable CPU)")
    _add_json_option(group)


def _add_json_option(group: Any) -> None:
    group.add_argument("--json", action="store_true", help="print the results as JSON")
