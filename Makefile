# Each target sets up what it needs in .venv. Pass options as in: make serve ARGS="--port 9000"
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: serve test lint bench constraints

serve: .venv/.serve
	$(BIN)/trine serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Needs uv. Moves every pin to its latest release.
constraints:
	uv export --quiet --all-extras --upgrade --no-hashes --no-emit-project --no-header \
		--no-annotate --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[chem]"
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[chem,ray,train,$*]"
	touch $@ .venv/.serve
