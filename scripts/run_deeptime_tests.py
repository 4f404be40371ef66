"""Run deeptime's own tests of the replaced classes, unchanged, under specfast.patch().

    python scripts/run_deeptime_tests.py [--source DIRECTORY] [TEST_FILE ...]

DIRECTORY is a git checkout of deeptime. Without it, pip downloads deeptime's source distribution,
which lacks the data of two test files; those are then skipped. deeptime is LGPL: keep its files
out of this repository.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

import specfast

TEST_FILES = [
    "clustering/test_clustering.py",
    "clustering/test_kmeans.py",
    "clustering/test_mini_batch_kmeans.py",
    "clustering/test_regspace.py",
    "covariance/test_covar_estimator.py",
    "decomposition/test_koopman_reweighting.py",
    "decomposition/test_tica.py",
    "decomposition/test_vamp.py",
    "markov/msm/test_bayesian_msm.py",
    "markov/msm/test_markov_state_model.py",
    "markov/msm/test_mlmsm.py",
    "markov/msm/test_oom.py",
    "markov/test_cktest.py",
    "markov/test_transition_counts.py",
    "markov/tools/estimation/tests/test_transition_matrix.py",
]
REQUIRED_DATA = {
    "decomposition/test_koopman_reweighting.py": "decomposition/data/test_data_koopman.npz",
    "markov/msm/test_oom.py": "markov/msm/resources/TestData_OOM_MSM.npz",
}


def download_source(directory):
    """The root of the extracted source distribution of the installed deeptime."""
    release = version("deeptime")
    options = ["--quiet", "--no-deps", "--no-binary", "deeptime", "--dest", directory]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, f"deeptime=={release}"], check=True
    )
    with tarfile.open(directory / f"deeptime-{release}.tar.gz") as archive:
        archive.extractall(directory)
    return directory / f"deeptime-{release}"


def run_tests(tests, test_files):
    paths = []
    for name in test_files:
        if name in REQUIRED_DATA and not (tests / REQUIRED_DATA[name]).exists():
            print(f"skipping {name}: {REQUIRED_DATA[name]} is missing; pass --source")
        else:
            paths.append(str(tests / name))
    if not paths:
        return pytest.ExitCode.NO_TESTS_COLLECTED
    specfast.patch()
    # An empty configuration overrides this project's, which turns warnings into errors.
    return pytest.main(["-q", "-c", os.devnull, "--rootdir", str(tests.parent), *paths])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "test_files", nargs="*", default=TEST_FILES, help="relative to deeptime's tests"
    )
    parser.add_argument("--source", type=Path, help="a git checkout of deeptime")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        source = arguments.source or download_source(Path(directory))
        return run_tests(source / "tests", arguments.test_files)


if __name__ == "__main__":
    sys.exit(main())
