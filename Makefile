# Each target sets up .venv first. Only Python 3.11+ and make are needed.
PYTHON ?= python3
BIN := .venv/bin
PINNED := --quiet --constraint .ci/constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-integration lint format dashboards docs benchmark

demo: .venv/installed
	$(BIN)/tokenpulse demo $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m 'not integration' $(ARGS)

test-integration: .venv/installed-dev
	$(PYTEST) -m integration $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

dashboards: .venv/installed-dev
	$(BIN)/python -m grafana.generate
	$(BIN)/python -m deploy.generate

docs: .venv/installed-dev
	$(BIN)/python -m tests.project.reference

NAME ?= driver
benchmark: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.$(NAME) $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml .ci/constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install $(PINNED) --editable '.[spans]'
	touch $@

.venv/installed-dev: pyproject.toml .ci/constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install $(PINNED) --editable '.[dev]'
	touch $@ .venv/installed
