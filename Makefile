# Each target sets up .venv first. Only Python 3.11+ and make are needed.
PYTHON ?= python3
BIN := .venv/bin
PINNED := --quiet --constraint .ci/constraints.txt

.PHONY: demo test lint format dashboards benchmark

demo: .venv/installed
	$(BIN)/tokenpulse demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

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
