import inspect
import pickle
import subprocess
import sys
from pkgutil import resolve_name

import pytest

import specfast


def run_script(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def get_module_name(member):
    return getattr(member, "fget", member).__module__


@pytest.fixture
def originals():
    paths = specfast.patch()
    specfast.unpatch()
    yield {path: resolve_name(path) for path in paths}
    specfast.unpatch()


def test_patch_replaces_the_returned_names_and_unpatch_restores_them(originals):
    assert specfast.patch() == specfast.patch() == list(originals)
    assert {"deeptime.decomposition.TICA", "sklearn.cross_decomposition.PLSRegression"} < set(
        originals
    )
    for path, original in originals.items():
        assert not get_module_name(original).startswith("specfast")
        assert get_module_name(resolve_name(path)).startswith("specfast.compat")
    specfast.unpatch()
    assert {path: resolve_name(path) for path in originals} == originals


def test_estimators_from_before_and_after_patch_can_be_pickled(originals):
    specfast.patch()
    for cls in [*originals.values(), *map(resolve_name, originals)]:
        if isinstance(cls, type):
            estimator = cls(2, "sliding") if cls.__name__ == "TransitionCountEstimator" else cls(2)
            assert type(pickle.loads(pickle.dumps(estimator))) is cls


def test_deeptime_adapters_have_the_original_parameters(originals):
    specfast.patch()
    for path, original in originals.items():
        if isinstance(original, type) and path.startswith("deeptime"):
            actual, expected = (
                [(p.name, p.default) for p in inspect.signature(cls).parameters.values()]
                for cls in (resolve_name(path), original)
            )
            assert issubclass(resolve_name(path), original)
            assert actual == expected


def test_import_loads_neither_deeptime_nor_matplotlib():
    script = "import sys, specfast, specfast.compat; specfast.BinlessOOM; print(*sys.modules)"
    modules = run_script(script)
    assert "specfast" in modules
    assert not {"deeptime", "matplotlib"} & set(modules)


def test_patch_works_without_deeptime():
    script = """
import sys
sys.modules["deeptime"] = None
import specfast
print(*specfast.patch())
try:
    specfast.compat.deeptime
except ImportError as error:
    print(error)
"""
    path, *message = run_script(script)
    assert path == "sklearn.cross_decomposition.PLSRegression"
    assert "'deeptime' extra" in " ".join(message)
