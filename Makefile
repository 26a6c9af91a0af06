PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check benchmark accuracy

demo: .venv/.core
	$(BIN)/pleura demo -o pleura-demo --force

test: .venv/.dev
	$(BIN)/pytest

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.peers
	$(BIN)/python -m benchmarks $(ONLY)

accuracy: .venv/.peers
	$(BIN)/python -m benchmarks.accuracy $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/.peers: .venv/.dev benchmarks/requirements.txt
	$(BIN)/pip install --quiet setuptools wheel
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -r benchmarks/requirements.txt
	touch $@
