"""Run the tests under GCC's sanitizers.

    python scripts/run_sanitizers.py [--only NAME] [PYTEST ARGUMENTS]

The two builds run side by side, each in a copy of the tree under build/.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPIED = ["csrc", "specfast", "tests", "benchmarks", "docs", "examples", "scripts"]
COPIED_FILES = ["setup.py", "pyproject.toml", "README.md", "LICENSE"]
# The compiler's options, and the library that must be loaded before Python.
SANITIZERS = {
    # The checks left out keep register tiles in memory, or repeat in every inner loop what the
    # address sanitizer finds. With them the kernels run four times slower.
    "address": (
        "-fsanitize=address,undefined,float-cast-overflow "
        "-fno-sanitize-address-use-after-scope -fno-sanitize=null,object-size,pointer-overflow",
        "libasan.so",
    ),
    "thread": ("-fsanitize=thread", "libtsan.so"),
}
# The thread sanitizer makes the kernels twenty times slower, and more of the same loops shows it
# nothing new. tests/runtime/test_threads.py takes each public call through its threads.
SKIPPED_FOR_THREADS = {
    "repeats on large samples what other tests run": (
        "tests/benchmarks/",
        "tests/oom/test_exact_answers.py",
        "tests/oom/test_hard_inputs.py",
        "tests/test_package.py",
    ),
    "repeats one fit for each form of its input": (
        "tests/oom/streaming/test_sources.py::test_fit_is_independent_of_container",
        "tests/regression/test_linear.py::test_fit_is_invariant_to_layout_and_precision",
    ),
    "runs one thread in each worker process": (
        "tests/oom/streaming/test_dask_executor.py",
        "tests/regression/test_distributed.py",
    ),
}


def pytest_collection_modifyitems(items):
    """This file is a plugin of the run under the thread sanitizer."""
    import pytest

    from specfast._core import get_active_isa

    for item in items:
        for reason, starts in SKIPPED_FOR_THREADS.items():
            if item.nodeid.startswith(starts):
                item.add_marker(pytest.mark.skip(reason=reason))
        if "isa" in item.fixturenames and item.callspec.params["isa"] != get_active_isa():
            item.add_marker(pytest.mark.skip(reason="every instruction set has the same threads"))


def copy_tree(name):
    """Only the compiler's output is kept from an earlier run."""
    tree = ROOT / "build" / f"sanitize-{name}"
    for directory in [*COPIED, "reports"]:
        shutil.rmtree(tree / directory, ignore_errors=True)
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    for directory in COPIED:
        shutil.copytree(ROOT / directory, tree / directory, ignore=ignored)
    for file in COPIED_FILES:
        shutil.copy2(ROOT / file, tree)
    (tree / "reports").mkdir()
    return tree


def find_library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def build_test_environment(name, tree):
    # Failed allocations are part of the tests. Aborting makes pytest print the running test.
    shared = f"allocator_may_return_null=1:abort_on_error=1:log_path='{tree}/reports/{name}'"
    return {
        # The sanitizers can follow exceptions only if the C++ library is loaded from the start.
        "LD_PRELOAD": f"{find_library(SANITIZERS[name][1])} {find_library('libstdc++.so')}",
        "PYTHONPATH": str(tree),
        # Python frees little at exit.
        "ASAN_OPTIONS": f"{shared}:detect_leaks=0",
        "UBSAN_OPTIONS": f"{shared}:print_stacktrace=1",
        # Other libraries' threads synchronize in ways that the sanitizer cannot see.
        "TSAN_OPTIONS": f"{shared}:halt_on_error=1:ignore_noninstrumented_modules=1:"
        "die_after_fork=0:report_thread_leaks=0",
        "OPENBLAS_NUM_THREADS": "1",
    }


def run_python(name, tree, settings, *arguments):
    """Runs Python, with `name` in front of each line that it prints."""
    is_clean = True
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        cwd=tree,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout:
            print(f"{name:<8}| {line.rstrip()}\n", end="", flush=True)
            # GCC's sanitizer of undefined behavior reports here, whatever its log_path.
            is_clean &= ": runtime error: " not in line
    return is_clean and process.returncode == 0


def run_sanitizer(name, pytest_arguments):
    """Whether all was clean, and the seconds taken."""
    start, tree = time.monotonic(), copy_tree(name)
    # Instrumented code draws false warnings.
    flags = f"{SANITIZERS[name][0]} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -w"
    compiling = {"CPPFLAGS": flags, "LDFLAGS": flags, "SPECFAST_OPTIMIZE": "-O2"}
    # Capturing at the level of sys lets a sanitizer's report through.
    pytest = ["-m", "pytest", "-q", "--capture=sys", *pytest_arguments]
    pytest += ["-p", "scripts.run_sanitizers"] if name == "thread" else []
    passed = run_python(name, tree, compiling, "setup.py", "--quiet", "build_ext", "--inplace")
    passed = passed and run_python(name, tree, build_test_environment(name, tree), *pytest)
    # A test can pass although one of its child processes reported a fault.
    reports = [path.read_text(errors="replace") for path in sorted(tree.glob("reports/*"))]
    faults = [report for report in reports if "SUMMARY:" in report]
    print("".join(faults), end="")
    return passed and not faults, time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SANITIZERS)
    arguments, rest = parser.parse_known_args()
    names = [arguments.only] if arguments.only else list(SANITIZERS)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda name: run_sanitizer(name, rest), names))
    for name, (is_clean, seconds) in zip(names, results, strict=True):
        print(f"{name}: {'clean' if is_clean else 'FAILED'} after {seconds / 60:.1f} minutes")
    return not all(is_clean for is_clean, _ in results)


if __name__ == "__main__":
    sys.exit(main())
