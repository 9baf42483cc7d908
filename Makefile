PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint examples benchmarks

$(BIN)/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(BIN)/.ready
	$(BIN)/python examples/maximum_sharpe.py

# One BLAS thread for each test process: the problems are small.
test: $(BIN)/.ready
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto

lint: $(BIN)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

examples: $(BIN)/.ready
	$(BIN)/python tools/gallery.py

benchmarks: $(BIN)/.ready
	$(BIN)/python -m pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.sparse
