PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(shell find csrc -type f) specfast/_lapack.pyx

.PHONY: demo test lint docs benchmark sanitize

demo: $(VENV)/built
	$(BIN)/specfast demo

test: $(VENV)/built $(VENV)/extra-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(filter csrc/%,$(NATIVE))

docs: $(VENV)/extra-docs
	$(BIN)/mkdocs build --strict

# Where these two are set they halve the speed of BLAS, for the baselines and for us.
benchmark: $(VENV)/built $(VENV)/extra-benchmark
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.timing.compare $(foreach case,$(CASES),'$(case)')

sanitize: $(VENV)/extra-test $(VENV)/extra-build
	$(BIN)/python scripts/run_sanitizers.py

$(BIN)/python:
	@$(PYTHON) -c "" || { echo "$(PYTHON) is required: h5py and hmmlearn have no wheel for a later" \
	  "Python. Install it, or run make with PYTHON=/path/to/it." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: pyproject.toml setup.py $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Asking for the installed project by name adds an extra without compiling again.
$(VENV)/extra-%: pyproject.toml | $(VENV)/built
	$(BIN)/python -m pip install --quiet "specfast[$*]"
	touch $@
