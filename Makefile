# Each target sets up what it needs in .venv. Pass options as in: make serve ARGS="--port 9000"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH := torch==2.13.0

.PHONY: serve test lint bench constraints

serve: .venv/.serve
	$(BIN)/trine serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Needs uv. PyTorch is pinned above instead, so that pip may pick the build for its machine.
constraints:
	uv export --quiet --all-extras --prune torch --no-hashes --no-emit-project --no-header \
		--no-annotate --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[chem]"
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) $(TORCH) --editable ".[chem,train,$*]"
	touch $@ .venv/.serve
