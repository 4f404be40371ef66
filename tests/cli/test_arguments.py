"""Options, help and messages, which are the same for every command."""

import subprocess
import sys

import pytest

from specfast._errors import ParameterHint, add_hint
from specfast.cli.arguments import parse_arguments
from specfast.cli.errors import format_error
from specfast.cli.formatting import format_estimate
from specfast.cli.reweight import command as reweight


@pytest.mark.parametrize("command", [[], ["demo"], ["kinetics"], ["reweight"], ["fma"]])
def test_help_does_not_import_numpy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "specfast", *command, "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert process.stdout.startswith("usage: specfast")
    assert "numpy" not in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("rewieght a", "invalid choice: 'rewieght'"),
        ("reweight", "required: FILE (see specfast reweight --help)"),
        ("reweight a --colums x", "did you mean --columns?"),
        ("reweight a --lag 2 b", "'b' belongs to no option"),
        ("reweight a --lag 10ps", "--lag: must be a whole number above 0 or auto, not '10ps'"),
        ("reweight a --bins 100000", "from 1 to 500"),
        ("reweight a --order 99", "--order is 99, above the limit of 15"),
        ("reweight a --columns ,", "--columns is empty"),
        ("reweight a --temperature nan", "a number above 0"),
        ("reweight a --period 0", "such as 360 or 2pi"),
        ("reweight a --plot x y z", "one or two columns"),
        ("reweight a --labels --period 360", "does not go with --labels"),
        ("reweight a --state helix", "write it like"),
        ("reweight a --state x<y", "write it like"),
        ("kinetics a --n-states 1", "above 1 or auto"),
        ("kinetics a --time-step=-1ps", "such as 10ps"),
        ("kinetics a --features torsion", "one or more of auto, torsions"),
        ("kinetics a --pathway 1 1", "two different states"),
        ("fma a", "required: --response"),
        ("fma a --response b --held-out 25", "between 0 and 1"),
    ],
)
def test_invalid_options_exit_with_status_2(specfast, arguments, message):
    result = specfast(*arguments.split())
    assert result.status == 2
    assert message in result.error


def test_missing_file_is_named(specfast):
    assert specfast("reweight", "run*.xvg").error.endswith("no file matches run*.xvg")


def test_interrupt_exits_with_status_130(specfast, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(reweight, "run_command", raise_interrupt)
    assert specfast("reweight", "a").status == 130


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (ParameterHint("time", False), "use --no-time"),
        (ParameterHint("time", 0, "if it is time"), "use --time 0 if it is time"),
        (ParameterHint("whole", False), "use --as-is"),
        (ParameterHint("allow_bias", True), "use --allow-bias"),
        (ParameterHint("select", "name CA"), "use --select 'name CA'"),
        (ParameterHint("columns", ["a", "b"]), "use --columns a b"),
        (ParameterHint("top"), "use --top"),
        (ParameterHint("whiten", True), "set whiten=True"),
    ],
)
def test_hint_becomes_flag_and_quoted_text_is_unchanged(hint, expected):
    cause = f"/runs/lag=5/a.dat: 'set {hint.assignment}' is not a number"
    error = add_hint(ValueError(cause), hint)
    assert format_error(error, parse_arguments(["reweight", "a"])) == f"{cause}; {expected}"


def test_estimate_is_rounded_to_its_error():
    assert format_estimate(0.23456, 0.0123) == "0.235 ± 0.012"
    assert format_estimate(6653.2, 1086.4) == "6700 ± 1100"
    assert format_estimate(2.5, float("inf")) == "2.5 ± inf"
    assert format_estimate(7.53e-9, 3e-10) == "(7.53 ± 0.30)e-9"
    assert format_estimate(1.0, 1e-16) == "1.00000 ± 0.00000"


@pytest.mark.parametrize(
    ("options", "message"),
    [("--state z<1", "no column 'z'"), ("--plot z", "no column 'z'"), ("--period 1 2", "2 values")],
)
def test_column_options_are_validated_on_first_chunk(specfast, tmp_path, options, message):
    for name, text in {"a": "x\n1.5\n", "b": "x\n2.5\n", "c": "damaged"}.items():
        (tmp_path / name).write_text(text)
    assert message in specfast("reweight", "a", "b", "c", *options.split()).error
