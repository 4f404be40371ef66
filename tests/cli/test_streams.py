"""Closed, full and ASCII-only streams, and a full disk, lose no result."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import specfast as sf

# The empty state causes a warning before the results are written.
ARGUMENTS = "reweight", "runs.npy", "--lag", "1", "--state", "α: 0 > 50", "-o", "out"


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("runs.npy", sf.datasets.DoubleWell().simulate(200, 100))


def run_process(redirections="", **options):
    command = ["sh", "-c", f'exec "$@" {redirections}', "sh", sys.executable, "-m", "specfast"]
    process = subprocess.run([*command, *ARGUMENTS], **options)
    assert np.load("out/weights.npy").sum() == pytest.approx(1)
    return process


def test_command_succeeds_when_both_pipes_are_broken():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert run_process(stdout=pipe, stderr=pipe).returncode == 0


def test_command_succeeds_when_descriptors_are_closed():
    assert run_process("<&- >&- 2>&-").returncode == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_command_reports_full_stdout_after_writing_files():
    process = run_process(">/dev/full", stderr=subprocess.PIPE)
    assert process.returncode == 1
    assert process.stderr.endswith(b"standard output: No space left on device\n")


def test_summary_is_printed_on_ascii_stdout():
    process = run_process(capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert process.returncode == 0
    assert rb"\u03b1" in process.stdout and b" +/- " in process.stdout


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_failed_write_keeps_previous_files_and_prints_summary(specfast, tmp_path):
    assert specfast(*ARGUMENTS).status == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    with limit_file_size(100_000):
        result = specfast(*ARGUMENTS, "--lag", 2, "--json")
    assert result.status == 1 and "cannot write the results to out: File too large" in result.err
    assert (json.loads(result.out)["lag"], json.loads(result.out)["outputs"]) == (2, [])
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
