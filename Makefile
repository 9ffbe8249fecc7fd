PYTHON ?= python3
BIN := .venv/bin
STAMP := .venv/.installed

.PHONY: setup demo test test-all bench lint

setup: $(STAMP)

# torch goes first and pinned, so that nothing else pulls in a CUDA build of several gigabytes.
$(STAMP): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet -e '.[dev,tilelang]' torch==2.13.0
	$(BIN)/python -m compileall -q src  # as pip does for a wheel: Python may be set not to keep bytecode
	touch $@

demo: $(STAMP)
	@PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/softmax/demo.sh

test: $(STAMP)
	$(BIN)/pytest -n 2

test-all: $(STAMP)
	$(BIN)/pytest -n 2 --all

bench: $(STAMP)
	$(BIN)/python benchmarks/mutation.py
	$(BIN)/python benchmarks/mutation_seeds.py

lint: $(STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
