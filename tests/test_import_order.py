"""Imports point one way: a module imports only from its own layer or a lower one."""

import ast
from pathlib import Path

import pytest

import specfast

PACKAGE = Path(specfast.__file__).parent
# For each package, its members from the lowest layer to the highest. Spaces separate the members of
# one layer.
LAYERS = {
    "": [
        "_core _lapack _errors _linalg _parameter_validation",
        "_runtime",
        "io markov datasets",
        "_serialization",
        "features",
        "oom regression",
        "functional_modes",
        "compat plot",
        "cli",
        "__main__",
    ],
    "oom": [
        "parameters",
        "streaming",
        "features",
        "statistics",
        "solver",
        "lag_selection",
        "model",
        "analysis correlations diagnostics lags validation serialization",
        "kinetics",
        "base",
        "discrete binless",
    ],
}


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_to_lower_layers(package):
    levels = {name: level for level, layer in enumerate(LAYERS[package]) for name in layer.split()}
    root, prefix = PACKAGE / package, ".".join(filter(None, ["specfast", package])) + "."
    violations = []
    for path in sorted(set(root.rglob("*.py")) - {root / "__init__.py"}):
        level = levels[path.relative_to(root).parts[0].removesuffix(".py")]
        for name in list_imports(path):
            member = name.removeprefix(prefix).partition(".")[0]
            if name.startswith(prefix) and levels.get(member, 0) > level:
                violations.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert violations == []


def test_readers_do_not_import_the_oom_core():
    imported = {name for path in (PACKAGE / "io").rglob("*.py") for name in list_imports(path)}
    assert not {name for name in imported if name.startswith("specfast._core.oom")}


def test_every_package_has_an_overview():
    paths = list(PACKAGE.rglob("__init__.py"))
    assert [path for path in paths if not ast.get_docstring(ast.parse(path.read_bytes()))] == []
