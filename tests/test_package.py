"""What importing the package does, and the code in its manual and examples."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import specfast as sf

ROOT = Path(__file__).parent.parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))
]


def test_import_loads_no_dependencies():
    script = "import sys, specfast; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "specfast" in loaded
    assert not {"numpy", "scipy", "sklearn", "pandas", "matplotlib", "deeptime"} & set(loaded)


@pytest.mark.parametrize("name", sf.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(sf, name).__doc__
    assert f"specfast.{name}" in (ROOT / "docs/reference.md").read_text(encoding="utf-8")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working directory, with figures and patches undone afterwards."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    pyplot.close("all")
    sf.unpatch()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_manual_runs(page, scratch, request):
    script = "\n".join(PYTHON_BLOCK.findall(page.read_text(encoding="utf-8")))
    if "SPECFAST_DATA" in script:
        request.getfixturevalue("data_dir")
    (scratch / "page.py").write_text(script, encoding="utf-8")
    assert "specfast" in script
    runpy.run_path("page.py")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_examples_run(example, scratch, data_dir):
    result = subprocess.run([sys.executable, example, "--quick"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout or list(scratch.glob("*.png"))
