"""Builds the two extension modules; everything else is declared in pyproject.toml."""

import os
from glob import glob

from Cython.Build import cythonize
from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import Extension, setup

ParallelCompile("SPECFAST_BUILD_JOBS", max=8).install()

optimize = os.environ.get("SPECFAST_OPTIMIZE", "-O3")

core = Pybind11Extension(
    "specfast._core",
    sorted(glob("csrc/**/*.cpp", recursive=True)),
    depends=sorted(glob("csrc/**/*.[hi][pn][pc]", recursive=True)),
    include_dirs=["csrc"],
    cxx_std=17,
    # Python's own -fwrapv would keep the compiler from simplifying index arithmetic.
    extra_compile_args=[
        optimize,
        "-fno-wrapv",
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-pthread",
    ],
    extra_link_args=["-pthread"],
)
lapack = Extension("specfast._lapack", ["specfast/_lapack.pyx"])

setup(ext_modules=[core, *cythonize([lapack], build_dir="build", language_level=3)])
